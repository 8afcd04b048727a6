"""A job that hangs is explained, both while it runs and after it has been killed."""

import json
import signal

from support.failures import await_value, profile_to_the_end, started
from support.hprof import HPROF_MERGE, HPROF_REPORT, HPROF_RUN
from support.mpi import OPENMPI
from support.programs import build, marked_line
from support.shell import finish, unwrapped

LASTING_S = 1.5


def observe(work, mpi, scenario):
    """Return the hangs view and hprof-merge's text, for the running job and for the killed one."""

    def view_once_stuck():
        report = work.execute(HPROF_REPORT, "hangs", "run", "--format=json", status=None)
        view = json.loads(report.stdout) if report.returncode == 0 else {"rows": []}
        rows = view["rows"]
        waits = [row["min_s"] for row in rows if row["state"] == "in call" and row["waits_for"]]
        everyone = sum(row["count"] for row in rows) >= 4
        return everyone and len(waits) >= 2 and min(waits) > LASTING_S and view

    command = *mpi.launcher(), "-n", 4, HPROF_RUN, "-o", "run", build("deadlock.c", mpi), scenario
    with started(work, *command, env={"OMPI_MCA_odls_base_sigkill_timeout": 0}) as job:
        view = await_value(view_once_stuck, "the ranks to hang", pause=0.5)
        running = view, unwrapped(work.execute(HPROF_MERGE, "run").stdout)
        assert job.poll() is None, "merging must leave the job alone"
        job.send_signal(signal.SIGTERM)
        run = profile_to_the_end(work, finish(job, status=None))
    assert "running or recorder killed" not in run.column("ranks", "ended")
    return running, (run.view("hangs"), unwrapped(run.merge.stdout))


def ranks_with(view, **wanted):
    """The ranks of the rows that have these values. Ranks that ended differently are apart."""
    ranks = set()
    for row in view["rows"]:
        for part in row["ranks"].split(",") if wanted.items() <= row.items() else ():
            first, _, last = part.partition("-")
            ranks.update(range(int(first), int(last or first) + 1))
    return ranks


def test_deadlock_is_explained(work, mpi):
    receive, reduce = (marked_line("deadlock.c", mark) for mark in ("receive", "reduce"))
    running, killed = observe(work, mpi, "cycle")
    assert f"ranks 0-2 in MPI_Allreduce at deadlock.c:{reduce}" in running[1]
    for view, text in running, killed:
        assert ranks_with(view, name="MPI_Allreduce", line=reduce, waits_for="3") == {0, 1, 2}
        assert ranks_with(view, name="MPI_Recv", caller="halo", waits_for="1", tag=7) == {3}
        assert f"rank 3 in MPI_Recv at deadlock.c:{receive} (halo) from rank 1, tag 7" in text
        assert "deadlock: rank 1 waits for rank 3, which waits for rank 1." in text
        assert {row["deadlocked"] for row in view["rows"]} - {None, ""} == {"1", "3"}
        assert all(LASTING_S < row["min_s"] <= row["max_s"] < 90 for row in view["rows"])


def test_chain_of_waits_leads_to_the_rank_outside_mpi(work):
    for view, text in observe(work, OPENMPI, "chain"):
        assert ranks_with(view, caller="receive_in_thread", waits_for="2", tag=9) == {0}
        assert ranks_with(view, state="polling", name="MPI_Test", waits_for="0", tag=4) == {1}
        assert ranks_with(view, state="in call", name="MPI_Wait", waits_for="1", tag=5) == {3}
        assert {row["awaited"] for row in view["rows"]} - {None, ""} == {"2"}
        assert "wait for rank 2, which is outside MPI" in text and "deadlock:" not in text


def test_finished_run_has_no_hangs(planted):
    assert planted.rows("hangs") == [] and "none hangs" in planted.report("hangs")
