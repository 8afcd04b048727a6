"""However a process or a context ends, its GPU work is recorded or counted as lost."""

import signal

import pytest
from pytest import approx

from support.failures import profile_to_the_end
from support.gpu import Kind, RankFile, gpu_program, mock_faults, totals
from support.hprof import HPROF_RUN

# What keep_busy in gpu.c launches, and the part of it that CUPTI has delivered by itself.
LAUNCHED = {"node": 10, "stencil": 110, "pack": 1}
DELIVERED = {"node": 5, "stencil": 10}
COPIES = 1


def assert_all_is_counted(run):
    recorded = sum(totals(run, "gpu-kernels").values()) + sum(totals(run, "gpu-copies").values())
    assert recorded + run.summary["gpu_records_lost"] == sum(LAUNCHED.values()) + COPIES


@pytest.mark.parametrize("settings", [{}, {"drop": 7}], ids=["orderly", "dropped"])
def test_what_cupti_withheld_from_a_killed_job_is_lost(work, settings):
    options = {"env": mock_faults(**settings), "status": -signal.SIGKILL}
    run = profile_to_the_end(work, work.execute(HPROF_RUN, gpu_program(), "killed_busy", **options))
    assert settings or totals(run, "gpu-kernels") == DELIVERED
    assert_all_is_counted(run)
    assert "GPU records were lost" in run.said


@pytest.mark.parametrize(
    "scenario, status",
    [("terminated_busy", -signal.SIGTERM), ("leaves_busy", 0), ("resets_busy", 0)],
)
def test_an_ending_that_hprof_sees_forces_a_flush(work, scenario, status):
    run = work.profile_serial(gpu_program(), scenario, status=status)
    assert totals(run, "gpu-kernels") == LAUNCHED and run.summary["gpu_records_lost"] == 0
    assert run.row("gpu-kernels", name="pack")["untimed"] == 1


def test_mpi_abort_forces_a_flush(work):
    run = work.profile(1, gpu_program(), "aborts_busy", status=3)
    assert totals(run, "gpu-kernels") == LAUNCHED and run.summary["gpu_records_lost"] == 0


def test_a_flush_that_hangs_does_not_hold_up_a_fatal_signal(work):
    options = {"env": mock_faults(hang=1), "status": -signal.SIGTERM}
    launch = work.execute(HPROF_RUN, gpu_program(), "terminated_busy", **options)
    run = profile_to_the_end(work, launch)
    assert totals(run, "gpu-kernels") == DELIVERED
    assert_all_is_counted(run)


def test_only_the_last_release_of_a_primary_context_forces_a_flush(work):
    run = work.profile_serial(gpu_program(), "driver_only")
    assert totals(run, "gpu-kernels") == {"stencil": 1, "pack": 1}
    assert run.row("gpu-kernels", name="stencil")["total_s"] == approx(0.1, rel=1e-3)


def test_work_and_frees_in_a_later_exit_handler_are_recorded(work):
    run = work.profile_serial("--cuda-memory-usage", gpu_program(), "late_work")
    assert totals(run, "gpu-kernels") == {"stencil": 15}
    assert len(RankFile(run).of(Kind.FREE)) == 2
    assert set(run.column("gpu-memory", "leaked_bytes")) == {0}
