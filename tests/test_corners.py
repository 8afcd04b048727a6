"""Error handlers that do not return, and other valid uses of MPI that are easy to get wrong."""

import pytest

from support.hprof import HPROF_RUN
from support.mpi import OPENMPI
from support.programs import build
from support.testbed import cluster


def on_two_nodes(work, action):
    program = build("error_handlers.cpp", OPENMPI)
    return work.only_run(cluster(work, "-N 2", "-n", 2, "hprof-run", program, action))


def test_recording_goes_on_after_an_exception_out_of_a_call(work):
    run = on_two_nodes(work, "throw")
    assert run.launch.stdout == "bad call\n"
    assert run.calls(0)["MPI_Send"] == (1, 0, 0)
    assert run.calls()["MPI_Barrier"] == (40, 0, 0)
    assert run.total_s("compute", 0) == pytest.approx(0.6, rel=0.1)


def test_finalize_in_an_error_handler_ends_the_job(work):
    assert on_two_nodes(work, "finalize").column("ranks", "ended") == ["exit 0", "exit 0"]


def test_abort_in_an_error_handler_is_named(work):
    run = work.profile(2, build("error_handlers.cpp", OPENMPI), "abort", status=7)
    assert run.row("ranks", rank=0)["ended"] == "MPI_Abort 7"


def test_ranks_with_different_thread_levels_share_an_inter_communicator(work, mpi):
    command = HPROF_RUN, build("corners.c", mpi), "join"
    launch = work.launch(1, *command, ":", "-n", 1, *command, "threads", mpi=mpi)
    work.only_run(launch).assert_whole(2, messages=2)


def test_asking_the_time_does_not_make_idle_threads_count(work):
    run = work.profile(2, build("corners.c", OPENMPI), "idle_threads", "threads")
    assert run.self_s("<off-cpu>") <= sum(run.column("ranks", "wall_s"))


def test_isendrecv_has_its_bytes(work, mpi):
    run = work.profile(2, build("corners.c", mpi), "exchange", mpi=mpi)
    if "absent" in run.launch.stdout:
        pytest.skip("this library has no MPI_Isendrecv")
    assert run.calls() == {"MPI_Isendrecv": (2, 800, 0), "MPI_Wait": (2, 0, 800)}
    run.assert_whole(2, messages=2)
