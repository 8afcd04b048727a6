"""The verdict on threads that wait for each other at barriers and semaphores."""

import os
import time

import pytest
from pytest import approx

from support.programs import build
from support.verdicts import BUSY_CORES, MACHINE_KINDS, others_cpu_s


def findings_of(work, scenario):
    """Those about the program, and whether its two threads had a core each."""
    program = build("teams.c", None, "-fopenmp")
    begin, others_s = time.monotonic(), others_cpu_s()
    run = work.profile_serial(program, scenario, env={"OMP_WAIT_POLICY": "passive"})
    others = (others_cpu_s() - others_s) / (time.monotonic() - begin)
    has_cores = len(os.sched_getaffinity(0)) - others > 2 - BUSY_CORES
    return [row for row in run.rows("verdict") if row["kind"] not in MACHINE_KINDS], has_cores


@pytest.mark.alone
@pytest.mark.parametrize(
    "scenario, kind, saving_s",
    [
        ("single", "serial share", 0.15),
        ("master", "serial share", 0.15),
        ("uneven", "thread imbalance", 0.17),
        ("semaphore_lock", "lock contention", 0.26),
    ],
)
def test_the_function_that_keeps_the_other_thread_is_named(work, scenario, kind, saving_s):
    findings, has_cores = findings_of(work, scenario)
    assert {row["kind"] for row in findings} <= {kind, "thread imbalance"}
    assert "shared" not in [row["name"] for row in findings]
    if has_cores:
        assert [(row["kind"], row["name"]) for row in findings] == [(kind, "culprit")]
        assert findings[0]["saving_s"] == approx(saving_s, rel=0.3)


@pytest.mark.parametrize("scenario", ["directed", "queue"])
def test_threads_that_only_direct_or_await_work_are_no_finding(work, scenario):
    assert findings_of(work, scenario)[0] == []
