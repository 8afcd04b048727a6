"""Every build opens the files of every format version, which tests/formats/record.sh made."""

import json
import shutil
import tarfile

import h5py
import pytest
from pytest import approx

from support.failures import rank_file
from support.hprof import HPROF_REPORT
from support.shell import ROOT

FORMATS = ROOT / "tests/formats"
SAMPLES = sorted(FORMATS.glob("v*/*.tar.xz"))
# Wording and fitting may improve. What was counted and measured must not change.
FREE_COLUMNS = {"verdict", "clock_error_ns", "error_ns", "drift_ppm", "drift_error_ppm"}
# These name functions of system libraries, whose images the samples leave out.
NEEDS_LIBRARIES = {"flat", "hangs"}
PROGRAMS = {"flood", "endings", "openmp", "gpu_metrics"}


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.name.split('.')[0]}")
def sample(request, work):
    """The run's folder, and {view: rows} as the build that recorded it reported them."""
    name = request.param.name.split(".")[0]
    with tarfile.open(request.param) as archive:
        archive.extractall(work.folder)
    return work.folder / name, json.loads(request.param.with_name(f"{name}.json").read_text())


def report(work, view, *arguments):
    return json.loads(work.execute(HPROF_REPORT, view, *arguments, "--format=json").stdout)


def assert_reports(work, run, expected, *options):
    for view, rows in expected.items():
        table = report(work, view, run, *options)
        assert not [note for note in table["notes"] if "damaged" in note or "Skipped" in note]
        assert len(table["rows"]) == len(rows), view
        for row in rows:
            wanted = {
                column: approx(value, rel=1e-3, abs=1e-3) if isinstance(value, float) else value
                for column, value in row.items()
                if column not in FREE_COLUMNS
            }
            if view == "clocks":
                wanted["offset_ns"] = approx(row["offset_ns"], abs=row["error_ns"])
            found = [{column: each[column] for column in wanted} for each in table["rows"]]
            assert wanted in found, view


def test_merged_file_opens_whole(work, sample):
    folder, expected = sample
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    assert_reports(work, lone, expected)
    # A span makes the report decode the events again.
    for view in expected.keys() & {"mpi-sites", "gpu-kernels"}:
        assert_reports(work, lone, {view: expected[view]}, "--to=1h")


def test_rank_files_open_whole(work, sample):
    folder, expected = sample
    (folder / "merged.h5").unlink()
    kept = {view: rows for view, rows in expected.items() if view not in NEEDS_LIBRARIES}
    assert_reports(work, folder, kept)
    own = {row["name"] for row in expected["flat"] if row["module"] in PROGRAMS}
    assert "main" in own and own <= {row["name"] for row in report(work, "flat", folder)["rows"]}


def test_the_versions_that_this_build_writes_have_samples(planted):
    for path in rank_file(planted.folder), planted.folder / "merged.h5":
        with h5py.File(path) as file:
            assert FORMATS / f"v{file.attrs['version']}" in {path.parent for path in SAMPLES}
