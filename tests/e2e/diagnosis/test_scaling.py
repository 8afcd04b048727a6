"""hprof-report scaling, and diff between the ranks of one run."""

import csv
import json
import shutil

import pytest
from pytest import approx

from support.hprof import HPROF_REPORT, HPROF_RUN, Workspace
from support.mpi import OPENMPI
from support.programs import build


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("scaling"))
    program = build("scales.c", OPENMPI)
    for name in "strong-1", "strong-2", "strong-4", "weak-1", "skewed-3":
        kind, ranks = name.split("-")
        work.launch(int(ranks), HPROF_RUN, "--sample-rate", 1000, "-o", name, program, kind)
    return work


def table(work, *arguments):
    found = json.loads(work.execute(HPROF_REPORT, *arguments, "--format", "json").stdout)
    return found["rows"], "\n".join(found["notes"])


def code_in(rows):
    return [row for row in rows if row["kind"] == "code"]


def test_strong_scaling_names_the_serial_section(runs):
    rows, notes = table(runs, "scaling", "strong-4", "strong-1", "strong-2")
    assert [(row["ranks"], row["assumes"]) for row in rows[:3]] == [
        (ranks, "strong") for ranks in (1, 2, 4)
    ]
    assert "Strong scaling is assumed" in notes
    assert [row["cpu_scaling"] for row in rows[:3]] == approx([1, 1, 1], abs=0.1)
    for row in rows[:3]:
        assert row["speedup"] == approx(rows[0]["elapsed_s"] / row["elapsed_s"], 1e-4)
        factors = row["parallel"] * row["computation_scaling"] / rows[0]["parallel"]
        assert row["speedup"] == approx(row["ranks"] * factors, 1e-4)
    functions = code_in(rows)
    assert [(row["name"], row["run"]) for row in functions] == [
        ("serial", f"strong-{ranks}") for ranks in (1, 2, 4)
    ]
    assert [row["scaling"] for row in functions] == approx([1, 0.5, 0.25], abs=0.08)
    assert (functions[2]["lost_s"], functions[2]["max_rank"]) == (approx(0.15, abs=0.03), 0)


def test_weak_scaling_is_recognised_and_can_be_overridden(runs):
    rows, notes = table(runs, "scaling", "weak-1", "skewed-3")
    assert rows[1]["assumes"] == "weak" and "--scaling strong" in notes
    assert rows[1]["speedup"] == approx(3 * rows[0]["elapsed_s"] / rows[1]["elapsed_s"], 1e-4)
    assert {row["name"] for row in code_in(rows)} == {"extra"}
    rows, notes = table(runs, "scaling", "weak-1", "skewed-3", "--scaling", "strong")
    assert {row["name"] for row in code_in(rows)} == {"extra", "divided", "serial"}
    assert "assumed" not in notes


def test_text_and_csv_have_the_runs_and_then_the_functions(runs):
    command = HPROF_REPORT, "scaling", "strong-1", "strong-4", "--top", 1
    lines = runs.execute(*command).stdout.splitlines()
    assert {"ranks", "speedup", "parallel", "computation_scaling"} <= set(lines[0].split())
    assert max(map(len, lines)) <= 100
    (line,) = (line.split() for line in lines if line.startswith("serial "))
    assert list(map(float, line[1:3])) == approx([0.2, 0.2], abs=0.03)
    rows = list(csv.DictReader(runs.execute(*command, "-f", "csv").stdout.splitlines()))
    assert [row["ranks"] or row["name"] for row in rows] == ["1", "4", "serial", "serial"]


def test_an_incomplete_run_has_no_speedup(runs):
    shutil.copytree(runs.folder / "strong-4", runs.folder / "torn", symlinks=True)
    (runs.folder / "torn/ranks/rank-000002.h5").unlink()
    rows, notes = table(runs, "scaling", "strong-1", "torn", "strong-2")
    assert [row["speedup"] is None for row in rows[:3]] == [False, False, True]
    assert "Run torn is incomplete" in notes


def test_ranks_of_one_run_are_set_side_by_side(runs):
    rows, notes = table(runs, "diff", "skewed-3", "--ranks", 2, "--against", "0-1")
    assert [row["name"] for row in code_in(rows)[:2]] == ["extra", "serial"]
    found = {row["name"]: [row["a_s"], row["b_s"], row["b_max_s"]] for row in rows}
    assert found["extra"] == approx([0.3, 0, 0], abs=0.03)
    assert found["serial"] == approx([0, 0.1, 0.2], abs=0.03)
    assert found["divided"] == approx([0.3, 0.3, 0.3], abs=0.03)
    assert "A is rank 2, and B is ranks 0-1." in notes


@pytest.mark.parametrize(
    "arguments, status, advice",
    [
        ("scaling", 2, "several sizes"),
        ("scalign weak-1", 2, "did you mean scaling"),
        ("scaling weak-1 absent", 1, "absent"),
        ("scaling weak-1 --scaling both", 2, "strong"),
        ("flat weak-1 --scaling weak", 2, "is for"),
        ("flat skewed-3 --against 1", 2, "is for"),
        ("diff skewed-3 --against 1", 2, "--ranks"),
        ("diff skewed-3 --ranks 1", 2, "--against"),
        ("diff skewed-3 weak-1 --ranks 0 --against 1", 2, "one run"),
        ("diff skewed-3 --ranks 0 --against 1 --fail-above 5%", 2, "two runs"),
        ("diff skewed-3 --ranks 0 --against 7", 1, "choose among 0-2"),
    ],
)
def test_a_mistake_gets_one_line(runs, arguments, status, advice):
    done = runs.execute(HPROF_REPORT, *arguments.split(), status=status)
    assert done.stdout == "" and advice in done.stderr.splitlines()[-1]
