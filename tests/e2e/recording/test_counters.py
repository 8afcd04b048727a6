"""--counters: planted page faults and software-defined events, through PAPI and without it.

PAPI_PREFIX names a second PAPI, conda-forge's, which counts perf events on processors that
Debian's does not know. Hardware counters come from mocks/pmu.c.
"""

import functools
import re
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from support.gpu import has_nvtx, nvtx_flags, require_nvtx
from support.hprof import HPROF_REPORT, HPROF_RUN, Workspace
from support.machine import newer_papi, require_perf_event, skip_for_lack_of, skip_without_conda
from support.mpi import OPENMPI
from support.programs import LIBRARY, build
from support.shell import execute, only_line, only_line_with, unwrapped

ITEMS = "sde:::planted::items"
FAULTS = "page-faults"
PAGES = 10000  # in counters_serial.c
FEW_DESCRIPTORS = "prlimit", "--nofile=256"


def require_papi():
    if not Path("/usr/include/sde_lib.h").exists():
        pytest.skip("PAPI's headers are not installed; they come with libpapi-dev")


def second_papi():
    return newer_papi() or skip_without_conda("the PAPI of PAPI_PREFIX")


@functools.cache
def countable(*options):
    listing = execute([HPROF_RUN, "--list-counters", *options]).stdout
    return {words[0] for words in map(str.split, listing.splitlines()) if words[1:2] == ["yes"]}


def counting_papi():
    """The second PAPI, if it can count perf events on this processor."""
    require_perf_event()
    components = execute([f"{second_papi()}/bin/papi_component_avail"]).stdout
    if not re.search(r"Name: +perf_event ", components.partition("Active components")[2]):
        skip_for_lack_of(f"a processor that the PAPI in {second_papi()} knows")
    return second_papi()


def require_own_count(work, serial, event):
    """The program must be able to count the event by itself, with Debian's PAPI."""
    if work.execute(serial, "uses_papi", env={"OWN_EVENT": event}, status=None).returncode != 0:
        skip_for_lack_of(f"a processor on which Debian's PAPI counts {event}")


def mock_pmu(counters):
    require_perf_event()
    library = build("pmu.c", None, *LIBRARY, "-ldl")
    return {"LD_PRELOAD": library, "MOCK_COUNTERS": counters}


def total(run, name, counter, ranks=None):
    return run.row("counters", ranks, name=name, counter=counter)["total"]


def rank_total(run, counter, rank=0):
    return run.row("counter-ranks", rank=rank, counter=counter)["total"]


def notes(run, view="counters"):
    return "\n".join(run.view(view)["notes"])


@pytest.fixture(scope="module")
def serial():
    require_papi()
    return build("counters_serial.c", None, "-lsde", "-lpapi")


def counting_job():
    require_papi()
    nvtx = ["-DWITH_NVTX", *nvtx_flags()] if has_nvtx() else []
    return build("counters.c", OPENMPI, *nvtx, "-lsde", "-ldl")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two ranks of counters.c. Page faults are counted directly, and items by Debian's PAPI."""
    work = Workspace(tmp_path_factory.mktemp("counted"))
    # The run is short, and with fewer samples no rank is slow beyond doubt.
    options = "--sample-rate", 1000, "--counters", f"os,{ITEMS},sde:::planted::absent"
    run = work.profile(2, *options, counting_job())
    run.assert_whole(2, 0)
    return run


# ---- Where the counts go -------------------------------------------------------------------------


def test_counts_go_to_their_functions_threads_and_ranks(job):
    for rank in 0, 1:
        assert total(job, "fault", FAULTS, rank) == approx(10000 * (rank + 1), rel=0.05)
        assert total(job, "spin", FAULTS, rank) < 1000
        assert total(job, "fault_on_thread", FAULTS, rank) == approx(4000, rel=0.05)
        assert total(job, "spin", "task-clock", rank) == approx(0.3e9, rel=0.2)


def test_software_defined_events_are_exact(job):
    assert job.row("counters", name="more_work", counter=ITEMS)["source"].startswith("PAPI")
    assert [rank_total(job, ITEMS, rank) for rank in (0, 1)] == [7500, 9500]
    assert total(job, "more_work", ITEMS, 1) == approx(3000, rel=0.03)
    assert total(job, "spin", ITEMS) == 0


def test_counts_inside_mpi_stay_there(job):
    assert total(job, "MPI_Reduce_local", ITEMS) == 7000
    assert total(job, "MPI_Reduce_local", FAULTS) == approx(10000, rel=0.01)
    assert job.row("counters", name="around_mpi", counter=FAULTS)["self"] < 500
    assert job.row("counters", name="around_mpi", counter=ITEMS)["self"] == 0
    assert job.row("counter-ranks", rank=0, counter=ITEMS)["outside_mpi"] == 4000


def test_short_functions_between_calls_are_told_apart(job):
    assert total(job, "short_fault", ITEMS) == approx(3000, rel=0.03)
    assert total(job, "short_spin", ITEMS) == 0
    assert total(job, "short_spin", FAULTS) < 500


def test_counts_go_to_their_call_paths(job):
    row = job.row("counter-tree", name="MPI_Reduce_local", counter=ITEMS)
    assert row["path"].endswith("main;around_mpi;MPI_Reduce_local") and row["self"] == 7000
    chosen = job.table("counter-tree", "PAGE-FAULTS")["rows"]
    assert {row["counter"] for row in chosen} == {FAULTS}
    refusal = execute([HPROF_REPORT, "counter-tree", "cycles", job.folder], status=1).stderr
    assert f"choose among task-clock, {FAULTS}" in refusal


def test_counts_go_to_their_regions(job):
    require_nvtx()
    assert job.row("counter-regions", name="faults", counter=ITEMS)["total"] == 1000
    assert job.row("counter-regions", name="none", counter=ITEMS)["total"] == 0
    faults = job.row("counter-regions", name="faults", counter=FAULTS)["total"]
    assert faults == approx(6000, rel=0.02)
    inside = job.table("counter-ranks", "--region", "faults")["rows"]
    assert [row["total"] for row in inside if row["counter"] == ITEMS] == [500, 500]


def test_counts_keep_their_place_in_time(job):
    bins = [row for row in job.rows("counter-timeline", 1) if row["counter"] == ITEMS]
    assert sum(row["count"] for row in bins) == 9500
    assert sum(row["in_calls"] for row in bins) == approx(3500, abs=50)
    first = next(row for row in bins if row["count"])["begin_s"]
    middle = first + (bins[-1]["end_s"] - first) / 2

    def own(counter, *span):
        counts = Counter()
        for row in job.table("counters", "--ranks", 1, *span)["rows"]:
            counts[row["name"]] += row["self"] if row["counter"] == counter else 0
        return counts

    assert own(FAULTS, "--to", f"{first:.6f}")["fault"] == approx(own(FAULTS)["fault"], abs=1)
    assert own(ITEMS, "--to", f"{first:.6f}").total() == 0
    halves = [own(ITEMS, option, f"{middle:.6f}").total() for option in ("--to", "--from")]
    assert min(halves) > 0 and sum(halves) == approx(9500, abs=1)


def test_more_work_is_told_from_slower_work(job):
    more = job.row("counter-imbalance", name="more_work", counter=ITEMS)
    slower = job.row("counter-imbalance", name="slower_work", counter=ITEMS)
    assert (more["verdict"], more["slow_ranks"], more["max_rank"]) == ("more work", "1", 1)
    assert more["count_ratio"] == approx(3, rel=0.1)
    assert (slower["verdict"], slower["slow_ranks"]) == ("slower work", "1")
    assert slower["time_ratio"] == approx(3, rel=0.25)
    uneven = job.row("counter-imbalance", name="fault", counter=FAULTS)
    assert uneven["max_over_mean"] == approx(4 / 3, rel=0.05)
    # Most runs have counts that no sample met, and so a row for <unsampled>.
    labels = [row for row in job.rows("counter-imbalance") if row["name"].startswith("<")]
    assert not any(row["verdict"] for row in labels)


@pytest.mark.alone
def test_imbalance_repeats_the_verdicts(job):
    if job.printed["running_share"] < 0.5:
        skip_for_lack_of("free cores, so the planted imbalance is too small for a finding")
    assert "slower_work" in only_line_with(
        "slower work", job.report("imbalance").split("has more")[1]
    )


@pytest.mark.parametrize("view", "s -rates -tree -ranks -regions -imbalance -timeline".split())
def test_every_view_names_what_was_not_measured(job, view):
    expected = "sde:::planted::absent: not measured, because the program never registered it."
    assert expected in job.view(f"counter{view}")["notes"]
    text = job.report(f"counter{view}")
    assert expected in unwrapped(text) and max(map(len, text.splitlines())) <= 100


def test_a_run_without_counters_says_so(planted):
    assert planted.rows("counters") == [] and "--counters" in notes(planted)


# ---- The ways to count ---------------------------------------------------------------------------


def test_papi_counts_perf_events(work, serial):
    names = "perf::page-faults,perf::TASK-CLOCK,perf::CONTEXT-SWITCHES"
    run = work.profile_serial("--papi", counting_papi(), "--counters", names, serial, "plain")
    row = run.row("counters", name="fault", counter="perf::PAGE-FAULTS")
    assert row["source"].startswith("PAPI") and row["total"] == approx(PAGES, rel=0.05)
    assert total(run, "spin", "perf::TASK-CLOCK") == approx(0.1e9, rel=0.4)
    assert rank_total(run, "perf::CONTEXT-SWITCHES") >= 100  # PAPI alone gives 0


@pytest.mark.parametrize("source, counters", [("perf_event", 0), ("getrusage", -1)])
def test_software_events_count_without_papi_or_hardware(work, serial, source, counters):
    names = "perf::PAGE-FAULTS,cs,ipc,PAPI_L2_DCM"
    options = "--papi", "off", "--counters", names
    run = work.profile_serial(*options, serial, "plain", env=mock_pmu(counters))
    row = run.row("counters", name="fault", counter="perf::PAGE-FAULTS")
    assert row["source"] == source and row["total"] == approx(PAGES, rel=0.05)
    assert rank_total(run, "context-switches") >= 100
    assert "not measured" in only_line_with("PAPI_TOT_CYC, PAPI_TOT_INS", run.launch.stderr)
    assert "PAPI_L2_DCM: not measured, because PAPI is switched off" in notes(run)
    for name in "PAPI_TOT_CYC", "PAPI_L2_DCM":
        row = run.row("counter-ranks", counter=name)
        assert row["status"] == "not measured" and row["total"] is None
        assert name not in run.column("counters", "counter")
    assert run.rows("counter-rates") == []


def test_generic_events_count_on_a_processor_that_papi_does_not_know(work, serial):
    """This hides the processor from libpfm, and PAPI 7.0 then counts no perf event at all."""
    env = mock_pmu(4) | {"LIBPFM_FORCE_PMU": "perf"}
    names = "ipc,perf::PAGE-FAULTS,PAPI_L2_DCM"
    run = work.profile_serial("--counters", names, serial, "plain", env=env)
    assert run.row("counters", name="fault", counter="PAPI_TOT_CYC")["source"] == "perf_event"
    assert run.row("counter-rates", name="fault", rate="ipc")["total"] == approx(1.5, rel=0.01)
    assert total(run, "fault", "perf::PAGE-FAULTS") == approx(PAGES, rel=0.05)
    assert "PAPI_L2_DCM: not measured, because PAPI" in notes(run)


def test_rates_follow_from_the_counts(work, serial):
    options = "--papi", "off", "--counters", "ipc,branch"
    run = work.profile_serial(*options, serial, "plain", env=mock_pmu(4))
    assert run.row("counters", name="fault", counter="PAPI_TOT_INS")["status"] == "counted"
    assert total(run, "fault", "PAPI_TOT_INS") == approx(3 * PAGES, rel=0.05)
    rates = {
        row["rate"]: row["total"] for row in run.rows("counter-rates") if row["name"] == "fault"
    }
    assert rates == approx({"ipc": 1.5, "branch_miss_percent": 100, "branch_mpki": 1000 / 3}, 0.01)
    assert "multiplexed" not in run.report("counters")


def test_multiplexed_counts_are_scaled_and_marked(work, serial):
    """More events than counters, which PAPI's presets are made of where it knows the processor."""
    names = "branch,cache-misses,perf::CACHE-REFERENCES,page-faults"
    options = "--papi", counting_papi(), "--counters", names
    run = work.profile_serial(*options, serial, "plain", env=mock_pmu(2))
    for name in "PAPI_BR_MSP", "cache-misses", "perf::CACHE-REFERENCES":
        row = run.row("counters", name="fault", counter=name)
        assert row["status"] == "multiplexed" and row["coverage_percent"] < 51
        assert row["total"] == approx(PAGES, rel=0.06)
    assert row["source"].startswith("PAPI")
    assert run.row("counters", name="fault", counter=FAULTS)["status"] == "counted"
    assert run.row("counter-rates", of="run", rate="cache_miss_percent")["multiplexed"] is True
    text = run.report("counters")
    assert "cache-misses*" in text and "cache-misses is multiplexed" in text


@pytest.mark.parametrize("name", "PAPI_TOT_CYC PAPI_TOT_INS PAPI_BR_INS PAPI_FP_OPS".split())
def test_hardware_presets_count_on_real_counters(work, serial, name):
    require_perf_event("cycles")
    if name == "PAPI_FP_OPS":  # the kernel has generic events for the others
        require_own_count(work, serial, name)
    run = work.profile_serial("--counters", name, serial, "plain")
    # A round of ARITHMETIC has a branch and two operations, and takes from 1 to 100 ns.
    assert 1e6 < total(run, "spin", name) < 2e9


def test_waits_outside_mpi_keep_their_counts(work):
    program = build("counters_waits.c", None, "-fopenmp")
    options = "--sample-rate", 1000, "--counters", "os"
    run = work.profile_serial(*options, program, env={"OMP_WAIT_POLICY": "active"})
    spun_ns = float(run.launch.stdout) * 1e9
    assert total(run, "<omp barrier>", "task-clock") == approx(spun_ns, rel=0.3, abs=0.04e9)
    assert total(run, "after", "task-clock") == approx(0.2e9, rel=0.4)
    assert total(run, "nanosleep", "context-switches") >= 100


def test_profile_mode_has_totals_and_no_timeline(work, serial):
    run = work.profile_serial("--mode", "profile", "--counters", FAULTS, serial, "plain")
    assert total(run, "fault", FAULTS) == approx(PAGES, rel=0.05)
    assert run.rows("counter-timeline") == [] and "only totals" in notes(run)


def test_nothing_counts_during_a_pause(work):
    run = work.profile(1, "--counters", ITEMS, counting_job(), "pause")
    assert rank_total(run, ITEMS) == 101


def test_ranks_may_differ(work):
    program = build("ring.c", OPENMPI)
    one, two = ([HPROF_RUN, "--counters", names, program, 10] for names in (FAULTS, "cs,faults"))
    run = work.only_run(work.launch(1, *one, ":", "-n", 1, *two))
    assert rank_total(run, "context-switches", 0) is None
    assert rank_total(run, "context-switches", 1) > 0 and rank_total(run, FAULTS, 1) > 0
    assert "context-switches was counted only on rank 1" in notes(run)


# ---- The program is unharmed ---------------------------------------------------------------------


@pytest.mark.parametrize("name", [FAULTS, "perf::PAGE-FAULTS"])
def test_the_program_may_replace_and_close_descriptors(work, serial, name):
    require_perf_event()
    options = "--papi", second_papi(), "--counters", f"{name},task-clock"
    launch = work.execute(*FEW_DESCRIPTORS, HPROF_RUN, *options, serial, "replaces_descriptors")
    run = work.only_run(launch)
    assert only_line(launch.stderr).startswith("hprof-run: recording")
    assert total(run, "fault", name) == approx(PAGES, rel=0.05)
    # A sample in the middle of either loop opens descriptors that the loop then takes as well.
    assert re.search(r"closed the descriptor .*\([2-4] times\)", notes(run))


@pytest.mark.parametrize("name", [ITEMS, "perf::PAGE-FAULTS"])
def test_the_program_may_use_papi_itself(work, serial, name):
    if name != ITEMS:
        require_own_count(work, serial, name)
    run = work.profile_serial("--counters", name, serial, "uses_papi", env={"OWN_EVENT": name})
    assert int(run.launch.stdout) == approx(PAGES, rel=0.03)
    if name == ITEMS:
        assert rank_total(run, name) == PAGES
    else:  # the thread began after the program's PAPI_shutdown
        assert total(run, "fault_on_thread", name) == approx(PAGES, rel=0.05)


def test_short_threads_on_small_stacks_are_counted(work, serial):
    options = "--papi", second_papi(), "--counters", "perf::PAGE-FAULTS,task-clock"
    run = work.only_run(work.execute(*FEW_DESCRIPTORS, HPROF_RUN, *options, serial, "many_threads"))
    assert 800 * 50 <= rank_total(run, "perf::PAGE-FAULTS") < 800 * 60
    assert run.summary["events_lost"] == 0 and "lacks" not in notes(run)


def test_descriptors_are_left_for_the_program(work, serial):
    require_perf_event()
    launch = work.execute(*FEW_DESCRIPTORS, HPROF_RUN, "--counters", FAULTS, serial, "live_threads")
    assert "lacks the counts of 37 threads: too few descriptors" in notes(work.only_run(launch))


def test_a_forked_child_counts_for_itself(work, serial):
    options = "--papi", second_papi(), "--counters", "perf::PAGE-FAULTS"
    run = work.profile_serial(*options, serial, "forks")
    for name in "fault", "fault_in_child":
        assert total(run, name, "perf::PAGE-FAULTS") == approx(PAGES, rel=0.05)


def test_samples_do_not_wait_for_libsde(work, serial):
    name = "sde:::planted::created"
    run = work.profile_serial("--sample-rate", 5000, "--counters", name, serial, "created_event")
    assert rank_total(run, name) == 4000000
    assert total(run, "increment", name) > 0.9 * 4000000


def test_samples_call_no_callback(work, serial):
    name = "sde:::planted::guarded"
    run = work.profile_serial("--counters", name, serial, "callback_event", timeout=30)
    assert rank_total(run, name) == 1234


def test_events_that_are_no_counts_or_go_away_are_noted(work, serial):
    run = work.profile_serial(
        "--counters", f"{ITEMS},sde:::planted::residual", serial, "odd_events"
    )
    assert only_line(run.launch.stderr).startswith("hprof-run: recording")
    assert rank_total(run, ITEMS) == 55 and rank_total(run, "sde:::planted::residual") is None
    assert "unregistered" in notes(run) and "not an integer that only grows" in notes(run)


# ---- Names ---------------------------------------------------------------------------------------


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--counters PAPI_TOT_CYC,PAPI_TOT_IN", "the nearest are PAPI_TOT_INS"),
        ("--counters PAPI_TOT_CYX --papi off", "the nearest are PAPI_TOT_CYC"),
        ("--counters l2_dcm", "the nearest are PAPI_L2_DCM"),
        ("--counters perf::PAGE-FALTS", "the nearest are perf::PAGE-FAULTS"),
        ("--counters pref::TASK-CLOCK --papi off", "the nearest are perf::TASK-CLOCK"),
        ("--counters flop", "the nearest are flops"),
        ("--counters sde:::items", "sde:::LIBRARY::EVENT"),
        ("--counters ,", "names no counter"),
        ("--counters " + "x" * 200, "too long"),
        ("--counters ipc,cache,flops,branch,os,cycles,branches,major-faults,LLC-loads", "than 16"),
        ("--counters os --sample-rate 0", "needs samples"),
        ("--counters ipc --papi missing", "No such file"),
        ("--counters ipc --papi .", "no PAPI can be loaded"),
    ],
)
def test_mistakes_are_refused_before_the_program_starts(work, options, expected):
    launch = work.execute(HPROF_RUN, *options.split(), "touch", "started", status=2)
    assert expected in only_line(launch.stderr)
    assert not any(work.folder.iterdir())


def test_an_event_of_another_machine_is_not_measured(work):
    run = work.profile_serial("true", env={"HPROF_COUNTERS": "other_pmu::UNIT_BUSY os"})
    assert "other_pmu::UNIT_BUSY: not measured" in notes(run)


def test_the_list_and_the_status_say_what_can_be_counted(work):
    assert {"os", FAULTS, "context-switches"} <= countable("--papi", "off")
    listing = work.execute(HPROF_RUN, "--list-counters", "--papi", "off", env=mock_pmu(4)).stdout
    assert only_line_with("Instructions per cycle", listing).split()[:2] == ["ipc", "yes"]
    assert only_line_with("Floating-point", listing).split()[:2] == ["flops", "partly"]
    for counters, word in (4, "ok"), (0, "absent"):
        status = work.execute(
            HPROF_RUN, "--status", "--papi", second_papi(), env=mock_pmu(counters)
        )
        lines = {line.split()[0]: line for line in status.stdout.splitlines()}
        assert lines["counters"].split()[1] == word and second_papi() in lines["PAPI"]
    assert "perf::PERF_COUNT_SW_TASK_CLOCK" in countable("--papi", counting_papi())


@pytest.mark.parametrize("names, is_loaded", [("none", False), ("os", False), ("ipc", True)])
def test_papi_is_loaded_only_when_needed(work, names, is_loaded):
    require_papi()
    maps = work.execute(HPROF_RUN, "--counters", names, "cat", "/proc/self/maps").stdout
    assert ("libpapi.so" in maps) == is_loaded


def test_papis_headers_agree():
    require_papi()
    build("papi_abi.c")
    build("papi_abi.c", None, f"-I{second_papi()}/include")


@pytest.mark.parametrize("major", [6, 7])
@pytest.mark.parametrize("reason", ["", "Unknown libpfm4 related error"])
def test_each_papi_says_whether_it_can_count(work, major, reason):
    """PAPI 7 made room for a longer reason, which moved the flag behind it."""
    mock = build("papi.c", None, *LIBRARY, f"-DMAJOR={major}", f'-DREASON="{reason}"')
    status = work.execute(HPROF_RUN, "--status", "--papi", mock).stdout
    line = only_line_with(f"PAPI {major}.0", status)
    assert (f"cannot count on this node: {reason};" if reason else "knows this processor") in line
