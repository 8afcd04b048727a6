"""Every build opens the files of every format version, which tests/formats/record.sh made."""

import json
import os
import re
import shutil
import sys
import tarfile
from collections import Counter

import h5py
import pytest
from pytest import approx

from support.exports import HPROF_EXPORT
from support.failures import rank_file
from support.hprof import HPROF_MERGE, HPROF_REPORT
from support.shell import ROOT
from support.viewer import serving, spans, tracks_of

FORMATS = ROOT / "tests/formats"
SAMPLES = sorted(FORMATS.glob("v*/*.tar.xz"))
# Wording and fitting may improve. What was counted and measured must not change.
FREE_COLUMNS = {"verdict", "clock_error_ns", "error_ns", "drift_ppm", "drift_error_ppm"}
# These name functions of system libraries, whose images the samples leave out.
NEEDS_LIBRARIES = {"flat", "hangs"}
PROGRAMS = {"flood", "endings", "openmp", "gpu_metrics", "waits", "regions", "gpu"}


def unpack(path, work):
    """The run's folder, and {view: rows} as the build that recorded it reported them."""
    name = path.name.split(".")[0]
    with tarfile.open(path) as archive:
        archive.extractall(work.folder)
    return work.folder / name, json.loads(path.with_name(f"{name}.json").read_text())


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.name.split('.')[0]}")
def sample(request, work):
    return unpack(request.param, work)


@pytest.fixture
def traced(work):
    """The released sample that has messages."""
    return unpack(FORMATS / "v1/traced.tar.xz", work)


@pytest.fixture
def patterns(work):
    """A sample whose merged.h5 stores its messages, waits and critical path."""
    return unpack(FORMATS / "v1-messages/patterns.tar.xz", work)


def as_owner(work):
    """The start of a command that is bound by permissions, even for root."""
    if os.geteuid() != 0:
        return ()
    prefix = "setpriv", "--bounding-set", "-dac_override"
    (work.folder / "closed").mkdir(0o555)
    if work.execute(*prefix, "touch", "closed/probe", status=None).returncode == 0:
        pytest.skip("root cannot give up its right to write anywhere")
    return prefix


def report(work, view, *arguments, prefix=()):
    done = work.execute(*prefix, HPROF_REPORT, *view.split(), *arguments, "--format=json")
    return json.loads(done.stdout)


def assert_reports(work, run, expected, *options, prefix=()):
    for view, rows in expected.items():
        table = report(work, view, run, *options, prefix=prefix)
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


def assert_events_are_read(work, run, expected, prefix=()):
    """A time filter and an export do not use the stored profile."""
    for view in expected.keys() & {"mpi-sites", "messages", "gpu-kernels"}:
        assert_reports(work, run, {view: expected[view]}, "--from=0", "--to=1h", prefix=prefix)
    trace = json.loads(work.execute(*prefix, HPROF_EXPORT, run, "-f", "chrome", "-o", "-").stdout)
    arrows = [e for e in trace["traceEvents"] if e["ph"] == "f" and e["cat"] == "message"]
    assert len(arrows) == (expected["summary"][0]["messages_matched"] or 0)


def analysis_version(path):
    with h5py.File(path) as file:
        return file.attrs.get("analysis_version")


def test_merged_file_opens_whole(work, sample):
    folder, expected = sample
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    assert_reports(work, lone, expected)
    assert_events_are_read(work, lone, expected)


def test_rank_files_open_whole(work, sample):
    folder, expected = sample
    (folder / "merged.h5").unlink()
    # The edges of a time filter depend on how the clocks are fitted.
    kept = {v: rows for v, rows in expected.items() if v not in NEEDS_LIBRARIES and " " not in v}
    assert_reports(work, folder, kept)
    assert_events_are_read(work, folder, expected)
    own = {row["name"] for row in expected["flat"] if row["module"] in PROGRAMS}
    assert "main" in own and own <= {row["name"] for row in report(work, "flat", folder)["rows"]}


def test_a_lone_file_is_migrated_once_and_keeps_what_it_had(work, traced, planted):
    folder, _ = traced
    shutil.rmtree(folder / "ranks")
    merged = folder / "merged.h5"
    with h5py.File(merged, "r+") as file:
        file["mine"] = [1, 2, 3]
        names = set(file)
    merged.chmod(0o640)
    before = merged.stat()
    (work.folder / "link.h5").symlink_to(merged)

    report(work, "summary", "link.h5")
    after = merged.stat()
    assert analysis_version(merged) == analysis_version(planted.folder / "merged.h5")
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    with h5py.File(merged) as file:
        assert names <= set(file) and list(file["mine"]) == [1, 2, 3]
    report(work, "summary", folder)
    assert merged.stat().st_ino == after.st_ino
    assert not list(folder.glob(".hprof*"))


def make_merged_file_current(work, folder):
    """Unpacking changed the rank files' times, by which a merged.h5 knows them."""
    work.execute(HPROF_MERGE, folder, "-o", "fresh")
    with h5py.File(work.folder / "fresh/merged.h5") as fresh:
        inputs = fresh["summary"][0]["inputs"]
    with h5py.File(folder / "merged.h5", "r+") as file:
        summary = file["summary"][:]
        summary["inputs"] = inputs
        file["summary"][:] = summary


def test_another_analysis_version_is_merged_again(work, traced, planted):
    folder, _ = traced
    make_merged_file_current(work, folder)
    with h5py.File(folder / "merged.h5", "r+") as file:
        file["mine"] = [1]
    report(work, "summary", folder)
    assert analysis_version(folder / "merged.h5") == analysis_version(planted.folder / "merged.h5")
    with h5py.File(folder / "merged.h5") as file:
        assert "mine" not in file


@pytest.mark.parametrize("with_rank_files", [False, True], ids=["lone", "with-rank-files"])
def test_a_read_only_run_opens_whole(work, traced, with_rank_files):
    folder, expected = traced
    prefix = as_owner(work)
    if with_rank_files:
        make_merged_file_current(work, folder)
    else:
        shutil.rmtree(folder / "ranks")
    before = (folder / "merged.h5").read_bytes()
    folder.chmod(0o555)
    temporary = work.folder / "temporary"
    temporary.mkdir()
    prefix = *prefix, "env", f"TMPDIR={temporary}"

    assert_reports(work, folder, expected, prefix=prefix)
    assert_events_are_read(work, folder, expected, prefix)
    assert (folder / "merged.h5").read_bytes() == before
    assert not list(temporary.iterdir())


def test_the_viewer_draws_the_messages_of_a_protected_file(work, traced):
    folder, _ = traced
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    lone.chmod(0o444)
    with serving(lone) as server:
        tracks = [track["id"] for track in server.layout()["tracks"]]
        tile = server.tile(tracks, 0, 10**9, pixels=4000)
    assert tile["messages"][4::6].count(8) > 0
    assert analysis_version(lone) is None


def test_the_viewer_draws_the_stored_waits_and_critical_path(work, patterns):
    folder, expected = patterns
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    with serving(lone) as server:
        threads = tracks_of(server.layout(), kind="thread")
        tile = server.tile([track["id"] for track in threads], 0, 2 * 10**9, pixels=4000)

    def drawn_s(layer):
        drawn = [span for track in threads for span in spans(tile, track, layer)]
        shares = [-span.details / 100 if isinstance(span.details, int) else 1 for span in drawn]
        return sum((span.end - span.begin) * share for span, share in zip(drawn, shares)) / 1e9

    assert drawn_s("waits") == approx(sum(row["wait_s"] for row in expected["waits"]), rel=0.01)
    assert drawn_s("critical") == approx(expected["efficiency"][0]["elapsed_s"], rel=0.01)


def test_the_changelogs_script_finds_what_the_released_tables_held(work, traced):
    folder, _ = traced
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    with h5py.File(lone) as file:
        released = {"waits": file["wait_longest"][:], "critical_path": file["wait_route"][:]}
    report(work, "summary", lone)
    page = (ROOT / "docs/changelog.md").read_text()
    (script,) = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)

    printed_ns, released_ns = Counter(), Counter()
    for line in work.execute(sys.executable, "-c", script, lone).stdout.splitlines():
        table, rank, begin, end = line.split()
        printed_ns[table, int(rank)] += int(end) - int(begin)
    for table, rows in released.items():
        for row in rows:
            released_ns[table, row["rank"]] += row["end_ns"] - row["begin_ns"]
    assert released_ns and printed_ns == approx(released_ns, abs=100)


def test_a_migration_without_room_leaves_the_file_alone(work, traced):
    folder, _ = traced
    shutil.rmtree(folder / "ranks")
    before = (folder / "merged.h5").read_bytes()
    limited = work.script("limited", f'trap "" XFSZ; ulimit -f {len(before) // 2048}; "$@"')
    done = work.execute(limited, HPROF_REPORT, "summary", folder, status=1)
    assert "set TMPDIR to a folder with room" in done.stderr
    assert (folder / "merged.h5").read_bytes() == before
    assert not list(folder.glob(".hprof*"))


def test_the_versions_that_this_build_writes_have_samples(planted):
    for path in rank_file(planted.folder), planted.folder / "merged.h5":
        with h5py.File(path) as file:
            assert FORMATS / f"v{file.attrs['version']}" in {path.parent for path in SAMPLES}


def test_the_datasets_that_the_release_lacked_have_rows_in_a_sample(work, planted):
    released, filled = set(), set()
    for path in SAMPLES:
        folder, _ = unpack(path, work)
        with h5py.File(folder / "merged.h5") as file:
            filled |= {name for name in file if len(file[name])}
            if path.parent.name == "v1":
                released |= set(file)
    with h5py.File(planted.folder / "merged.h5") as file:
        assert set(file) - released <= filled
