"""hprof-report diff, and its use as a regression gate."""

import json
import shutil

import pytest
from pytest import approx

from support.gpu import gpu_program
from support.hprof import HPROF_REPORT, HPROF_RUN, Workspace
from support.mpi import OPENMPI
from support.programs import build

REGRESSION = 3


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("diff"))
    run = HPROF_RUN, "--sample-rate", 1000
    paced, rebuilt = build("paced.c", OPENMPI, "-DDEADLINE_S=4"), build("paced.c", OPENMPI)
    work.launch(1, *run, "-o", "base", paced, 100)
    work.launch(1, *run, "-o", "again", paced, 100)
    work.launch(1, *run, "-o", "slower", "--label", "new", paced, 120)
    work.launch(4, *run, "-o", "wider", rebuilt, 100)
    work.launch(4, *run, "-o", "sampled", "--ranks", "0-1", rebuilt, 100)
    work.launch(1, *run, "-o", "cut", "--duration", "0.2", paced, 120)
    work.launch(1, *run, "-o", "totals", "--mode", "profile", rebuilt, 100)
    cut = "--mode", "profile", "--duration", "0.2"
    work.launch(1, *run, "-o", "cut totals", *cut, rebuilt, 100)
    return work


def diff(work, *arguments):
    table = json.loads(work.execute(HPROF_REPORT, "diff", *arguments, "--format", "json").stdout)
    return {row["name"]: row for row in table["rows"]}, "\n".join(table["notes"])


@pytest.mark.parametrize("compared_time", ["elapsed", "compute"])
def test_gate_catches_a_regression_and_passes_a_rerun(runs, compared_time):
    gate = HPROF_REPORT, "diff", "--fail-above", "5%", "--fail-on", compared_time
    assert "passed" in runs.execute(*gate, "base", "again").stderr
    assert "passed" in runs.execute(*gate, "slower", "base").stderr
    assert "regression" in runs.execute(*gate, "base", "slower", status=REGRESSION).stderr


def test_the_change_is_placed_and_the_differences_listed(runs):
    rows, notes = diff(runs, "base", "slower")
    assert rows["<elapsed>"]["change_percent"] == approx(20, abs=3)
    assert rows["<most compute>"]["change_s"] == approx(0.08, abs=0.015)
    assert rows["divided_work"]["change_s"] == approx(0.08, abs=0.03)
    assert (rows["MPI_Init"]["a_calls"], rows["divided_work"]["a_calls"]) == (1, None)
    assert "Label: '' in A, 'new' in B." in notes and "Command:" in notes
    assert "Build id" not in notes
    assert "The runs have the same" in diff(runs, "base", "again")[1]


def test_other_rank_counts_show_what_fails_to_scale(runs):
    rows, notes = diff(runs, "base", "wider")
    assert rows["divided_work"]["scaling"] == approx(1, abs=0.2)
    assert rows["repeated_work"]["scaling"] == approx(0.25, abs=0.07)
    assert next(name for name, row in rows.items() if row["kind"] == "code") == "repeated_work"
    assert "Ranks: 1 in A, 4 in B." in notes and "Build id of paced:" in notes


def test_scaling_counts_the_ranks_that_were_not_recorded(runs):
    rows, notes = diff(runs, "base", "sampled")
    assert rows["divided_work"]["scaling"] == approx(1, abs=0.25)
    assert "Ranks: 1 in A, 4 in B." in notes and "Ranks left out: 0 in A, 2 in B." in notes


@pytest.mark.parametrize(
    "a, b, reason",
    [
        ("base", "cut", "the whole time"),
        ("totals", "cut totals", "the whole time"),
        ("wider", "sampled", "different ranks"),
    ],
)
def test_gate_refuses_runs_that_were_recorded_differently(runs, a, b, reason):
    done = runs.execute(HPROF_REPORT, "diff", a, b, "--fail-above", "5%", status=1)
    assert "cannot judge" in done.stderr and reason in done.stderr


def test_counted_calls_are_compared(work):
    for run, steps, rate in ("a", 100, 0), ("b", 120, 200):
        program = build("paced.c", OPENMPI, "-pg")
        work.launch(2, HPROF_RUN, "-o", run, "--sample-rate", rate, program, steps)
    rows = diff(work, "a", "b")[0]
    assert (rows["note_step"]["a_calls"], rows["note_step"]["b_calls"]) == (200, 240)
    # Without samples, A does not know that it took no time.
    assert [rows["divided_work"][column] for column in ("a_s", "change_s")] == [None, None]
    assert rows["divided_work"]["b_s"] > 0.1
    assert "b_calls" in work.execute(HPROF_REPORT, "diff", "a", "b").stdout


def test_kernels_are_compared(work):
    for ranks in 1, 2:
        work.launch(ranks, HPROF_RUN, "-o", ranks, gpu_program(), "solver")
    (row,) = (row for name, row in diff(work, "1", "2")[0].items() if "stencil" in name)
    # Each rank launches it 60 times, for one millisecond more than its rank.
    assert [row[column] for column in ("a_s", "b_s", "b_max_s")] == approx([0.06, 0.09, 0.12], 0.01)
    assert (row["kind"], row["a_calls"], row["b_calls"]) == ("gpu", 60, 120)


def test_an_incomplete_run_does_not_pass(runs):
    shutil.copytree(runs.folder / "wider", runs.folder / "torn", symlinks=True)
    (runs.folder / "torn/ranks/rank-000002.h5").unlink()
    done = runs.execute(HPROF_REPORT, "diff", "base", "torn", "--fail-above", "5%", status=1)
    assert "run B is incomplete" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "diff base",
        "diff base again --fail-above 0.05",
        "diff base again --fail-on compute",
        "flat base --fail-above 5%",
    ],
)
def test_wrong_usage_is_refused(runs, arguments):
    assert runs.execute(HPROF_REPORT, *arguments.split(), status=2).stdout == ""
