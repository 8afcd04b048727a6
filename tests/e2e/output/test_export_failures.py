"""hprof-export with bad input, a bad place to write, unfinished runs and many ranks."""

import json
import os
import shutil
import signal
import time
from collections import Counter
from types import SimpleNamespace

import h5py
import pytest

from support import generated
from support.exports import (
    HPROF_EXPORT,
    TIMELINES,
    export,
    query,
    read_folded,
    require_format,
    trace_of,
)
from support.hprof import HPROF_MERGE, HPROF_RUN, unpack_sample_run
from support.machine import skip_for_lack_of
from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, after_shell, execute, finish, only_line, start, peak_megabytes

FORMATS = *TIMELINES, "folded"
formats = pytest.mark.parametrize("form", FORMATS)


def generate(folder, *options):
    truth = generated.generate(folder, *options)
    execute([HPROF_MERGE, folder])
    return truth


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "run"
    generate(folder, "-n", 8, "--calls", 20000)
    return folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "run"
    return folder, generate(folder, "-n", 8, "--calls", 1000000)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ([], 2, "name a format"),
        (["-o", "out.txt"], 2, "name a format"),
        (["-f", "crome"], 2, "chrome"),
        (["-f", "sqlite"], 2, "-o run.sqlite"),
        (["again", "-o", "out.json"], 2, "one word too many"),
        (["-o", "out.json", "--from", 2, "--to", 1], 2, "--to must be later"),
        (["-o", "out.json", "--by-rank"], 2, "for --format folded"),
        (["-o", "out.json", "--vite"], 2, "for --format otf2"),
        (["-o", "out.json", "--ranks", 99], 1, "choose among 0-7"),
        (["-o", "out.json", "--from", 9999], 1, "nothing ran in that span"),
        (["-o", "out.folded", "--gpu-time"], 1, "no GPU work"),
        (["-o", "absent/out.json"], 1, "No such file or directory"),
        (["-f", "chrome", "-o", "."], 1, "is a folder"),
        (["-f", "chrome", "-o", "/dev/full"], 1, "No space left"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(work, small, arguments, status, words):
    done = work.execute(HPROF_EXPORT, small, *arguments, status=status)
    assert words in only_line(done.stderr) and not done.stdout
    assert names_in(work.folder) == []


def test_the_defaults_are_standard_output_and_the_newest_run(work, small):
    shutil.copytree(small, work.folder / "run", symlinks=True)
    work.execute(HPROF_EXPORT, "-o", "out.folded")
    stacks = (work.folder / "out.folded").read_text()
    assert "refine_mesh" in stacks
    assert work.execute(HPROF_EXPORT, "--format=folded", "run/merged.h5").stdout == stacks
    done = work.execute(HPROF_EXPORT, "-f", "chrome", "--force", "-o", "run/merged.h5", status=1)
    assert "part of a run" in done.stderr


@formats
def test_what_exists_is_replaced_only_by_force(work, small, form):
    require_format(form)
    out = work.folder / "out"
    out.mkdir() if form == "otf2" else out.touch()
    command = HPROF_EXPORT, small, "-f", form, "-o", "out"

    def size():
        return sum(path.stat().st_size for path in [out, *out.rglob("*")])

    work.execute(*command)
    whole = size()
    assert "--force" in only_line(work.execute(*command, "--ranks", 1, status=1).stderr)
    assert size() == whole
    work.execute(*command, "--ranks", 1, "--force")
    assert 0 < size() < whole and names_in(work.folder) == ["out"]
    if form == "otf2":
        (out / "thesis.tex").touch()
        assert "holds other files" in work.execute(*command, "--force", status=1).stderr
        assert (out / "thesis.tex").exists()


@formats
def test_an_unwritable_place_is_named(work, small, form):
    require_format(form)
    work.folder.chmod(0o555)
    as_owner = ("setpriv", "--bounding-set", "-dac_override") if os.geteuid() == 0 else ()
    if as_owner and work.execute(*as_owner, "touch", "probe", status=None).returncode == 0:
        skip_for_lack_of("a way for root to give up its right to write anywhere")
    done = work.execute(*as_owner, HPROF_EXPORT, small, "-f", form, "-o", "out", status=1)
    assert "cannot write out: Permission denied" in only_line(done.stderr)


@pytest.mark.parametrize(
    "form, kilobytes",
    [("chrome", 100), ("otf2", 1), ("otf2", 4500), ("sqlite", 8), ("sqlite", 5000), ("folded", 0)],
)
def test_a_full_disk_leaves_what_was_there(work, large, form, kilobytes):
    """A limit on the size of files has the effect of a full disk."""
    require_format(form)
    old = work.folder / ("out/traces.otf2" if form == "otf2" else "out")
    old.parent.mkdir(exist_ok=True)
    old.write_text("earlier")
    command = HPROF_EXPORT, large[0], "-f", form, "-o", "out", "--force"
    done = work.execute(*after_shell(f"ulimit -f {kilobytes}"), *command, status=1)
    assert "cannot write out: File too large; make room" in only_line(done.stderr)
    assert names_in(work.folder) == ["out"] and old.read_text() == "earlier"


@pytest.mark.parametrize("form", TIMELINES)
def test_an_interruption_leaves_nothing(work, large, form):
    require_format(form)
    process = start([HPROF_EXPORT, large[0], "-f", form, "-o", "out"], work.folder)
    draft = "*/draft/traces/0.evt" if form == "otf2" else "*/draft"
    while process.poll() is None and not list(work.folder.glob(draft)):
        time.sleep(0.001)
    process.send_signal(signal.SIGTERM)
    finish(process, status=-signal.SIGTERM)
    assert names_in(work.folder) == []


@pytest.mark.parametrize("form", TIMELINES)
def test_memory_does_not_follow_the_length_of_the_run(tmp_path, small, large, form):
    require_format(form)
    out = "/dev/null" if form == "chrome" else tmp_path / "out"
    short, long = (
        peak_megabytes(HPROF_EXPORT, run, "-f", form, "-o", out, "--force")
        for run in (small, large[0])
    )
    assert long < short + 32
    if form == "sqlite":
        assert query(out, "SELECT count(*) FROM MPI_MESSAGES") == [(large[1]["messages"],)]
        out.unlink()


def test_many_ranks_need_few_descriptors(tmp_path):
    truth = generate(tmp_path / "run", "-n", 600, "--calls", 20000)
    for form in FORMATS:
        require_format(form)
        command = HPROF_EXPORT, tmp_path / "run", "-f", form, "--by-rank" * (form == "folded")
        execute([*after_shell("ulimit -n 32"), *filter(None, command), "-o", tmp_path / form])
    sql = "SELECT count(DISTINCT rank), sum(calls) FROM MPI_CALLS"
    assert query(tmp_path / "sqlite", sql) == [(600, truth["mpi_calls"])]
    assert len(list(tmp_path.glob("otf2/traces/*.evt"))) == 600
    assert len({stack.split(";")[0] for stack in read_folded(tmp_path / "folded")}) == 600
    assert (tmp_path / "chrome").read_text().count('"ph":"f"') == truth["messages"]


def test_a_call_that_never_returned_is_marked_unfinished(work):
    launch = work.launch(3, HPROF_RUN, build("exported.c", OPENMPI), "abort", status=None)
    run = work.only_run(launch)
    expected = {row["name"]: row["calls"] for row in run.rows("mpi")}
    for form in TIMELINES:
        assert "The run is incomplete" in export(run, form)[1]
        totals = trace_of(run, form).totals("mpi")
        assert {name: sums[0] for name, sums in totals.items()} == expected
    sql = "SELECT rank, remoteRank, tag FROM MPI_P2P_EVENTS JOIN MPI_RANKS USING (globalTid)"
    assert (1, 0, 77) in query(export(run, "sqlite")[0], f"{sql} WHERE unfinished")


def test_ranks_that_pause_at_different_steps_keep_their_common_messages(work):
    run = work.profile(4, build("exported.c", OPENMPI), "pause")
    for form in TIMELINES:
        trace = trace_of(run, form)
        assert trace.totals("mpi")["MPI_Bcast"][0] == 4 * 35
        # Rank r misses steps 10 + r to 14 + r, and a late message's size tells its step.
        steps = {size // 4 - 1 for source, to, size in trace.messages if (source, to) == (3, 2)}
        assert steps == set(range(39)) - set(range(11, 18))
        if form == "otf2":
            casts = Counter(rank for _, rank, name, *_ in trace.collectives if name == "BCAST")
            assert casts == dict.fromkeys(range(4), 33)


def test_damaged_events_are_left_out_with_a_warning(tmp_path, small):
    folder = tmp_path / "run"
    folder.mkdir()
    shutil.copy(small / "merged.h5", folder)
    with h5py.File(folder / "merged.h5", "r+") as file:
        file["events"].id.write_direct_chunk((0,), b"not deflated")
    run = SimpleNamespace(folder=folder / "merged.h5")
    for form in TIMELINES:
        assert "Rank 0: some events in the merged file are damaged" in export(run, form)[1]
        assert {each.rank for each in trace_of(run, form, "--ranks", "0-1").of("mpi")} >= {1}


@pytest.mark.parametrize("name", ["traced", "crashed"])
def test_released_runs_export(tmp_path, name):
    run = SimpleNamespace(folder=unpack_sample_run(name, tmp_path) / "merged.h5")
    views = json.loads((ROOT / f"tests/formats/v1/{name}.json").read_text())
    expected = {row["name"]: row["calls"] for row in views["mpi"]}
    sql = "SELECT value, sum(calls) FROM PROFILE JOIN StringIds ON id = nameId WHERE kind = 'mpi'"
    assert dict(query(export(run, "sqlite")[0], f"{sql} GROUP BY 1")) == expected
    matched = sum(row["matched"] for row in views["messages"])
    assert [len(trace_of(run, form).messages) for form in TIMELINES] == [matched] * 3
