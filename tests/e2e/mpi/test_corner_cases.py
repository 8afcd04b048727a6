"""Error handlers that do not return, and other valid uses of MPI that are easy to get wrong."""

import pytest

from support.failures import Recorder, flood, started
from support.hprof import HPROF_RUN, rank_file
from support.mpi import OPENMPI
from support.programs import build
from support.shell import finish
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


@pytest.mark.parametrize("action", ["finalize", "last_message"])
def test_callbacks_around_finalize_do_not_hang_the_job(work, action):
    assert on_two_nodes(work, action).column("ranks", "ended") == ["exit 0", "exit 0"]


def test_abort_in_an_error_handler_is_named(work):
    run = work.profile(2, build("error_handlers.cpp", OPENMPI), "abort", status=7)
    assert run.row("ranks", rank=0)["ended"] == "MPI_Abort 7"


def test_ranks_with_different_thread_levels_share_an_inter_communicator(work, mpi):
    command = HPROF_RUN, build("corner_cases.c", mpi), "join"
    launch = work.launch(1, *command, ":", "-n", 1, *command, "threads", mpi=mpi)
    work.only_run(launch).assert_whole(2, messages=2)


@pytest.mark.parametrize("mode", ["trace", "profile"])
def test_wall_time_goes_on_after_the_main_thread_has_left(work, mode):
    run = work.profile_serial("--mode", mode, build("main_leaves.c"))
    lived_s = float(run.launch.stdout)
    assert 0.9 * lived_s < run.row("ranks")["wall_s"] < 1.5 * lived_s


def test_asking_the_time_does_not_make_idle_threads_count(work):
    run = work.profile(2, build("corner_cases.c", OPENMPI), "idle_threads", "threads")
    assert run.summary["off_cpu_s"] <= sum(run.column("ranks", "wall_s"))


@pytest.mark.parametrize("scenario", ["exchange", "exchange_any_tag"])
def test_isendrecv_has_its_own_bytes_or_none(work, mpi, scenario):
    mpi.require("MPI_Isendrecv")
    run = work.profile(2, build("corner_cases.c", mpi), scenario, mpi=mpi)
    is_known = scenario == "exchange" or mpi.name != "mpich"
    assert run.calls() == {
        "MPI_Sendrecv": (2, 56, 56),
        "MPI_Isendrecv": (2, 800, 0),
        "MPI_Wait": (2, 0, 800 if is_known else 0),
    }
    if is_known:
        run.assert_whole(2, messages=4)
    else:
        assert (run.summary["messages_matched"], run.summary["messages_unmatched"]) == (2, 0)


def test_threads_as_ranks_are_timed_and_unharmed(work, mpi):
    mpi.require("MPIX_Threadcomm_init")
    run = work.profile(2, build("thread_ranks.c", mpi, "-fopenmp"), mpi=mpi)
    assert run.launch.stderr.count("MPIX_Threadcomm_init") == 1
    for name in "MPI_Irecv", "MPI_Isend", "MPI_Waitall":
        assert run.calls()[name] == (4 * 100, 0, 0)
    assert run.calls()["MPI_Allreduce"] == (4, 0, 0)
    assert run.matrix() == {(0, 1): (1, 4), (1, 0): (1, 4)}


def test_chosen_ranks_make_a_complete_run(work):
    run = work.profile(3, "--ranks", 1, build("ring.c", OPENMPI))
    assert run.summary["complete"] is True and "missing" not in run.said


def test_profile_mode_does_not_claim_to_have_matched(work):
    summary = work.profile(2, "--mode", "profile", build("ring.c", OPENMPI)).summary
    assert (summary["messages_matched"], summary["messages_unmatched"]) == (None, None)


@pytest.mark.parametrize("rate", [200, 0])  # at 0, no sample shows that the library was used
def test_without_mpi_calls_no_run_is_called_balanced(work, rate):
    options = "--trace", "none", "--sample-rate", rate
    run = work.profile(2, *options, build("planted.c", OPENMPI), 1, 0.5)
    assert "waiting cannot be told from work" in run.summary["verdict"]
    assert run.rows("efficiency") == []


def test_two_programs_of_one_launch_share_a_folder(work, mpi):
    first, second = (build("ring.c", mpi, name=name) for name in ("ocean", "air"))
    launch = work.launch(2, HPROF_RUN, first, ":", "-n", 2, HPROF_RUN, second, mpi=mpi)
    work.only_run(launch).assert_whole(4)
    assert len(list(work.folder.glob("hprof-*"))) == 1


def test_second_mpi_process_that_outlives_the_recorder_raises_no_alarm(work):
    """The children of a singleton's MPI_Comm_spawn are such processes."""
    program = flood()[0]
    script = f"""mkfifo first second
        {program} waits 1 <first >first.out & exec 3>first; rank=$!
        until [[ -s first.out ]]; do sleep 0.02; done
        {program} waits 1 <second >second.out 3>&- &
        (exec 3>&-; until [[ -e go ]]; do sleep 0.02; done) >second &
        until [[ -s second.out && -e end ]]; do sleep 0.02; done
        exec 3>&-; wait $rank"""
    with started(work, HPROF_RUN, work.script("two.sh", script)) as process:
        with Recorder(work) as recorder:
            (work.folder / "end").touch()
            recorder.await_end()
        (work.folder / "go").touch()
        assert "lost its recorder" not in finish(process).stderr
    assert (work.folder / "second.out").read_text() == "1\ndone\n"


def test_communicators_without_end_do_not_grow_a_profile(work):
    run = work.profile(1, "--mode=profile", build("corner_cases.c", OPENMPI), "many_communicators")
    assert run.calls()["MPI_Barrier"] == (20000, 0, 0)
    assert rank_file(run.folder).stat().st_size < 400_000
