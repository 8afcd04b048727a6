"""Floods and long runs leave counts exact, files small and memory bounded."""

import re
import time
from pathlib import Path

import h5py
import pytest
from pytest import approx

from support.failures import Recorder, await_value, flood, started
from support.hprof import HPROF_RUN, Run, rank_file
from support.mpi import OPENMPI
from support.programs import build
from support.shell import finish, lines_with

KB, MIB = 1000, 1 << 20


def size_of(run, rank=0):
    return rank_file(run.folder, rank).stat().st_size


def record(work, name, *arguments):
    return Run(work.folder / name, work.execute(HPROF_RUN, "-o", name, *arguments))


def test_failed_polls_fold_into_an_exact_count(work):
    run = work.profile_serial(*flood(polls=10**7))
    run.assert_whole(1, messages=1)
    assert run.calls()["MPI_Test"] == (10**7, 0, 0)
    assert size_of(run) < 200 * KB


def test_short_threads_are_all_counted(work):
    run = work.profile_serial(*flood(threads=10_000))
    run.assert_whole(1, messages=0)
    assert run.calls() == {"MPI_Type_size": (10_000, 0, 0)}
    assert run.row("ranks")["threads"] > 10_000
    assert size_of(run) < 10_000 * 500


def test_profile_mode_gives_the_counts_of_a_trace(work):
    program = build("flood.c", OPENMPI), "messages", 500, "polls", 700, "threads", 9, "computes", 2
    for mode in "trace", "profile":
        work.launch(3, HPROF_RUN, "-o", mode, "--mode", mode, *program)
    profile, trace = work.runs()
    assert profile.calls() == trace.calls()
    assert profile.calls()["MPI_Sendrecv"] == (1500, 12000, 12000)
    assert profile.matrix() == trace.matrix()
    assert profile.total_s("computes") == approx(0.6, rel=0.15)
    assert profile.summary["complete"] is True


def test_profile_mode_does_not_grow(work):
    # Both last for more than a flush, so that both slots for totals are in use.
    short = record(work, "short", "--mode=profile", *flood(messages=1000, idles=12))
    long = record(work, "long", "--mode=profile", *flood(messages=1_000_000, idles=36))
    assert long.calls()["MPI_Sendrecv"] == (10**6, 8 * 10**6, 8 * 10**6)
    # More samples find a few more call paths, and tables grow by 2 KB at a time.
    assert size_of(long) <= size_of(short) + 10 * KB


def test_at_max_size_only_totals_follow_and_counts_stay_exact(work):
    run = work.profile_serial("--max-size=300K", *flood(messages=1_000_000, queries=33))
    assert run.calls() == {
        "MPI_Sendrecv": (10**6, 8 * 10**6, 8 * 10**6),
        "MPI_Type_size": (33, 0, 0),
    }
    assert run.matrix() == {(0, 0): (10**6, 8 * 10**6)}
    assert run.summary["events_lost"] == 0 and run.summary["complete"] is True
    assert 150 * 1024 <= size_of(run) <= 300 * 1024, "a whole trace would take 2 MB"
    assert len(lines_with("--max-size", run.launch.stderr)) == 1
    assert re.search(r"totals.* from [\d.]+ m?s", run.merge.stderr + run.merge.stdout)


def test_help_states_the_default_max_size(work):
    assert "(default 1G)" in lines_with("--max-size", work.execute(HPROF_RUN, "--help").stdout)[0]


def has_blocks(path):
    with h5py.File(path, "r", swmr=True, locking=False) as file:
        return len(file["blocks"]) > 0


@pytest.mark.parametrize("step", ["idles", "computes"])
def test_quiet_rank_writes_under_4_kb_a_second(work, step):
    command = flood(**{step: 12, "waits": 1, f"{step}_": 30, "waits_": 2})
    # What follows the first flush was recorded after this, however late a busy disk writes it.
    begin = time.monotonic() + 1
    with started(work, HPROF_RUN, *command) as process, Recorder(work) as recorder:
        marks = []
        for line in "1\n", "2\n":
            assert process.stdout.readline() == line
            # The first flush adds some 17 KB once, and on a busy machine it comes late.
            await_value(lambda: has_blocks(recorder.file), "the first flush")
            marks.append((time.monotonic(), recorder.file.stat().st_size))
            print(file=process.stdin, flush=True)
        finish(process)
    (_, before), (end, after) = marks
    print(f"{(after - before) / (end - begin):.0f} bytes a second")
    assert (after - before) / (end - begin) < 4 * KB
    assert work.only_run().summary["complete"] is True


def peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize(
    "mode, steps",
    [
        pytest.param("trace", {"messages": 2_000_000, "polls": 1_000_000}, id="calls"),
        pytest.param("trace", {"paths": 200_000}, id="call-paths"),
        pytest.param("profile", {"paths": 200_000}, id="call-paths-as-totals"),
        pytest.param("trace", {"threads": 5000}, id="threads-in-turn"),
    ],
)
def test_own_memory_is_under_32_mib_with_the_recorder(work, mode, steps):
    """Shared libraries and the rings count in full, and twice where both processes map them."""
    command = flood(**steps, idles=12, waits=1)
    with started(work, *flood(**steps, waits=1)) as process:
        assert process.stdout.readline() == "1\n"
        alone = peak_memory(process.pid)
        finish(process)
    with started(work, HPROF_RUN, "--mode", mode, *command) as process, Recorder(work) as recorder:
        assert process.stdout.readline() == "1\n"
        in_program, in_recorder = peak_memory(process.pid) - alone, peak_memory(recorder.pid)
        finish(process)
    print(f"{in_program / MIB:.1f} MiB in the program, {in_recorder / MIB:.1f} in the recorder")
    assert in_program + in_recorder < 32 * MIB
    calls = sum(count for count, _, _ in work.only_run().calls().values())
    assert calls == sum(steps.values()) + 12 + 3 * ("polls" in steps)
