"""Simulated runs of many ranks, against the generator's truth."""

import os
import shutil

import pytest
from pytest import approx

from support.generated import assert_same_merge, generate
from support.hprof import BUILD, HPROF_MERGE, HPROF_RUN, Run
from support.shell import after_shell, execute

RANKS = 1100  # past the first sub-folder, and more than may be open at once


class MergedRun(Run):
    """A run that `merge`, a finished command, has merged already."""

    def __init__(self, folder, merge):
        self.folder, self.launch, self.merge = folder, None, merge

    def view(self, view, ranks=None):
        return self.table(view, *([] if ranks is None else ["--ranks", ranks]))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "run"
    truth = generate(folder, "-n", RANKS, "--calls", 600 * RANKS, "--slow-rank", 1042, "-j", 2)
    merge = execute([*after_shell("ulimit -n 32"), HPROF_MERGE, folder])
    return MergedRun(folder, merge), truth


def test_every_call_and_message_is_there(large):
    run, truth = large
    run.assert_whole(RANKS, truth["messages"])
    assert run.summary["mpi_calls"] == truth["mpi_calls"]
    assert run.summary["collectives_matched"] == truth["collectives"]


def test_the_slow_rank_is_named(large):
    run, truth = large
    first = " ".join(run.merge.stdout.split("\n1. ")[1].split()[:12])
    assert first.startswith(f"Rank {truth['slow_rank']} ") and truth["slow_function"] in first
    cause = run.rows("causes")[0]
    assert (cause["rank"], cause["name"]) == (truth["slow_rank"], truth["slow_function"])


def test_clocks_are_within_their_bounds(large):
    run, truth = large
    rows = run.rows("clocks")
    assert [row["host"] for row in rows] == [host["host"] for host in truth["hosts"]]
    for row, host in zip(rows, truth["hosts"]):
        assert row["error_ns"] < 100_000
        assert row["offset_ns"] == approx(host["offset_ns"], abs=row["error_ns"] + 1)


def test_the_report_is_as_short_as_for_64_ranks(work, large):
    generate(work.folder / "small", "-n", 64, "--calls", 600 * 64)
    small = execute([HPROF_MERGE, work.folder / "small"]).stdout
    report = large[0].merge.stdout
    # A finding more or less, or a list of ranks that wraps, moves it by a few lines.
    assert len(report.splitlines()) <= len(small.splitlines()) + 8
    assert len(report) <= 1.25 * len(small)


def test_files_lie_a_thousand_to_a_folder(large):
    ranks = large[0].folder / "ranks"
    assert len(list(ranks.glob("*.h5"))) == 1000
    assert sorted(os.listdir(ranks / "001000")) == [f"rank-{i:06}.h5" for i in range(1000, RANKS)]


def test_a_real_rank_beyond_the_first_thousand_uses_its_sub_folder(work):
    launcher = {"PMI_RANK": 2345, "PMI_SIZE": 4096, "PMI_JOBID": 7}
    work.execute(HPROF_RUN, "-o", "run", "true", env=launcher)
    assert (work.folder / "run/ranks/002000/rank-002345.h5").stat().st_size
    assert work.only_run().column("ranks", "rank") == [2345]


def test_threads_and_readers_change_nothing(work):
    generate(work.folder / "run", "-n", 100, "--ranks-per-host", 4, "--clock-sync", "off")
    for threads in 1, 3:
        work.execute(HPROF_MERGE, "run", "-o", threads, "--threads", threads)
    assert_same_merge(work.folder / "1", work.folder / "3")


def test_files_merge_from_any_folder(work):
    truth = generate(work.folder / "run", "-n", 8, "--calls", 2000)
    (work.folder / "run/ranks/a/b").mkdir(parents=True)
    for rank, folder in (0, "a/b"), (5, "a"):
        shutil.move(
            work.folder / f"run/ranks/rank-{rank:06}.h5", work.folder / "run/ranks" / folder
        )
    work.only_run().assert_whole(8, truth["messages"])


def test_a_new_communicator_costs_a_rank_no_square_of_the_ranks():
    program = BUILD / "tests/large-groups"
    if not program.exists():
        pytest.skip("hprof was built without Open MPI")
    ranks = 100_000
    comparisons = dict(map(str.split, execute([program, ranks]).stdout.splitlines()))
    for shape in "all", "reversed", "column", "rotated", "uneven":
        assert 0 < int(comparisons[shape]) < 50 * ranks
