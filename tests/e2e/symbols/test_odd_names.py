"""Names from the profiled program stay text in every view, format and message."""

import csv
import io
import json
import re
import shutil
import subprocess
import unicodedata

import pytest

from support.exports import HPROF_EXPORT, export, otf2_print, query
from support.gpu import gpu_program, require_gpu_metrics
from support.hprof import HPROF_MERGE, HPROF_REPORT, HPROF_RUN, Workspace
from support.shell import ENVIRONMENT

TAIL = "\033[2J\x9b\u202e"  # and then, in the program, the byte 0xff
TAIL_SPELT = r"\x1b[2J\u009b\u202e"
NAMED = "function caller t main file shared window comm kernel region domain".split()


def odd(what):
    return f"={what}{TAIL}"


def assert_inert(text, where):
    """gprof's layout has tabs and page breaks of its own."""
    controls = {c for c in set(text) if unicodedata.category(c) in ("Cc", "Cf", "Zl")}
    assert controls <= set("\n\t\f"), (where, text)


def checked_output(*command):
    """Its output and its errors, which must both be valid UTF-8 that a terminal only shows."""
    done = subprocess.run(list(map(str, command)), capture_output=True, env=ENVIRONMENT)
    assert done.returncode in (0, 1), done
    out, errors = done.stdout.decode(), done.stderr.decode()
    assert_inert(out + errors, command)
    return out, errors


def record(factory, *arguments, **expectations):
    require_gpu_metrics()
    work = Workspace(factory.mktemp("odd"))
    program = shutil.copy(gpu_program("odd_names.c"), work.folder / odd("program"))
    options = "-o", odd("run"), "--label", odd("label"), "--cuda-memory-usage"
    options += "--gpu-metrics", "basic", "--papi", "off", "--counters", "os"
    launch = work.launch(2, HPROF_RUN, *options, program, *arguments, **expectations)
    return work.only_run(launch)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return record(tmp_path_factory, odd("argument"))


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    return record(tmp_path_factory, "hang", status=None)


def every_view(run, *options):
    """{view: its output}"""
    listing = checked_output(HPROF_REPORT, "--help")[0].split("\nViews:\n")[1]
    operands = {"source": ["=function"], "diff": [run.folder]}
    views = re.findall(r"^  ([a-z-]+) ", listing, re.M)
    return {
        view: checked_output(HPROF_REPORT, view, *operands.get(view, []), run.folder, *options)[0]
        for view in views
    }


def test_a_terminal_is_given_nothing_to_obey(run):
    assert_inert(run.launch.stderr + run.merge.stdout + run.merge.stderr, "launch and merge")
    text = "".join(every_view(run).values())
    # A column may cut the rest of a name, and the start of a file's.
    shown = set(NAMED) - {"file", "shared"} | {"program", "label", "argument"}
    assert [what for what in shown if f"={what}\\x" not in text] == []


def test_a_hang_is_told_in_plain_text(hung):
    text = checked_output(HPROF_REPORT, "hangs", hung.folder)[0]
    assert f"=comm{TAIL_SPELT}" in text and f"=caller{TAIL_SPELT}" in text
    checked_output(HPROF_MERGE, hung.folder)


@pytest.mark.parametrize(
    "command, options",
    [
        (HPROF_REPORT, ["flat", "--region", odd("absent")]),
        (HPROF_REPORT, ["callers", odd("absent")]),
        (HPROF_REPORT, ["kernel", odd("absent")]),
        (HPROF_REPORT, ["source", odd("absent")]),
        (HPROF_EXPORT, ["-f", "chrome", "-o", f"{odd('absent')}/out"]),
    ],
)
def test_errors_escape_the_names_that_they_quote(run, command, options):
    assert f"=absent{TAIL_SPELT}" in "".join(checked_output(command, *options, run.folder))


def test_no_cell_of_a_csv_is_a_formula(run):
    cells = set()
    for view, text in every_view(run, "--format", "csv").items():
        table = list(csv.reader(io.StringIO(text)))
        assert len({len(row) for row in table}) <= 1, view
        cells |= {cell for row in table for cell in row}
    for cell in cells:
        if cell.lstrip().startswith(("=", "+", "-", "@")):
            float(cell)
    for what in "function", "t", "comm", "kernel", "region":
        assert f"'={what}{TAIL_SPELT}\\xff" in cells


def test_json_gives_the_names_back(run):
    tables = [json.loads(text) for text in every_view(run, "--format", "json").values() if text]
    text = json.dumps(tables)
    assert [what for what in NAMED if json.dumps(f"{odd(what)}\ufffd")[1:-1] not in text] == []


def test_exports_keep_or_escape_the_names(run):
    kept = set(NAMED) - {"file"}
    chrome = json.dumps(json.loads(checked_output(HPROF_EXPORT, run.folder, "-f", "chrome")[0]))
    assert [what for what in kept if json.dumps(f"{odd(what)}\ufffd")[1:-1] not in chrome] == []
    assert f"=function{TAIL_SPELT}" in checked_output(HPROF_EXPORT, run.folder, "-f", "folded")[0]

    texts = query(
        export(run, "sqlite")[0], "SELECT value FROM StringIds UNION SELECT name FROM MPI_OBJECTS"
    )
    text = "\n".join(value for (value,) in texts)
    assert [what for what in kept if f"{odd(what)}\ufffd" not in text] == []

    text = otf2_print(export(run, "otf2")[0], "-A")
    assert_inert(text, "otf2-print")
    assert [what for what in kept - {"shared"} if f"={what}{TAIL_SPELT}\\xff" not in text] == []
