"""Views have their promised columns, and say the same in every format."""

import csv
import io
import json
import re
import shutil
import sys

import pytest
from pytest import approx

from support.hprof import HPROF_REPORT, HPROF_RUN
from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, execute, lines_with, only_line

COLUMNS = {
    "summary": "ranks hosts wall_s complete mpi_calls messages_matched messages_unmatched"
    " messages_reversed events_lost",
    "ranks": "rank host wall_s compute_s mpi_s ended last_call last_caller",
    "flat": "name module self_s total_s calls",
    "callgraph": "caller callee self_s children_s calls",
    "tree": "path self_s total_s calls",
    "lines": "name file line self_s",
    "imbalance": "name min_s mean_s max_s min_rank max_rank",
    "mpi": "name calls total_s bytes_sent bytes_received",
    "mpi-sites": "name caller file line calls total_s",
    "messages": "src dst messages bytes",
    "clocks": "host offset_ns drift_ppm error_ns",
}


def same_cell(text, value):
    if value is None or isinstance(value, str):
        return text == (value or "")
    return json.loads(text) == approx(value)


@pytest.mark.parametrize("view", COLUMNS)
def test_json_and_csv_agree(planted, view):
    rows = planted.rows(view)
    table = list(csv.DictReader(io.StringIO(planted.report(view, "--format", "csv"))))
    assert len(table) == len(rows) > 0
    for cells, row in zip(table, rows):
        assert list(cells) == list(row) and set(COLUMNS[view].split()) <= set(row)
        assert all(same_cell(cells[name], row[name]) for name in row), (cells, row)


def shows(line, value):
    """Whether a number in `line` is `value`, rounded to the digits shown."""
    numbers = re.findall(r"(?<![\w.])(\d+(?:\.(\d+))?)", line.replace(",", ""))
    return any(
        abs(float(number) - value) <= (0.501 * 10 ** -len(decimals) if decimals else 0)
        for number, decimals in numbers
    )


@pytest.mark.parametrize(
    "view, name, columns",
    [
        ("flat", "slow_function", ["self_s"]),
        ("flat", "MPI_Allreduce", ["self_s", "calls"]),
        ("imbalance", "slow_function", ["mean_s", "max_s", "max_rank"]),
        ("mpi", "MPI_Wait", ["calls", "total_s"]),
        ("mpi-sites", "MPI_Send", ["calls", "line"]),
    ],
)
def test_text_agrees_with_json(planted, view, name, columns):
    row, line = planted.row(view, name=name), lines_with(name, planted.report(view))[0]
    assert all(shows(line, row[column]) for column in columns), (line, row)


def test_ranks_option_chooses_what_is_summed(planted):
    assert planted.column("ranks", "rank", "0,2-3") == [0, 2, 3]
    assert planted.calls("0,2-3")["MPI_Send"] == (30, 30_000, 0)
    assert planted.self_s("slow_function", 2) == planted.self_s("slow_function")
    assert "slow_function" not in planted.column("flat", "name", "0-1,3")


def test_top_shortens_the_text(planted):
    text = planted.report("mpi", "--top", 2)
    assert sum(name in text.split() for name in planted.column("mpi", "name")) == 2


def test_rank_outside_the_run_is_refused(planted):
    result = execute([HPROF_REPORT, "flat", planted.folder, "--ranks", 9], status=1)
    assert result.stdout == ""
    assert "rank" in only_line(result.stderr)


def test_unknown_view_is_refused(planted):
    assert "flatt" in only_line(execute([HPROF_REPORT, "flatt", planted.folder], status=2).stderr)


def test_merged_file_is_whole_by_itself(work, planted):
    shutil.copy(planted.folder / "merged.h5", work.folder)
    for view in COLUMNS:
        alone = work.execute(HPROF_REPORT, view, "merged.h5", "--format=json")
        assert json.loads(alone.stdout)["rows"] == planted.rows(view)


def test_report_merges_an_unmerged_run_first(work):
    work.launch(3, HPROF_RUN, "-o", "run", build("ring.c", OPENMPI))
    table = json.loads(work.execute(HPROF_REPORT, "summary", "run", "--format", "json").stdout)
    assert table["rows"][0]["messages_matched"] == 60


def test_h5py_example_of_the_docs_counts_the_calls_of_rank_0(work, planted):
    page = (ROOT / "docs/reference/file-format.md").read_text()
    (example,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    output = work.execute(sys.executable, "-c", example, planted.folder).stdout
    expected = [f"{row['name']} {row['calls']}" for row in planted.rows("mpi", 0)]
    assert sorted(output.splitlines()) == sorted(expected)
