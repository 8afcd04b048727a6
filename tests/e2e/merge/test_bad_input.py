"""The merge names and skips what it cannot use, and never leaves half a result."""

import os
import random
import shutil
import signal

import h5py
import pytest

from support import ring
from support.failures import flood, started
from support.hprof import (
    BUILD,
    HPROF_MERGE,
    HPROF_REPORT,
    HPROF_RUN,
    SANITIZED,
    Run,
    Workspace,
    rank_file,
)
from support.mpi import OPENMPI
from support.programs import build
from support.shell import lines_with, only_line


@pytest.fixture(scope="module")
def rings(tmp_path_factory):
    """Two unmerged launches of ring.c on four ranks."""
    work = Workspace(tmp_path_factory.mktemp("rings"))
    for name in "first", "second":
        work.launch(4, HPROF_RUN, "-o", name, build("ring.c", OPENMPI))
    return work.run_folders()


@pytest.fixture
def folder(work, rings):
    return shutil.copytree(rings[0], work.folder / "run", symlinks=True)


def set_version(path, version):
    with h5py.File(path, "r+") as file:
        file.attrs.modify("version", version)


def write_foreign(path):
    with h5py.File(path, "w") as file:
        file["events"] = [1, 2, 3]


def replace_with(make):
    return lambda path: (path.unlink(), make(path))


UNUSABLE = {
    "empty": (lambda path: path.write_bytes(b""), "empty"),
    "cut": (lambda path: os.truncate(path, 1000), "damaged"),
    "text": (lambda path: path.write_text(9999 * "text\n"), "not an HDF5 file"),
    "zeros": (lambda path: path.write_bytes(bytes(path.stat().st_size)), "damaged"),
    "foreign": (write_foreign, "not an hprof rank file"),
    "newer": (lambda path: set_version(path, 99), "version 99"),
    "folder": (replace_with(os.mkdir), "not a regular file"),
    "device": (replace_with(lambda path: path.symlink_to("/dev/zero")), "not a regular file"),
    "dangling": (replace_with(lambda path: path.symlink_to("nowhere")), "cannot be read"),
}


def assert_all_but_rank_2(run):
    assert run.column("ranks", "rank") == [0, 1, 3]
    assert run.summary["complete"] is False and run.summary["world_size"] == 4
    assert all(run.calls(rank) == ring.calls(rank) for rank in (0, 1, 3))
    assert run.summary["messages_matched"] == 4 * ring.STEPS
    assert lines_with("Rank 2: missing", run.merge.stderr)


def test_missing_file_is_named_and_the_other_ranks_are_exact(folder):
    rank_file(folder, 2).unlink()
    assert_all_but_rank_2(Run(folder))


@pytest.mark.parametrize("kind", UNUSABLE)
def test_unusable_file_is_named_and_skipped(folder, kind):
    damage, reason = UNUSABLE[kind]
    damage(rank_file(folder, 2))
    run = Run(folder)
    (line,) = lines_with("rank-000002.h5", run.merge.stderr)
    assert reason in line
    assert_all_but_rank_2(run)


def test_file_of_another_launch_is_named_and_skipped(folder, rings):
    shutil.copy(rank_file(rings[1], 2), rank_file(folder, 2))
    run = Run(folder)
    assert "another launch" in lines_with("rank-000002.h5", run.merge.stderr)[0]
    assert_all_but_rank_2(run)


def test_second_copy_of_a_rank_is_not_counted_twice(folder):
    shutil.copy(rank_file(folder, 1), rank_file(folder, 2))
    run = Run(folder)
    assert "same rank" in lines_with("rank-000002.h5", run.merge.stderr)[0]
    assert_all_but_rank_2(run)


def test_run_without_a_usable_file_fails_in_one_line(work, folder):
    for rank in range(4):
        os.truncate(rank_file(folder, rank), 100)
    line = only_line(work.execute(HPROF_MERGE, folder, status=1).stderr)
    assert "no usable rank file" in line and "rank-000000.h5" in line
    assert not (folder / "merged.h5").exists()


@pytest.mark.parametrize(
    "table, column",
    [("paths", "parent"), ("threads", "process"), ("objects", "member_rows"), ("members", "count")]
    + [("blocks", name) for name in ("thread", "event_count", "signature_chunk", "end")],
)
def test_index_or_count_out_of_range_marks_the_rank_damaged(folder, table, column):
    with h5py.File(rank_file(folder, 2), "r+") as file:
        rows = file[table][:]
        rows[column] = 2**31 - 1
        file[table][:] = rows
    run = Run(folder)
    assert run.column("ranks", "complete") == [True, True, False, True]
    assert lines_with("damaged", "\n".join(lines_with("Rank 2", run.merge.stderr)))
    assert all(run.calls(rank) == ring.calls(rank) for rank in (0, 1, 3))


def checked_report(work, *arguments, **expectations):
    """Under the sanitizers, if they are built. HDF5 itself leaks what fails its checksums."""
    (work.folder / "leaks").write_text("leak:libhdf5\n")
    env = {"LSAN_OPTIONS": f"suppressions={work.folder}/leaks:print_suppressions=0"}
    return work.execute(
        f"{SANITIZED or BUILD}/bin/hprof-report", *arguments, env=env, **expectations
    )


def damage_at_random(whole, seed):
    chance = random.Random(seed)
    at = chance.randrange(len(whole))
    if seed % 3 == 0:
        return whole[:at]
    damaged = bytearray(whole)
    damaged[at : at + 512] = chance.randbytes(512) if seed % 3 == 1 else bytes(512)
    return damaged


def test_random_damage_to_one_file_leaves_the_other_ranks_exact(work, folder):
    path = rank_file(folder, 2)
    whole = path.read_bytes()
    arguments = "mpi", folder, "--format=csv", "--ranks=0,1,3"
    sound = checked_report(work, *arguments).stdout
    counts = [line.split(",")[:2] for line in sound.splitlines()]
    warned = 0
    for seed in range(30):
        path.write_bytes(damage_at_random(whole, seed))
        os.utime(path, (seed, seed))  # an old file has no recorder to wait for
        report = checked_report(work, *arguments)
        assert sorted(line.split(",")[:2] for line in report.stdout.splitlines()) == sorted(counts)
        warned += bool(report.stderr)
    assert warned >= 10, "every cut, at least, must be noticed"


def test_randomly_damaged_merged_file_is_reported_or_refused(work, folder):
    work.execute(HPROF_MERGE, folder)
    whole, lone, refused = (folder / "merged.h5").read_bytes(), work.folder / "lone.h5", 0
    for seed in range(30):
        lone.write_bytes(damage_at_random(whole, seed))
        report = checked_report(work, "summary", lone, status=None)
        assert report.returncode in (0, 1), (seed, report.stderr)
        if report.returncode:
            refused += 1
            assert "lone.h5" in only_line(report.stderr)
    assert refused >= 10, "every cut, at least, must be noticed"


def test_damaged_merged_file_is_made_again_from_the_rank_files(work, folder):
    before = work.execute(HPROF_REPORT, "flat", folder).stdout
    os.truncate(folder / "merged.h5", 3000)
    assert work.execute(HPROF_REPORT, "flat", folder).stdout == before


def test_newer_merged_file_is_refused_by_name_and_kept(work, folder):
    work.execute(HPROF_MERGE, folder)
    set_version(folder / "merged.h5", 99)
    newer = (folder / "merged.h5").read_bytes()
    line = only_line(work.execute(HPROF_REPORT, "flat", folder, status=1).stderr)
    assert "merged.h5" in line and "99" in line
    assert (folder / "merged.h5").read_bytes() == newer


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_merge_leaves_the_earlier_result_and_no_half(work, number):
    run = work.profile_serial(*flood(messages=500_000))

    def contents():
        return {path: path.read_bytes() for path in run.folder.rglob("*.h5")}

    before, listing = contents(), set(os.listdir(run.folder))
    with started(work, "env", "--default-signal", HPROF_MERGE, run.folder) as merge:
        while set(os.listdir(run.folder)) == listing:
            assert merge.poll() is None, "the merge ended before it could be interrupted"
        merge.send_signal(number)
        assert merge.wait(60) == -number
    assert contents() == before
    if number == signal.SIGKILL:
        work.execute(HPROF_MERGE, run.folder)  # which clears up after the one that could not
    assert set(os.listdir(run.folder)) == listing
