"""One ring gives the same counts and bytes in every language, under every MPI library."""

import sys

import pytest

from support import ring
from support.hprof import HPROF_RUN
from support.machine import skip_for_lack_of
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build, source_file
from support.shell import lines_with, require

RANKS = 3
COMPILED = {
    "C": ("ring.c",),
    "mpif.h": ("ring.F90", "-fallow-argument-mismatch"),
    "use-mpi": ("ring.F90", "-DUSE_MPI"),
    "use-mpi_f08": ("ring.F90", "-DUSE_MPI_F08"),
}


def profile_ring(work, *command, **options):
    run = work.profile(RANKS, *command, **options)
    assert run.launch.stdout == ring.output(RANKS)
    ring.assert_recorded(run, RANKS)
    return run


@pytest.mark.parametrize("language", COMPILED)
def test_ring_is_recorded_in_every_compiled_language(work, mpi, language):
    source, *flags = COMPILED[language]
    run = profile_ring(work, build(source, mpi, *flags), mpi=mpi)
    for name in ("MPI_Init", "MPI_Comm_rank", "MPI_Comm_size", "MPI_Finalize"):
        assert run.row("mpi", name=name)["calls"] == RANKS
    site = run.row("mpi-sites", name="MPI_Send")
    assert site["file"].endswith(source), "the call site is the program's, not the binding's"


def test_ring_is_recorded_in_mpi4py(work, mpi):
    if not mpi.python:
        skip_for_lack_of("mpi4py for this MPI; scripts/test-conda-mpi.sh has it")
    if work.execute(mpi.python, "-c", "import mpi4py", status=None).returncode != 0:
        pytest.skip("mpi4py is not installed; it comes with python3-mpi4py")
    run = work.profile(RANKS, mpi.python, source_file("ring.py"), mpi=mpi)
    assert run.launch.stdout == ring.output(RANKS)
    run.assert_whole(RANKS, messages=2 * RANKS * ring.STEPS)
    assert run.matrix() == ring.matrix(RANKS)
    for rank in range(RANKS):
        # mpi4py prefers the large-count functions where the library has them, and makes local
        # calls of its own, such as MPI_Type_get_extent.
        calls = {name.removesuffix("_c"): row for name, row in run.calls(rank).items()}
        expected = ring.calls(rank)
        moved = {name: row for name, row in calls.items() if name in expected or any(row[1:])}
        assert moved == expected


def test_ring_is_recorded_in_a_module_opened_locally(work, mpi):
    module = build("ring.c", mpi, *LIBRARY, name="ring.so")
    code = f"import ctypes; ctypes.CDLL('{module}', ctypes.RTLD_LOCAL).ring({ring.STEPS})"
    profile_ring(work, sys.executable, "-c", code, mpi=mpi)


def test_ring_is_recorded_behind_a_script_that_runs_other_programs(work, mpi):
    script = work.script("job.sh", f"date >/dev/null\n{build('ring.c', mpi)}\nls >/dev/null")
    run = profile_ring(work, script, mpi=mpi)
    assert run.column("ranks", "rank") == list(range(RANKS))


@pytest.mark.parametrize(
    "prefix", [("env", "A=b"), ("numactl", "--localalloc")], ids=["env", "numactl"]
)
def test_ring_is_recorded_behind_a_command_that_execs_it(work, prefix):
    require(prefix[0], prefix[0])
    if work.execute(*prefix, "true", status=None).returncode != 0:
        skip_for_lack_of(f"a working {prefix[0]}")
    profile_ring(work, *prefix, build("ring.c", OPENMPI))


@pytest.mark.parametrize(
    "actual, named", [(MPICH, OPENMPI), (OPENMPI, MPICH)], ids=lambda m: m.name
)
def test_naming_the_wrong_mpi_does_no_harm(work, actual, named):
    run = work.profile(RANKS, "--mpi", named.name, build("ring.c", actual), mpi=actual)
    assert run.launch.stdout == ring.output(RANKS)
    assert run.calls() == {}
    assert f"leave --mpi {named.name} out" in run.said


def test_library_without_wrappers_runs_sampled_with_advice(work):
    library = build("foreign_mpi.c", None, *LIBRARY, name="libforeign.so")
    run = work.profile_serial(build("foreign_main.c", None, library))
    assert run.launch.stdout == "size 1\n"
    assert run.total_s("solve") == pytest.approx(0.3, rel=0.1)
    assert len(lines_with("HPROF_MPICC", run.launch.stderr)) == 1, run.launch.stderr


def test_launch_without_any_mpi_call_says_so(work):
    run = work.profile(2, build("serial.c"), "brief")
    assert run.summary["ranks"] == 2
    assert run.rows("mpi") == [] and run.view("mpi")["notes"]
    assert "no mpi call" in run.said.lower()


def test_another_pmpi_tool_still_works(work, mpi):
    tool = build("pmpi_tool.c", mpi, *LIBRARY, name="libother.so")
    command = "env", f"LD_PRELOAD={tool}", HPROF_RUN, build("ring.c", mpi)
    run = work.only_run(work.launch(RANKS, *command, mpi=mpi))
    assert f"the other tool saw {RANKS * ring.STEPS} sends" in run.launch.stdout
    ring.assert_recorded(run, RANKS)


def test_error_handlers_created_in_fortran_are_counted_once(work, mpi):
    run = work.profile(1, build("error_handlers.f90", mpi), mpi=mpi)
    assert run.launch.stdout == "handled\n"
    for calls, kind in enumerate(["Comm", "Win", "File"], 1):
        site = run.row("mpi-sites", name=f"MPI_{kind}_create_errhandler")
        assert site["calls"] == calls and site["file"].endswith("error_handlers.f90")


def test_calls_without_mpi_init_are_not_said_to_be_missing(work):
    run = work.profile(2, build("without_init.c", MPICH), mpi=MPICH)
    assert run.calls() == {"MPI_Initialized": (2, 0, 0)} and "was seen" not in run.said
