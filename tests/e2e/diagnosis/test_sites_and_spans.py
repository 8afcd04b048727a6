"""Call sites look through wrappers, and ranks are compared only while all were recorded."""

import json
import signal
import time

from pytest import approx

from support.failures import Recorder, await_value, profile_to_the_end, started
from support.hprof import HPROF_REPORT, HPROF_RUN
from support.mpi import MPICH
from support.mpi import OPENMPI
from support.programs import build, marked_line
from support.shell import finish


def live_rows(work, view):
    report = work.execute(HPROF_REPORT, view, "run", "--format=json", status=None)
    return json.loads(report.stdout)["rows"] if report.returncode == 0 else []


def test_sites_are_above_wrappers_but_not_above_work_or_several_steps(work):
    program = build("own_wrappers.c", MPICH)
    with started(work, *MPICH.launcher(), "-n", 2, HPROF_RUN, "-o", "run", program, "hang") as job:
        await_value(
            lambda: any(
                (row["name"], row["state"]) == ("MPI_Recv", "in call") and row["min_s"] > 0.5
                for row in live_rows(work, "hangs")
            ),
            "the deadlock",
            pause=0.2,
        )
        job.send_signal(signal.SIGTERM)
        run = profile_to_the_end(work, finish(job, status=None))

    def callers(name):
        return {row["caller"] for row in run.rows("mpi-sites") if row["name"] == name}

    assert callers("MPI_Allreduce") == {"after_solve", "after_output"}
    assert (callers("MPI_Sendrecv"), callers("MPI_Barrier")) == ({"exchange"}, {"smooth"})
    wait = run.row("waits", name="MPI_Allreduce", caller="after_solve")
    assert wait["line"] == marked_line("own_wrappers.c", "after_solve") and wait["wait_s"] > 0.2
    stuck = run.row("hangs", ranks=None, name="MPI_Allreduce")
    assert (stuck["caller"], stuck["line"]) == (
        "after_output",
        marked_line("own_wrappers.c", "after_output"),
    )


def test_a_killed_recorder_makes_neither_an_imbalance_nor_a_running_job(work):
    program = build("even_steps.c", MPICH)
    with started(work, *MPICH.launcher(), "-n", 2, HPROF_RUN, "-o", "run", program, "end") as job:
        await_value(
            lambda: [row["ended"] for row in live_rows(work, "ranks") if row["compute_s"] > 0.2]
            == ["running"] * 2,
            "both ranks to be seen running",
            pause=0.2,
        )
        with Recorder(work, 1) as recorder:
            recorder.send(signal.SIGKILL)
            recorder.await_end()
        time.sleep(2)
        (work.folder / "end").touch()
        run = profile_to_the_end(work, finish(job))
    whole, cut = run.rows("ranks")
    assert cut["ended"] != "running" and whole["wall_s"] > cut["wall_s"] + 1.9
    step = run.row("imbalance", name="step")
    assert step["max_s"] == approx(step["min_s"], rel=0.15, abs=0.03)
    assert any("compared over that span" in note for note in run.view("imbalance")["notes"])
    assert sum(run.column("critical-path", "path_s")) < cut["wall_s"] + 0.1
    assert "step" not in run.column("verdict", "name")


def test_much_work_after_mpi_finalize_is_mentioned(work):
    run = work.profile(2, build("causes.c", OPENMPI), "even_sums", 2)
    assert "that rank 1 spends before MPI_Init or after MPI_Finalize" in run.summary["verdict"]
    assert "The run is healthy" not in run.summary["verdict"]
