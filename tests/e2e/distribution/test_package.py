"""The archive and the .deb find a slow rank on a node that has only MPI, for an ordinary user.

PACKAGES names a folder that scripts/package.sh has filled, and BARE_ROOT a system from debootstrap;
scripts/test-package.sh sets both. Otherwise the packages come from the build under test, and the
node is made of this machine's MPI files.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import old_glibc
from support.bare_node import HOME, BareNode
from support.hprof import BUILD, Run, cmake_setting
from support.mpi import MPICH, OPENMPI
from support.programs import build
from support.shell import ROOT, execute, lines_with
from support.viewer import serving

COMMANDS = [f"hprof-{name}" for name in ("run", "merge", "merge-mpi", "report", "export", "view")]
CARRIED = "hdf5", "unwind", "dw", "elf", "deflate", "microhttpd", "sqlite3", "open-trace-format2"


def package(folder, generator, pattern):
    if "PACKAGES" in os.environ:
        folder = Path(os.environ["PACKAGES"])
    elif cmake_setting("HPROF_PACKAGE") == "ON":
        # For a Makefile CPack would first run make, in a build that other tests are using.
        options = "-G", generator, "-D", "CPACK_CMAKE_GENERATOR=Ninja", "-B", folder
        execute(["cpack", "--config", BUILD / "CPackConfig.cmake", *options])
    else:
        pytest.skip("this build was not configured with -DHPROF_PACKAGE=ON")
    (path,) = folder.glob(pattern)
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return package(tmp_path_factory.mktemp("archive"), "TGZ", "*.tar.*")


@pytest.fixture
def node(tmp_path):
    root = tmp_path / "node"
    if "BARE_ROOT" in os.environ:
        execute(["cp", "--archive", os.environ["BARE_ROOT"], root])
    node = BareNode(root)
    if "BARE_ROOT" not in os.environ:
        node.add_mpis()
        node.path("var/lib/dpkg").mkdir(parents=True)
        node.path("var/lib/dpkg/status").write_text(execute(["dpkg", "--status", "libc6"]).stdout)
    assert not [path for name in CARRIED for path in root.glob(f"**/lib{name}[._-]*so*")]
    yield node
    shutil.rmtree(root)


def unpack(archive, folder):
    folder.mkdir(parents=True)
    execute(["tar", "--extract", "--strip-components=1", "--file", archive], folder)
    return folder


def find_the_slow_rank(node, mpi, commands, env=None):
    """`commands` is what comes before a command's name."""
    shutil.copy(build(ROOT / "docs/examples/heat.c", mpi, "-O2", "-lm"), node.path(HOME))
    mpirun = [f"/usr/bin/mpirun.{mpi.name}", *mpi.launcher()[1:], "-n"]
    launch = node.execute(*mpirun, 4, f"{commands}hprof-run", "-o", mpi.name, "./heat", env=env)
    assert lines_with("hprof", launch.stderr) == [f"hprof-run: recording to {mpi.name}"]

    answer = node.execute(f"{commands}hprof-merge", mpi.name, env=env).stdout
    # MPICH's ranks spin, so on too few cores the finding is one of a masked imbalance.
    assert re.search(r"Rank 2 .* in burn_fuel", answer), answer
    assert "heat.c" in node.execute(f"{commands}hprof-report", "mpi-sites", mpi.name).stdout
    report = node.execute(f"{commands}hprof-report", "summary", mpi.name, "--format", "json")
    (summary,) = json.loads(report.stdout)["rows"]
    assert summary["complete"] and summary["ranks"] == 4 and summary["messages_matched"] > 0

    node.path(f"{HOME}/{mpi.name}/merged.h5").unlink()
    assert "burn_fuel" in node.execute(*mpirun, 2, f"{commands}hprof-merge-mpi", mpi.name).stdout


def check_contents(folder):
    for name in COMMANDS:
        assert (folder / f"share/man/man1/{name}.1").exists()
    assert list(folder.glob("share/modulefiles/hprof/*"))
    assert "Permission is hereby" in (folder / "share/doc/hprof/licences/libunwind8").read_text()
    for file in *folder.glob("bin/*"), *folder.glob("lib/hprof/*"):
        dynamic = execute(["readelf", "--dynamic", file]).stdout
        assert set(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic)) <= {"$ORIGIN"}, file
        for needed in re.findall(r"NEEDED.*\[(.*)\]", dynamic):
            assert re.match(r"lib(c|m|dl|rt|pthread|hprof-unwind|mpi\w*)\.so", needed), file
        assert not any(bytes(path) in file.read_bytes() for path in (ROOT, BUILD)), file


def test_the_archive_works_from_any_folder(archive, node):
    assert archive.stat().st_size < 25 * 2**20
    prefix = "/opt/any where/hprof"
    folder = unpack(archive, node.path(prefix))
    check_contents(folder)

    # A job's libraries are first on the path, and hprof must not load them.
    decoy = build("says_when_loaded.c", None, "-shared", "-fPIC", '-DNAME="hprof\'s decoy"')
    for name in "libhdf5_serial.so.103", "libdw.so.1", "libdeflate.so.0", "libunwind.so.8":
        shutil.copy(decoy, node.path("opt") / name)
    for mpi in OPENMPI, MPICH:
        find_the_slow_rank(node, mpi, f"{prefix}/bin/", {"LD_LIBRARY_PATH": "/opt"})
    status = node.execute(f"{prefix}/bin/hprof-run", "--status").stdout
    assert lines_with("libunwind", status)[0].split()[1] == "ok"

    with serving(node.path(HOME) / "mpich", command=folder / "bin/hprof-view") as server:
        assert "heat" in json.dumps(server.layout())


@pytest.mark.parametrize("version", old_glibc.VERSIONS)
def test_the_archive_works_with_only_an_old_glibc(archive, version, tmp_path):
    """The node has not even a C++ library to demangle with."""
    sysroot, node = old_glibc.sysroot(version), BareNode(tmp_path / "node")
    node.path("lib64").mkdir()
    for library in sysroot.glob("lib64/*.so.*"):
        shutil.copy(library, node.path("lib64"))
    node.path(sysroot).mkdir(parents=True)
    for alias in "lib", sysroot / "lib64":
        node.path(alias).symlink_to("/lib64")
    unpack(archive, node.path("opt/hprof"))
    program = old_glibc.build_for(version, "in_container.c", "-Dinner=_ZN6solver4stepEv")
    shutil.copy(program, node.path(HOME))

    node.execute("/opt/hprof/bin/hprof-run", "-o", "run", "./in_container", status=7)
    node.execute("/opt/hprof/bin/hprof-merge", "run")
    for kind in "folded", "sqlite", "otf2", "chrome":
        node.execute("/opt/hprof/bin/hprof-export", "run", "--format", kind, "-o", kind)
    assert "main;outer;solver::step" in node.path(f"{HOME}/folded").read_text()
    assert Run(node.path(f"{HOME}/run")).summary["complete"]
    shutil.rmtree(node.root)


def test_the_deb_installs_works_and_is_removed_whole(node, tmp_path):
    deb = package(tmp_path, "DEB", "*.deb")
    execute(["dpkg", "--root", node.root, "--log", os.devnull, "--install", deb])
    for name in COMMANDS:
        assert node.execute("/usr/bin/env", name, "--version").stdout.startswith("hprof")
        assert node.path(f"usr/share/man/man1/{name}.1").exists()
    find_the_slow_rank(node, OPENMPI, "")
    execute(["dpkg", "--root", node.root, "--log", os.devnull, "--remove", "hprof"])
    assert not list(node.root.glob("usr/**/*hprof*"))
