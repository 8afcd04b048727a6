"""hprof takes little of the program's memory, stacks and timers, and less when they are short."""

import os
import re

import pytest
from pytest import approx

from support.failures import with_private_mounts
from support.hprof import HPROF_RUN
from support.machine import skip_for_lack_of
from support.mpi import MPICH
from support.programs import build
from support.shell import after_shell, lines_with

KIB = 1024
HARDENED = "-Wl,-z,now", "-D_FORTIFY_SOURCE=2"


def use_of(launch):
    """What footprint.c printed before and after it started its threads."""
    names = "address_kib", "mappings", "resident_kib", "arenas"
    return [dict(zip(names, map(int, line.split()))) for line in launch.stdout.splitlines()]


def added_by_threads(work, *command):
    """How much more the program's threads took under hprof than alone, and the run."""
    run = work.profile_serial(*command)
    before, after = use_of(run.launch)
    plain_before, plain_after = use_of(work.execute(*command))
    return {n: after[n] - before[n] - (plain_after[n] - plain_before[n]) for n in after}, run


@pytest.mark.parametrize("threads, flags", [(1, ()), (6, ()), (41, ()), (41, ("-pg",))])
def test_thread_costs_half_a_megabyte_two_mappings_and_no_arena(work, threads, flags):
    added, run = added_by_threads(work, build("footprint.c", None, *flags), "threads", threads)
    assert added["address_kib"] <= 512 * threads
    assert added["mappings"] <= 2 * threads
    assert added["arenas"] == 0
    assert run.total_s("work_and_stay") == approx(0.011 * threads, rel=0.5, abs=0.02)


def test_thousands_of_threads_cost_few_mappings_and_are_all_recorded(work):
    added, run = added_by_threads(work, build("footprint.c"), "brief_threads", 3000)
    assert added["address_kib"] <= 512 * 3000 and added["mappings"] < 100
    assert run.row("osrt", name="pthread_barrier_wait")["calls"] == 3001
    assert run.summary["events_lost"] == 0


def test_mlockall_does_not_lock_what_hprof_maps_for_threads(work):
    command = build("footprint.c"), "locked", 32
    plain = work.execute(*command, status=None)
    if plain.returncode == 77:
        skip_for_lack_of("a 'ulimit -l' that is high enough for mlockall")
    profiled = work.execute(HPROF_RUN, *command)
    added_kib = use_of(profiled)[1]["resident_kib"] - use_of(plain)[1]["resident_kib"]
    assert added_kib < 2 * KIB + 32 * 64


def test_mlockall_succeeds_under_a_limit_that_only_hprofs_memory_would_exceed(work):
    # Without the capability, the limit holds for root too.
    drop = "setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock" if os.geteuid() == 0 else ""
    script = work.script("limited.sh", f'ulimit -l 8192 || exit 77\nexec {drop} "$@"')
    command = build("footprint.c"), "locks_later", 40
    plain = work.execute(script, *command, status=None)
    if plain.returncode == 77:
        skip_for_lack_of("a 'ulimit -l' of 8 MiB")
    locked_kib = int(work.execute(script, HPROF_RUN, *command).stdout)
    assert int(plain.stdout) <= locked_kib < int(plain.stdout) + KIB


@pytest.mark.parametrize("limit_mib, threads, all_fit", [(1024, 64, True), (256, 400, False)])
def test_program_gets_its_memory_under_a_limit(work, limit_mib, threads, all_fit):
    command = HPROF_RUN, build("footprint.c"), "nearly_all_memory", threads
    launch = work.execute(*after_shell(f"ulimit -v {limit_mib * KIB}"), *command)
    assert launch.stdout == "ok\n"
    run = work.only_run(launch)
    recorded = run.row("osrt", name="pthread_barrier_wait")["calls"] - 1
    assert (recorded == threads) is all_fit and recorded >= 10
    for text in launch.stderr, run.merge.stderr:
        assert len(lines_with("some threads were not recorded", text)) == (0 if all_fit else 1)


def test_program_gets_its_timer_under_a_limit_on_signals(work):
    # The limit counts the signals and timers of all the user's processes in a namespace.
    script = 'ulimit -i 64\nexec hprof-run "$@"'
    command = build("footprint.c"), "own_timer", 100
    launch = with_private_mounts(work, script, *command, namespaces=["--map-root-user"])
    assert launch.stdout == "ok\n"
    assert len(lines_with("some threads had no timer", launch.stderr)) == 1


def test_nothing_is_allocated_through_the_programs_malloc(work, mpi):
    run = work.profile(2, build("own_allocator.c", mpi), mpi=mpi)
    assert run.launch.stdout.replace("\n", "") == 2 * "ok"
    run.assert_whole(2, messages=40_000)


def test_calls_that_hprof_has_no_memory_for_run_and_count_as_lost(work):
    run = work.profile_serial(build("own_allocator.c", MPICH), "near-limit")
    assert run.launch.stdout == "ok\n"
    assert run.summary["events_lost"] >= 20_000 and run.summary["messages_reversed"] == 0
    assert "ulimit -v" in run.launch.stderr and "events were lost" in run.merge.stderr


@pytest.mark.parametrize("rate", [200, 5000], ids=["default", "fast"])
@pytest.mark.parametrize(
    "scenario, size, status",
    [
        ("own_alternate", 2048, 0),
        ("own_alternate", 5000, 0),
        ("own_alternate", 65536, 0),
        ("handler_on_alternate", 24576, 0),
        ("catches_overflow", 12000, 11),
        ("catches_overflow", 65536, 11),
        ("nested_handlers", 0, 0),
        ("jumps_out", 0, 0),
        ("jump_from_alternate", 65536, 0),
        ("small_stack_after_jump", 0, 0),
        ("reuses_alternate", 65536, 0),
        ("suspends", 0, 0),
        ("preempts_coroutines", 0, 0),
        ("early_handler", 0, 0),
    ],
)
def test_signal_stacks_are_as_without_hprof(work, scenario, size, status, rate):
    command = build("signal_stacks.c", None, *HARDENED), scenario, size
    plain = work.execute(*command, status=status)
    run = work.profile_serial("--sample-rate", rate, *command, status=status)
    assert run.launch.stdout == plain.stdout
    assert run.total_s("work") > 0.07
    assert not [path for path in run.column("tree", "path") if re.match("<truncated>.*work", path)]


def test_hprof_uses_little_of_a_threads_stack(work):
    command = build("signal_stacks.c", None, *HARDENED), "stack_use"
    run = work.profile_serial(*command)
    # That includes hprof's thread-local variables, which glibc puts on the stack.
    assert int(run.launch.stdout) - int(work.execute(*command).stdout) < 2.5 * KIB
    assert run.row("osrt", name="write")["calls"] == 2000
