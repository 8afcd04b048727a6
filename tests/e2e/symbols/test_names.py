"""Addresses become the right names and lines, and never a neighbour's."""

import shutil

import pytest
from pytest import approx

from support.hprof import HPROF_RUN
from support.machine import skip_for_lack_of
from support.mpi import OPENMPI
from support.programs import LIBRARY, build, marked_line
from support.shell import lines_with


@pytest.fixture
def library(work):
    """A library for the test to alter, with the program that uses it beside it."""
    built = build("names_library.c", None, *LIBRARY, name="libnames.so")
    link = [f"-L{built.parent}", "-lnames", "-Wl,-rpath,$ORIGIN", "-pie", "-fPIE"]
    shutil.copy(build("names_main.c", OPENMPI, *link), work.folder)
    return shutil.copy(built, work.folder)


def test_stripped_static_function_is_one_row_named_by_its_offset(work, library):
    (symbol,) = lines_with("hidden_function", work.execute("nm", library).stdout)
    work.execute("strip", library)
    run = work.profile(2, "./names_main")
    row = run.row("flat", name=f"libnames.so+{int(symbol.split()[0], 16):#x}")
    assert row["module"] == "libnames.so"
    assert row["total_s"] == approx(2 * 0.3, rel=0.1)
    assert run.total_s("exported_before") == approx(2 * 0.1, abs=0.04)
    assert run.self_s("exported_after") < 0.02


def test_executable_at_another_address_on_each_rank_is_one_row(work, library):
    if len({work.execute("grep", "stack", "/proc/self/maps").stdout for _ in range(2)}) == 1:
        skip_for_lack_of("randomised addresses")
    run = work.profile(2, "./names_main")
    assert len(set(run.launch.stdout.split())) == 2
    row = run.row("flat", name="in_executable")
    assert (row["module"], row["total_s"]) == ("names_main", approx(2 * 0.2, rel=0.1))


def test_separate_debug_file_gives_the_name(work, library):
    work.execute("objcopy", "--only-keep-debug", library, "libnames.debug")
    work.execute("objcopy", "--strip-all", "--add-gnu-debuglink=libnames.debug", library)
    run = work.profile(1, "./names_main")
    assert run.total_s("hidden_function") == approx(0.3, rel=0.1)


def test_names_survive_a_rebuild_before_the_merge(work, library):
    work.launch(1, HPROF_RUN, "./names_main")
    shutil.copy(build("serial.c"), library)
    (work.folder / "names_main").unlink()
    run = work.only_run()
    assert run.total_s("hidden_function") == approx(0.3, rel=0.1)
    assert run.total_s("in_executable") == approx(0.2, rel=0.15)


def test_cxx_names_are_demangled(work):
    run = work.profile_serial(build("names.cpp"))
    assert run.total_s("physics::Grid::relax") == approx(0.2, rel=0.15)
    assert run.total_s("physics::integrate<double, 4>") == approx(0.2, rel=0.15)


def test_fortran_names_are_demangled(work):
    run = work.profile_serial(build("names.f90", None, "-O0"))
    assert run.total_s("physics::advance") == approx(0.2, rel=0.15)
    assert run.row("callgraph", callee="physics::advance")["caller"] == "time_step"


def test_call_site_has_its_file_and_line(planted):
    site = planted.row("mpi-sites", name="MPI_Send")
    assert (site["caller"], site["calls"]) == ("exchange_halo", 40)
    assert site["file"].endswith("planted.c")
    assert site["line"] == marked_line("planted.c", "send")


def test_samples_have_their_file_and_line(planted):
    row = planted.row("lines", name="slow_function", line=marked_line("planted.c", "slow"))
    assert row["file"].endswith("planted.c")
    assert row["self_s"] == approx(0.5, rel=0.1)


def test_calls_carry_their_whole_path(planted):
    assert planted.row("tree", path="main;count_ranks;MPI_Allreduce")["calls"] == 40
