"""Which rank is slow, in which function, and who waits for it."""

import re

import pytest
from pytest import approx

from support.hprof import Workspace
from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, lines_with

RANKS, SLOW_RANK, SLOW_S = 64, 40, 2.0
STEPS, HALO_BYTES = 10, 1000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("large"))
    return work.profile(RANKS, build("planted.c", OPENMPI), SLOW_RANK, SLOW_S)


def test_counts_and_bytes_of_64_ranks_are_exact(large):
    calls = RANKS * STEPS
    large.assert_whole(RANKS, messages=calls)
    assert large.launch.stdout == f"total {calls}\n"
    assert large.calls() == {
        "MPI_Irecv": (calls, 0, 0),
        "MPI_Send": (calls, calls * HALO_BYTES, 0),
        "MPI_Wait": (calls, 0, calls * HALO_BYTES),
        "MPI_Allreduce": (calls, calls * 4, calls * 4),
    }
    assert large.summary["mpi_calls"] == 4 * calls + 4 * RANKS
    assert large.matrix() == {
        (rank, (rank + 1) % RANKS): (STEPS, STEPS * HALO_BYTES) for rank in range(RANKS)
    }


def test_slow_function_is_timed_and_its_rank_named(large):
    assert large.total_s("slow_function") == approx(SLOW_S, rel=0.1)
    row = large.row("imbalance", name="slow_function")
    assert (row["max_rank"], row["min_s"]) == (SLOW_RANK, 0)
    assert row["max_s"] == approx(SLOW_S, rel=0.1)
    answers = lines_with("slow_function", large.merge.stdout)
    assert any(re.search(rf"(?<![\d.]){SLOW_RANK}(?![\d.])", line) for line in answers), answers


def test_the_other_ranks_wait_in_mpi(large):
    ranks = {row["rank"]: row for row in large.rows("ranks")}
    slow = ranks.pop(SLOW_RANK)
    assert slow["compute_s"] > 0.9 * SLOW_S
    assert max(row["compute_s"] for row in ranks.values()) < 0.1 * SLOW_S
    assert min(row["mpi_s"] for row in ranks.values()) > 0.9 * SLOW_S


def test_answer_is_about_as_long_for_64_ranks_as_for_4(large, planted):
    for run in (large, planted):
        assert "Flat profile" in run.merge.stdout and "Call graph" in run.merge.stdout
    many, few = (run.merge.stdout.splitlines() for run in (large, planted))
    assert len(many) <= 1.25 * len(few)
    assert max(map(len, many)) <= max(map(len, few)) + 40


def test_hprof_speaks_once_for_the_job(large):
    assert len(lines_with("hprof", large.launch.stderr)) <= 2, large.launch.stderr


def test_function_on_one_rank_of_eight_has_eight_times_its_mean(work):
    run = work.profile(8, build("planted.c", OPENMPI), 5, 0.3)
    row = run.row("imbalance", name="slow_function")
    assert row["max_s"] / row["mean_s"] == approx(8, rel=0.001)
    assert row["max_rank"] == 5


def test_the_demo_solver_shows_its_flame(work):
    run = work.profile(4, build(ROOT / "docs/examples/heat.c", OPENMPI, "-O2", "-lm"))
    run.assert_whole(4)
    row = run.row("imbalance", name="burn_fuel")
    assert row["max_rank"] == 2 and row["max_s"] > 3.5 * row["mean_s"]
