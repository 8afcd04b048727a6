"""Building where a mock of Cray's `cc` is the way to MPI. Like the real one, it has no -show, and
links MPI and an I/O tool into everything."""

import os
import re

import pytest

from support.mpi import MPICH
from support.programs import LIBRARY, build
from support.shell import ROOT, execute


@pytest.mark.parametrize("options", [(), ("-DCMAKE_C_COMPILER=gcc",)], ids=["cc", "gcc"])
def test_its_mpi_is_found_and_stays_out_of_hprof(work, options):
    shown = execute([MPICH.command("mpicc"), "-show"]).stdout.split()
    headers = " ".join(word for word in shown if word.startswith("-I"))
    libraries = " ".join(word for word in shown if word.startswith(("-L", "-l")))
    tool = build("io_tool.c", MPICH, *LIBRARY, name="libmocktool.so")
    cc = work.script("cc", f'exec gcc {headers} "$@" -Wl,--no-as-needed {tool} {libraries}')
    env = {"PATH": f"{work.folder}:{os.environ['PATH']}", "CC": ""}
    configure = "cmake", "-S", ROOT, "-B", "build", "-DCMAKE_BUILD_TYPE=None", *options
    assert f"MPI wrappers for mpich: {cc}\n" in work.execute(*configure, env=env).stdout
    if options:
        return
    # Configuring again must not take the choice of compiler for a change.
    assert f"MPI wrappers for mpich: {cc}\n" in work.execute(*configure, env=env).stdout
    work.execute("cmake", "--build", "build", "-j2", "--target", "hprof-mpich", env=env)
    needed = work.execute("ldd", "build/lib/hprof/libhprof-mpich.so").stdout
    assert "libc.so" in needed and not re.search("libmpi|libmocktool", needed)
