"""Faults that show once in many runs. scripts/stress.sh sets STRESS_RUNS to make many.

A case is "plain", or has "everything": counters, call counts and OpenMP. Both have OS calls.
"""

import itertools
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.failures import (
    BURST,
    Recorder,
    assert_last_seconds_at_most_are_lost,
    await_value,
    started,
)
from support.hprof import HPROF_RUN, Workspace, warnings_of
from support.machine import newer_papi, require_perf_event
from support.mpi import MPICH
from support.programs import LIBRARY, build
from support.shell import after_shell

SEEDS = range(int(os.getenv("STRESS_RUNS", 4)))
CASES = list(itertools.product(["plain", "everything"], SEEDS))
ACTIONS = """throws loads backtraces allocates forks small_stack no_tables wrong_tables contexts
    jumps large_handlers own_signal_stack recurses blocks cancels shares_work""".split()
TIMES = 12  # that each action is done
OUTPUT = "".join(f"{action} {TIMES}\n" for action in ACTIONS)
COUNTING = "-pg", "-finstrument-functions"
KILLS_AT_ONCE = 10


def counters():
    """Page faults through PAPI and directly. Debian's PAPI may not know the processor."""
    choice = ["--papi", newer_papi()] if newer_papi() else []
    return [*choice, "--counters", "perf::FAULTS,os,ipc"]


def counted(run, counter):
    return run.row("counter-ranks", counter=counter)["total"]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The command for a seed, of a program that is built with these flags."""
    flags = "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-c"
    no_tables = build("no_tables.c", None, *flags, name="no_tables.o")
    folder = tmp_path_factory.mktemp("plugins")

    def plugin(number, counts):
        size = (8, 800, 2000)[number % 3]
        shape = f"-DFRAME={size}", f"-DPADDING={10 * size}", *COUNTING[number % 3 :][:counts]
        copy = folder / f"plugin{number}-{counts}.so"
        return (
            copy if copy.exists() else shutil.copy(build("plugin.c", None, *LIBRARY, *shape), copy)
        )

    def command(seed, *flags):
        plugins = [plugin(number, int(bool(flags))) for number in range(24)]
        return [build("hostile.cpp", None, *flags, no_tables), seed, *plugins]

    return command


@pytest.mark.parametrize("kind, seed", CASES)
def test_hostile_program_ends_with_its_own_output(work, hostile, kind, seed):
    rate = "250" if seed % 4 == 3 else "2kHz"
    flags, options = ([], []) if kind == "plain" else ([COUNTING[seed % 2], "-fopenmp"], counters())
    run = work.profile_serial("--sample-rate", rate, *options, *hostile(seed, *flags), timeout=60)
    assert run.launch.stdout == OUTPUT
    run.assert_whole(1, messages=0)
    assert run.summary["samples"] > 0
    assert run.row("osrt", name="fscanf")["calls"] == (TIMES if kind == "plain" else 4 * TIMES)
    if kind == "everything":
        assert run.row("flat", name="main")["calls"] == 1, run.said
        assert run.row("flat", name="(anonymous namespace)::blocks")["calls"] == 4 * TIMES
        assert sum(row["calls"] or 0 for row in run.rows("openmp")) == TIMES
        assert counted(run, "perf::FAULTS") == counted(run, "page-faults") > 0


def test_cut_stacks_are_labelled_and_the_others_reach_their_root(work, hostile):
    require_perf_event()  # the timer would sample each action too rarely
    run = work.profile_serial("--sample-rate", "10kHz", *hostile(0))
    assert run.summary["sample_rate"] == 10_000

    # Wrong tables lead to stray frames, which may be of any function.
    sound = [row for row in run.rows("tree") if "lie_about_frame" not in row["path"]]

    def share_cut(function):
        rows = [row for row in sound if function in row["path"]]
        cut = [row for row in rows if row["path"].startswith("<truncated>;")]
        return sum(row["self_s"] for row in cut) / sum(row["self_s"] for row in rows)

    assert share_cut("without_tables") == 1
    assert share_cut("::recurse;") > 0.5, "3,000 frames are more than a stack keeps"
    for function in "::throw_from", "::jump_out_of_handler", "::allocates", "in_plugin":
        assert share_cut(function) < 0.05, function


@pytest.mark.parametrize("seed", SEEDS)
def test_limited_program_gets_what_it_needs(work, seed):
    chance = random.Random(seed)
    memory_mib = chance.randint(192, 1024)
    threads = chance.randint(0, memory_mib)
    limits = f"-v {memory_mib * 1024} -n {chance.randint(16, 64)} -f {chance.randint(100, 4000)}"
    prefix = after_shell(f"ulimit {limits}")
    command = HPROF_RUN, build("footprint.c"), "nearly_all_memory", threads
    launch = work.execute(*prefix, *command)
    assert launch.stdout == "ok\n"
    # Random limits may or may not leave room to record everything. Any loss must be explained.
    warnings = warnings_of(launch)
    assert all(line.startswith("hprof-run: ") and "ulimit" in line for line in warnings), warnings
    if not warnings:
        assert work.only_run().row("osrt", name="pthread_barrier_wait")["calls"] == threads + 1


def kill_at_random(work, command, seed):
    """Kill the program and its recorder together, and return when."""
    chance = random.Random(seed)
    env = {"OMP_WAIT_POLICY": "passive"}
    with started(work, HPROF_RUN, *command, env=env) as process, Recorder(work) as recorder:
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
def kills(request, tmp_path_factory):
    """{case: (its workspace, the time of its kill)}, of the cases that are selected."""
    chosen = [
        item.callspec.params for item in request.session.items if "kills" in item.fixturenames
    ]
    cases = [(params["kind"], params["seed"]) for params in chosen]
    commands = {
        "plain": [build("ticker.c", MPICH)],
        "everything": [*counters(), build("ticker.c", MPICH, "-pg", "-fopenmp")],
    }
    spaces = {case: Workspace(tmp_path_factory.mktemp("killed")) for case in cases}
    with ThreadPoolExecutor(KILLS_AT_ONCE) as pool:
        return {
            (kind, seed): (work, pool.submit(kill_at_random, work, commands[kind], seed))
            for (kind, seed), work in spaces.items()
        }


@pytest.mark.parametrize("kind, seed", CASES)
def test_killed_with_its_recorder_a_run_loses_two_seconds_at_most(kills, kind, seed):
    work, killed = kills[kind, seed]
    run = work.only_run()
    least = assert_last_seconds_at_most_are_lost(run, work, 0, killed.result()) // BURST
    assert run.summary["complete"] is False
    assert run.row("ranks")["ended"] == "running or recorder killed"

    # Each line of the log stands for one flush, and for one parallel region.
    most = len((work.folder / "ticks-0").read_text().splitlines()) + 1
    assert least <= sum(row["calls"] for row in run.rows("osrt") if row["name"] == "fflush") <= most
    if kind == "everything":
        assert least <= sum(row["calls"] or 0 for row in run.rows("openmp")) <= most
        assert not least or counted(run, "context-switches") >= least
        assert not [row for row in run.rows("flat") if row["kind"] == "code" and row["calls"]]
