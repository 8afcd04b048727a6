"""Samples divide CPU time fairly, whatever the program's rhythm."""

import os
import re
from pathlib import Path

import pytest
from pytest import approx

from support.failures import NEW_PROCESS_IDS, UNSHARE, Recorder, await_value, open_files, started
from support.hprof import HPROF_RUN
from support.machine import require_namespaces, require_perf_event, skip_for_lack_of
from support.mpi import MPICH
from support.programs import build
from support.shell import ROOT

# The programs take 300 samples or more, so this is at least five standard deviations of a share.
SHARE_TOLERANCE = 0.15
OLD_KERNEL = "setarch", "--uname-2.6"


@pytest.fixture
def program():
    require_perf_event()
    return build("sample_timing.c")


def profile_under(work, wrapper, *arguments):
    return work.only_run(work.execute(*wrapper, HPROF_RUN, *arguments))


def totals(run):
    return {row["name"]: row["total_s"] for row in run.rows("flat")}


def assert_fair_shares(run):
    truth, found = run.printed, totals(run)
    for name, seconds in truth.items():
        assert found.get(name, 0) == approx(seconds, abs=SHARE_TOLERANCE * sum(truth.values()))


def assert_no_function_gets_too_much(run):
    truth, found = run.printed, totals(run)
    for name, seconds in truth.items():
        assert found.get(name, 0) < seconds + SHARE_TOLERANCE * sum(truth.values())


@pytest.mark.parametrize(
    "scenario",
    [
        "never_sleeps",
        "between_ticks",
        "across_ticks",
        "short_kernel_steps",
        "long_system_calls",
        "short_threads",
        "waiting_threads",
        "paced_thread",
        "blocks_the_signal",
        "forbids_later",
    ],
)
def test_functions_get_their_share(work, program, scenario):
    assert_fair_shares(work.profile_serial(program, scenario))


def test_kernel_time_that_no_tick_meets_is_not_charged_to_a_neighbour(work, program):
    run = work.profile_serial(program, "kernel_between_ticks")
    found = totals(run)
    in_kernel_s = found.get("in_kernel", 0) + found.get("<kernel>", 0)
    assert in_kernel_s == approx(run.printed["in_kernel"], abs=SHARE_TOLERANCE * 3)


def test_ranks_that_spin_on_one_core_are_sampled_outside_mpi(work):
    """A rank gets the core on a tick, and is back in MPI before the next."""
    require_perf_event()
    heat = build(ROOT / "docs/examples/heat.c", MPICH, "-O2", "-lm")
    pinned = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    run = work.only_run(work.launch(2, *pinned, HPROF_RUN, heat, mpi=MPICH))
    outside_s = run.total_s("burn_fuel") + run.total_s("conduct_heat")
    assert run.summary["samples"] > 0.6 * 200 * outside_s


def test_short_sleeps_are_not_interrupted_and_not_charged_to_what_follows(work, program):
    assert work.profile_serial(program, "short_sleeps").total_s("steady") == approx(0.3, rel=0.3)


def test_threads_that_wake_each_other_often_do_without_a_perf_event(work, program):
    reading, writing = os.pipe()
    script = work.script("told.sh", f'exec "$@" </proc/{os.getpid()}/fd/{reading}')
    with started(work, HPROF_RUN, script, program, "ping_pong") as job, Recorder(work) as recorder:

        def count_events():
            return list(open_files(Path(f"/proc/{recorder.pid}"))).count("anon_inode:[perf_event]")

        for count in 1, 0, 1:
            await_value(lambda: count_events() == count, f"{count} perf events")
            os.write(writing, b".")
        assert job.wait(60) == 0
    os.close(reading)
    os.close(writing)


def test_threads_in_a_namespace_of_their_own_get_a_perf_event(work, program):
    require_namespaces(*UNSHARE[1:], *NEW_PROCESS_IDS)
    assert_fair_shares(work.profile_serial(*UNSHARE, *NEW_PROCESS_IDS, program, "never_sleeps"))


def test_a_program_that_replaces_a_sampled_one_gets_no_signals(work, program):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 13):
        skip_for_lack_of("Linux 5.13, which removes a perf event on exec")
    assert work.execute(HPROF_RUN, program, "leaves_hprof").stdout == "0\n"


def test_a_fast_rate_on_an_old_kernel_has_no_timer_that_would_interrupt_sleeps(work, program):
    script = work.script("timers.sh", "cat /proc/self/timers")
    command = HPROF_RUN, "--sample-rate", 1000, script
    assert "ClockID" in work.execute(*command).stdout
    assert work.execute(*OLD_KERNEL, *command).stdout == ""


def test_a_fast_rate_on_an_old_kernel_shows_kernel_time_apart(work, program):
    run = profile_under(work, OLD_KERNEL, "--sample-rate", 1000, program, "long_system_calls")
    assert run.total_s("<kernel>") == approx(run.printed["one_system_call"], rel=0.3)
    assert run.total_s("second") == approx(run.printed["second"], rel=0.3)


@pytest.mark.parametrize("answer", ["refuse", "forbid"])
def test_the_timer_samples_where_perf_events_fail_or_kill(work, answer):
    program = build("sample_timing.c")
    run = profile_under(work, (program, answer), program, "long_system_calls")
    assert run.total_s("one_system_call") > run.total_s("second") > 0


@pytest.mark.parametrize("scenario", ["between_ticks", "across_ticks"])
@pytest.mark.alone
def test_the_timer_does_not_divide_time_that_is_in_lock_step(work, scenario):
    program = build("sample_timing.c")
    run = profile_under(work, (program, "refuse"), program, scenario)
    found = totals(run)
    for name, seconds in run.printed.items():
        assert found.get(name, 0) < seconds + SHARE_TOLERANCE * 2
    if scenario == "between_ticks":
        assert found["steady"] < 0.3 + SHARE_TOLERANCE * 2


@pytest.mark.parametrize("scenario", ["never_sleeps", "work_then_spin", "follows_a_paced_thread"])
@pytest.mark.alone
def test_the_timer_does_not_divide_a_paced_loop(work, scenario):
    program = build("sample_timing.c")
    run = profile_under(work, (program, "refuse"), program, scenario)
    assert_no_function_gets_too_much(run)
    assert "in step with the kernel's tick" in run.said
    if scenario == "work_then_spin":
        assert run.total_s("steady") > 0.2, "samples count again after the loop"


@pytest.mark.parametrize("scenario", ["times_itself", "follows_a_drifting_thread"])
@pytest.mark.alone
def test_the_timer_divides_a_loop_that_is_not_in_step(work, scenario):
    program = build("sample_timing.c")
    run = profile_under(work, (program, "refuse"), program, scenario)
    assert_fair_shares(run)
    assert "in step with" not in run.said


@pytest.mark.alone
def test_the_timer_does_not_favour_the_code_after_a_sleep(work):
    program = build("sample_timing.c")
    run = profile_under(work, (program, "refuse"), program, "sleeps_out_of_step")
    assert_no_function_gets_too_much(run)


@pytest.mark.alone
def test_kernel_time_in_lock_step_is_not_charged_to_one_function(work, program):
    assert_no_function_gets_too_much(work.profile_serial(program, "kernel_never_sleeps"))
