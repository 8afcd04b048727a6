"""Hangs that invite a wrong explanation."""

import re

import pytest

from support.failures import await_value, started
from support.hprof import HPROF_REPORT, HPROF_RUN
from support.mpi import OPENMPI
from support.programs import build
from support.shell import unwrapped


def explain(work, scenario, awaited, view="hangs"):
    """The text of the view, once the running job has hung for long enough to match this."""

    def text():
        report = work.execute(HPROF_REPORT, view, "run", status=None)
        words = unwrapped(report.stdout)
        return re.search(awaited, words) and words

    program = build("deadlock.c", OPENMPI)
    with started(work, *OPENMPI.launcher(), "-n", 4, HPROF_RUN, "-o", "run", program, scenario):
        return await_value(text, awaited, pause=0.5)


def test_a_blocked_send_in_sendrecv_is_not_called_a_deadlock(work):
    text = explain(work, "blocked_send", "wait to send, perhaps to rank 2, outside MPI")
    assert "deadlock:" not in text


def test_one_test_long_ago_is_not_polling(work):
    text = explain(work, "tested_once", "Ranks 1-2 wait for rank 0, which is outside MPI")
    assert "rank 3 polling with MPI_Iprobe" in text and "cycle" not in text


def test_mismatched_collectives_are_named(work):
    text = explain(work, "mismatch", "The collectives do not match")
    assert "MPI_Allreduce" in text and "MPI_Barrier" in text


def test_loops_of_probes_that_nobody_can_end_are_a_hang(work):
    text = explain(work, "probes", "has hung", "verdict")
    assert "ranks 0-3 wait in MPI, and no rank is left to end that" in text
    assert "Rank 1 was last seen in MPI_Iprobe" in text


def test_neither_a_progress_thread_nor_a_clock_hides_a_deadlock(work):
    text = explain(work, "mixed_cycle", "has hung", "verdict")
    assert "ranks 0-3 wait for each other in a deadlock" in text and "ideal network" not in text


@pytest.mark.parametrize("scenario", ["tests_amid_work", "serves_beside_work"])
def test_ranks_that_poll_and_work_do_not_hang(work, scenario):
    text = explain(work, scenario, r"this covers its first ([4-9]|\d\d)\.\d+ s", "verdict")
    assert "hung" not in text
