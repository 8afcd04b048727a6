"""However a job ends, what it did is in the report, and the report says how it ended."""

import random
import signal
import time

import pytest

from support.failures import (
    Recorder,
    assert_last_seconds_at_most_are_lost,
    await_value,
    profile_to_the_end,
    started,
)
from support.hprof import HPROF_MERGE, HPROF_RUN, assert_clock_offset, rank_file
from support.mpi import MPICH, OPENMPI
from support.programs import build, marked_line
from support.shell import ENVIRONMENT, finish
from support.testbed import assert_slurm_clocks, cluster, slurm

# The ways of endings.c, with the status of the process and what the report calls them.
ENDINGS = {
    "crash": (-signal.SIGSEGV, "signal 11 (SIGSEGV)"),
    "overflow": (-signal.SIGSEGV, "signal 11 (SIGSEGV)"),
    "abort": (-signal.SIGABRT, "signal 6 (SIGABRT)"),
    "SIGTERM": (-signal.SIGTERM, "signal 15 (SIGTERM)"),
    "SIGKILL": (-signal.SIGKILL, "killed"),
    "MPI_Abort": (3, "MPI_Abort 3"),
    "exit": (5, "exit 5"),
}
# Open MPI otherwise pauses for a second between the signals with which it ends a job.
NO_GRACE = {"OMPI_MCA_odls_base_sigkill_timeout": 0}


@pytest.mark.parametrize("how", ENDINGS)
def test_status_is_unchanged_and_every_finished_call_is_there(work, how):
    status, ended = ENDINGS[how]
    barriers = random.Random(how).randrange(300_000)
    command = build("endings.c", MPICH), how, barriers
    work.execute(*command, status=status)
    run = profile_to_the_end(work, work.execute(HPROF_RUN, *command, status=status))
    assert run.calls()["MPI_Barrier"] == (barriers, 0, 0)
    assert run.row("ranks")["ended"] == ended
    assert run.summary["complete"] is False and run.summary["events_lost"] == 0
    assert "incomplete" in run.report("summary").lower() and ended in run.report("summary")


@pytest.mark.parametrize("how", ["crash", "MPI_Abort", "SIGKILL"])
def test_one_rank_ends_the_job_and_no_rank_loses_a_call(work, mpi, how):
    status, ended = ENDINGS[how]
    barriers = random.Random(how).randrange(1, 100)
    command = build("endings.c", mpi), how, barriers
    launch = work.launch(3, HPROF_RUN, *command, mpi=mpi, env=NO_GRACE, status=None)
    run = profile_to_the_end(work, launch)
    if mpi.name == "openmpi":  # Hydra mixes in the statuses of the ranks that it kills
        assert run.launch.returncode == (status if status > 0 else 128 - status)
    assert run.launch.returncode != 0
    assert [run.calls(rank)["MPI_Barrier"][0] for rank in range(3)] == 3 * [barriers]
    assert run.summary["complete"] is False
    assert run.row("ranks", rank=2)["ended"] == ended
    assert "running or recorder killed" not in run.column("ranks", "ended")


def test_crash_shows_its_stack(work, mpi):
    run = work.profile(1, build("endings.c", mpi), "crash", 1, mpi=mpi, env=NO_GRACE, status=None)
    place = f"write_to_null at endings.c:{marked_line('endings.c', 'crash')}"
    frames = run.row("hangs")["stack"].split(";")
    assert place in frames and place in run.merge.stdout
    callers = [frame.split()[0] for frame in frames[: frames.index(place)]]
    assert callers[-2:] == ["main", "end_badly"]


def test_signal_from_outside_does_not_show_the_stack_of_an_idle_helper(work):
    launch = work.execute(
        HPROF_RUN, build("unharmed.c"), "helper_is_killed", status=-signal.SIGTERM
    )
    run = profile_to_the_end(work, launch)
    assert run.row("ranks")["ended"] == "signal 15 (SIGTERM)"
    assert run.column("hangs", "state") == ["outside MPI"]


def test_stack_overflow_shows_its_function(work):
    run = work.profile_serial(build("endings.c", MPICH), "overflow", 1, status=-signal.SIGSEGV)
    root, *frames = run.row("hangs")["stack"].split(";")
    assert root == "<truncated>" and {frame.split()[0] for frame in frames} == {"overflow"}


def test_clocks_are_aligned_without_finalize(work):
    command = "hprof-run", "--clock", "monotonic", build("endings.c", OPENMPI), "SIGKILL", 20
    # Open MPI's daemons return before the recorders, which would end with the cluster.
    script = work.script("job.sh", f'mpirun.openmpi -n 2 {" ".join(map(str, command))} || sleep 1')
    cluster(work, "-N 2 --offsets 0,5000 --wall 0,77 --exec", script, env=NO_GRACE)
    run = work.only_run()
    assert run.summary["complete"] is False
    assert (run.summary["messages_matched"], run.summary["messages_reversed"]) == (1, 0)
    clock = run.row("clocks", host="node1")
    assert clock["method"] == "ping-pong"
    assert_clock_offset(clock, 5000, max_error_s=0.02)


def test_merge_waits_for_a_recorder_that_is_finishing(work):
    """Rank 1's recorder is held up until the job has been killed and the merge has begun."""
    command = *MPICH.launcher(), "-n", 2, HPROF_RUN, "-o", "run", build("ticker.c", MPICH)
    with started(work, *command) as job:
        logs = [work.folder / f"ticks-{rank}" for rank in (0, 1)]
        await_value(lambda: all(log.exists() and log.stat().st_size for log in logs), "MPI_Init")
        with Recorder(work, 0) as prompt, Recorder(work, 1) as late:
            late.send(signal.SIGSTOP)
            job.send_signal(signal.SIGINT)
            finish(job, status=None)
            prompt.await_end()
            rank_file(work.folder / "run", 1).touch()  # as by a write, however long that took
            with started(work, HPROF_MERGE, "run") as merge:
                time.sleep(0.5)
                late.send(signal.SIGCONT)
                report = finish(merge).stdout
    assert "running or recorder killed" not in report and "SIGINT" in report


def test_slurm_time_limit_that_kills_the_recorders_loses_two_seconds_at_most(work, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "SLURM_CLUSTER_CONF", "KillWait=2")
    command = f"{build('subreaper.c')} hprof-run {build('ticker.c', OPENMPI)}"
    # The shortest limit is a minute. An end time can be nearer; Slurm checks it every 30 s.
    script = f"""
        srun --time 5 -N2 -n2 {command} &
        until [[ -s ticks-0 && -s ticks-1 ]]; do sleep 0.1; done
        scontrol update JobId=1 EndTime=now+3
        wait $! || :
        while [[ $(squeue -h) ]]; do sleep 0.1; done
        pgrep -cx hprof-recorder || :"""
    launch = slurm(work, script)
    assert "DUE TO TIME LIMIT" in launch.stderr
    assert launch.stdout == "0\n", "Slurm must have killed the recorders"
    run = work.only_run(launch)
    assert run.summary["complete"] is False
    for rank in 0, 1:
        # Slurm kills one process at a time, so a recorder may just live to see its rank die.
        assert run.row("ranks", rank=rank)["ended"] in ("running or recorder killed", "killed")
        assert assert_last_seconds_at_most_are_lost(run, work, rank) > 0
    assert_slurm_clocks(run)
