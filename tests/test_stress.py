"""Faults that show once in many runs. scripts/stress.sh sets STRESS_RUNS to make many."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mishaps import Recorder, assert_last_seconds_at_most_are_lost, await_value, started
from support.hprof import HPROF_RUN, Workspace
from support.mpi import MPICH
from support.programs import LIBRARY, build

SEEDS = range(int(os.environ.get("STRESS_RUNS", 10)))
ACTS = """throws loads backtraces allocates forks small_stack no_tables wrong_tables contexts jumps
    recurses""".split()
KILLS_AT_ONCE = 10


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The command for a seed."""
    flags = "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-c"
    program = build("hostile.cpp", None, build("no_tables.c", None, *flags, name="no_tables.o"))
    builds = [
        build("plugin.c", None, *LIBRARY, f"-DFRAME={size}", f"-DPADDING={10 * size}")
        for size in (8, 800, 2000)
    ]
    folder = tmp_path_factory.mktemp("plugins")
    plugins = [shutil.copy(builds[n % 3], folder / f"plugin{n}.so") for n in range(24)]
    return lambda seed: [program, seed, *plugins]


@pytest.mark.parametrize("seed", SEEDS)
def test_hostile_program_ends_with_its_own_output(work, hostile, seed):
    run = work.profile_serial("--sample-rate", "2kHz", *hostile(seed), timeout=60)
    assert run.launch.stdout == "".join(f"{act} 12\n" for act in ACTS)
    run.assert_whole(1, messages=0)
    assert run.summary["samples"] > 0


def test_cut_stacks_are_labelled_and_the_others_reach_their_root(work, hostile):
    run = work.profile_serial("--sample-rate", "10kHz", *hostile(0))
    if run.summary["sample_rate"] != 10_000:
        pytest.skip("perf events are not allowed here, and the timer samples each act too rarely")

    # Wrong tables lead to stray frames, which may be of any function.
    honest = [row for row in run.rows("tree") if "lie_about_frame" not in row["path"]]

    def share_cut(function):
        rows = [row for row in honest if function in row["path"]]
        cut = [row for row in rows if row["path"].startswith("<truncated>;")]
        return sum(row["self_s"] for row in cut) / sum(row["self_s"] for row in rows)

    assert share_cut("without_tables") == 1
    assert share_cut("::recurse;") > 0.5, "3,000 frames are more than a stack keeps"
    for function in "::throw_from", "::jump_out_of_handler", "::allocates", "in_plugin":
        assert share_cut(function) < 0.05, function


def kill_at_random(work, program, seed):
    """Kill the program and its recorder together, and return when."""
    chance = random.Random(seed)
    with started(work, HPROF_RUN, program) as process, Recorder(work) as recorder:
        await_value((work.folder / "ticks-0").exists, "MPI_Init")
        time.sleep(chance.uniform(0, 4.5))
        if seed % 2:
            # A warning makes the recorder flush again and again, so the kill often cuts a write.
            recorder.send(signal.SIGTERM)
            time.sleep(chance.expovariate(1000))
        killed = time.time()
        recorder.send(signal.SIGKILL)
        process.kill()
        recorder.await_end()
    return killed


@pytest.fixture(scope="module")
def kills(tmp_path_factory):
    program = build("ticker.c", MPICH)
    spaces = [Workspace(tmp_path_factory.mktemp("killed")) for _ in SEEDS]
    with ThreadPoolExecutor(KILLS_AT_ONCE) as pool:
        return [(spaces[n], pool.submit(kill_at_random, spaces[n], program, n)) for n in SEEDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_killed_with_its_recorder_a_run_loses_two_seconds_at_most(kills, seed):
    work, killed = kills[seed]
    run = work.only_run()
    assert_last_seconds_at_most_are_lost(run, work, 0, killed.result())
    assert run.summary["complete"] is False
    assert run.row("ranks")["ended"] == "running or recorder killed"
