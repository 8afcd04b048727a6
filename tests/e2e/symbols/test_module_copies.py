"""The copies under modules/: who makes them, when they count, and who may read them."""

import os
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support.failures import flood
from support.hprof import HPROF_RUN
from support.machine import require_root
from support.mpi import MPICH
from support.programs import LIBRARY, build, build_id
from support.shell import after_shell, require
from support.testbed import cluster

CHANGES = "mkdir,mkdirat,rename,renameat,renameat2,unlink,unlinkat,link,linkat,open,openat"
OTHER_GROUP = 54321


def copy_of(work, program):
    return work.folder / "run/modules" / build_id(program)


def add_plugins(work, count):
    """Without a build id, copies of a library are modules of their own."""
    plugin = build("plugin.c", None, *LIBRARY, "-Wl,--build-id=none")
    return [shutil.copy(plugin, work.folder / f"plugin-{i + 1}.so") for i in range(count)]


def test_node_makes_twelve_changes_at_most_and_keeps_every_module(work):
    require("strace", "strace")
    plugins = add_plugins(work, 20)
    strace = "strace", "-ffqy", "--seccomp-bpf", "-o", "trace", "-e", f"trace={CHANGES}"
    command = HPROF_RUN, "-o", "run", *flood(libraries=20)
    work.execute(*strace, *MPICH.launcher(), "-n", 4, *command)
    lines = [line for path in work.folder.glob("trace.*") for line in path.read_text().splitlines()]
    changes = [
        re.findall(r'"(.*?)"', line)[0]
        for line in lines
        if "run/modules" in line and ("O_CREAT" in line or not line.startswith("open"))
    ]
    copies = os.listdir(work.folder / "run/modules")
    assert Counter(changes) == Counter([str(work.folder / "run/modules"), *copies])
    assert len(changes) <= 12 and copy_of(work, flood()[0]).name in copies
    archives = work.folder.glob("run/modules/more*.a")
    assert sum(len(work.execute("ar", "t", path).stdout.split()) for path in archives) > 10
    for plugin in plugins:
        os.unlink(plugin)
    rows = [row for row in work.only_run().rows("flat") if row["name"] == "in_plugin"]
    assert len({row["module"] for row in rows}) == 20


def test_hard_kill_keeps_the_modules_of_a_node_that_does_not_own_the_archive(work):
    for node in 0, 1:
        (work.folder / f"node{node}").mkdir()
        for plugin in add_plugins(work, 12):
            moved = shutil.move(plugin, work.folder / f"node{node}")
            os.utime(moved, (node, node))
    command = " ".join(map(str, flood(libraries=12)))
    script = f"""
        for i in 0 1; do
            $CLUSTER_RSH node$i "cd $PWD/node$i && PMI_JOBID=job PMI_SIZE=2 PMI_RANK=$i \\
                hprof-run -o ../run sh -c 'env -u PMI_SIZE -u PMI_RANK {command}; \\
                touch done; sleep 60'" >/dev/null 2>&1 &
            until [ -e node$i/done ]; do sleep 0.05; done
        done
        sleep 2.5"""
    cluster(work, "-N 2 --exec", work.script("job.sh", script))
    for node in 0, 1:
        shutil.rmtree(work.folder / f"node{node}")
    run = work.only_run()
    assert not run.summary["complete"]
    rows = [row for row in run.rows("flat", "1") if row["name"] == "in_plugin"]
    assert len({row["module"] for row in rows}) == 12


def test_modules_count_towards_the_limit_of_the_run(work):
    add_plugins(work, 40)
    work.launch(2, HPROF_RUN, "-o", "run", "--max-run-size=600K", *flood(libraries=40), mpi=MPICH)
    sizes = [path.stat().st_size for path in work.folder.glob("run/modules/*")]
    assert 100_000 < sum(sizes) <= 150 * 1024


@pytest.mark.parametrize("write", [2, 9])
def test_copy_that_was_cut_short_is_no_elf_file(work, write):
    require("strace", "strace")
    # Only writes to the copy count, and the recorder is killed at that one.
    program = shutil.copy(build("flood.c", MPICH), work.folder)
    copy = copy_of(work, program)
    kill = "strace", "-fqo", "trace", "-P", copy, f"--inject=pwrite64:signal=KILL:when={write}"
    work.execute(*kill, HPROF_RUN, "-o", "run", program, "computes", 1, status=None)
    assert copy.stat().st_size > 0 and any(copy.read_bytes())
    assert not copy.read_bytes().startswith(b"\x7fELF")


@pytest.fixture
def public_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.parametrize(
    "modes", [[0o644], [0o640], [0o644, 0o640, 0o600]], ids=["public", "group", "mixed"]
)
def test_archived_copies_are_as_readable_as_their_modules(work, public_folder, modes):
    program = shutil.copy(flood()[0], public_folder)
    for i, plugin in enumerate(add_plugins(work, 21)):
        mode = modes[i % len(modes)]
        marked = Path(plugin).read_bytes().replace(b"in_plugin", b"mode_%04o" % mode)
        path = public_folder / Path(plugin).name
        # Only the table of all symbols has the mark, so the program still finds the function.
        path.write_bytes(marked.replace(b"mode_%04o" % mode, b"in_plugin", 1))
        path.chmod(mode)
    prefix = after_shell(f"umask 22 && cd {public_folder}")
    work.execute(*prefix, HPROF_RUN, "-o", work.folder / "run", program, "libraries", 21)
    found = {
        (int(mark, 8), path.stat().st_mode & 0o777)
        for path in work.folder.glob("run/modules/more*.a")
        for mark in re.findall(rb"mode_(0[0-7]{3})", path.read_bytes())
    }
    assert found == {(mode, mode) for mode in modes}


@pytest.mark.parametrize(
    "folder_mode, mode, foreign, umask, expected",
    [
        (0o755, 0o755, None, 0o022, 0o644),
        (0o755, 0o755, None, 0o027, 0o640),
        (0o755, 0o700, None, 0o002, 0o600),
        (0o755, 0o711, None, 0o022, 0o600),
        (0o755, 0o705, None, 0o022, 0o600),
        (0o700, 0o755, None, 0o022, 0o600),
        (0o750, 0o755, None, 0o022, 0o640),
        (0o755, 0o750, None, 0o022, 0o640),
        (0o755, 0o750, None, 0o077, 0o600),
        (0o755, 0o750, "program", 0o022, 0o600),
        (0o750, 0o755, "folder", 0o022, 0o600),
    ],
    ids=lambda value: f"{value:03o}" if isinstance(value, int) else value or "own",
)
def test_copy_is_no_more_readable_than_the_program(
    work, public_folder, folder_mode, mode, foreign, umask, expected
):
    folder = public_folder / "project"
    (folder / "bin").mkdir(parents=True)
    program = Path(shutil.copy(build("flood.c", MPICH), folder / "bin"))
    if foreign:
        require_root("to give a file to another group")
        os.chown(program if foreign == "program" else folder, -1, OTHER_GROUP)
    for path, bits in (folder, folder_mode), (folder / "bin", 0o755), (program, mode):
        path.chmod(bits)
    prefix = after_shell(f"umask {umask:o}")
    work.execute(*prefix, HPROF_RUN, "-o", "run", program, "queries", 1)
    assert copy_of(work, program).stat().st_mode & 0o777 == expected
