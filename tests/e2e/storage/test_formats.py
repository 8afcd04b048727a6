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
PROGRAMS = set(
    "flood endings openmp gpu_metrics waits regions gpu helped_steps deadlock steps".split()
)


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
    prefix = "setpriv", "--bounding-set", "-dac_override,-dac_read_search"
    (work.folder / "closed").mkdir(0o555)
    if work.execute(*prefix, "touch", "closed/probe", status=None).returncode == 0:
        pytest.skip("root cannot give up its right to write anywhere")
    return prefix


def report(work, view, *arguments, prefix=()):
    done = work.execute(*prefix, HPROF_REPORT, *view.split(), *arguments, "--format=json")
    return json.loads(done.stdout)


def is_new_wait(row):
    """The builds that made the samples took these for transfer."""
    return row["pattern"] == "late receiver" and row["name"] == "MPI_Reduce"


def assert_reports(work, run, expected, *options, prefix=()):
    for view, rows in expected.items():
        table = report(work, view, run, *options, prefix=prefix)
        assert not [note for note in table["notes"] if "damaged" in note or "Skipped" in note]
        if view.startswith("waits"):
            table["rows"] = [row for row in table["rows"] if not is_new_wait(row)]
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


def overwrite(path, offset, replacement=b"\xff" * 64):
    """Keeps the file's size and time."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_outdated_file_keeps_what_its_rank_files_have_lost(work, traced, planted):
    folder, expected = traced
    make_merged_file_current(work, folder)
    shutil.rmtree(folder / "modules")
    overwrite(rank_file(folder), 0)
    assert_reports(work, folder, expected)
    assert analysis_version(folder / "merged.h5") == analysis_version(planted.folder / "merged.h5")


def test_a_migration_keeps_the_sums_of_damaged_events(work, traced, planted):
    folder, expected = traced
    lone = shutil.move(folder / "merged.h5", work.folder / "lone.h5")
    with h5py.File(lone) as file:
        chunk = file["events"].id.get_chunk_info(0)
        stored = {name: file[name][:].tobytes() for name in ("wait_states", "pairs", "lanes")}
    overwrite(lone, chunk.byte_offset + chunk.size // 2, b"\xff\x00" * 4)

    summary = report(work, "summary", lone)
    assert summary["rows"][0]["messages_matched"] == expected["summary"][0]["messages_matched"]
    assert [note for note in summary["notes"] if "merged file are damaged" in note]
    assert analysis_version(lone) == analysis_version(planted.folder / "merged.h5")
    with h5py.File(lone) as file:
        assert stored == {name: file[name][:].tobytes() for name in stored}


def test_remade_files_keep_their_permissions(work, traced):
    folder, _ = traced
    work.execute(HPROF_MERGE, folder)
    for name in "merged.h5", "report.html":
        (folder / name).chmod(0o600)
    if os.geteuid() == 0:
        os.chown(folder / "report.html", 65534, 65534)
    work.execute(HPROF_MERGE, folder)
    assert {(folder / name).stat().st_mode & 0o777 for name in ("merged.h5", "report.html")} == {
        0o600
    }


def test_a_merge_that_could_not_read_a_rank_serves_only_those_who_cannot(work, traced):
    folder, _ = traced
    closed, merged = rank_file(folder), folder / "merged.h5"
    stranger = as_owner(work)
    merged.unlink()
    closed.chmod(0)
    assert len(report(work, "ranks", folder, prefix=stranger)["rows"]) == 1
    partial = merged.stat().st_mtime_ns
    report(work, "ranks", folder, prefix=stranger)
    assert merged.stat().st_mtime_ns == partial

    closed.chmod(0o600)
    assert len(report(work, "ranks", folder)["rows"]) == 2
    closed.chmod(0)
    assert len(report(work, "ranks", folder, prefix=stranger)["rows"]) == 2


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


def test_without_room_for_a_migration_the_stored_sums_are_shown(work, traced):
    folder, expected = traced
    shutil.rmtree(folder / "ranks")
    (folder / "report.html").write_text("<title>hprof</title>")
    before = (folder / "merged.h5").read_bytes()
    limited = work.script("limited", f'ulimit -f {len(before) // 2048}; "$@"')

    whole_run = {view: rows for view, rows in expected.items() if " " not in view}
    assert_reports(work, folder, whole_run, prefix=(limited,))
    assert "set TMPDIR to a folder with room" in work.execute(limited, HPROF_MERGE, folder).stderr
    refused = work.execute(limited, HPROF_REPORT, "mpi", folder, "--to=1h", status=1)
    assert "must be migrated" in refused.stderr
    assert (folder / "merged.h5").read_bytes() == before
    assert (folder / "report.html").exists() and not list(folder.glob(".hprof*"))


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
