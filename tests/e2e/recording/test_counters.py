"""--counters: planted page faults and software-defined events, through PAPI and without it.

PAPI_PREFIX names a second PAPI, conda-forge's, which counts perf events on processors that
Debian's does not know. mocks/pmu.c stands in for hardware counters.
"""

import functools
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from support.hprof import HPROF_REPORT, HPROF_RUN, Workspace
from support.mpi import OPENMPI
from support.programs import LIBRARY, build
from support.shell import execute, lines_with, only_line

ITEMS = "sde:::planted::items"
FAULTS = "page-faults"
PAGES = 10000  # in counters_alone.c
NEWER_PAPI = os.environ.get("PAPI_PREFIX")
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
HAS_NVTX = (CUDA / "include/nvtx3/nvToolsExt.h").exists()
FEW_DESCRIPTORS = "prlimit", "--nofile=256"


def require_papi():
    if not Path("/usr/include/sde_lib.h").exists():
        pytest.skip("PAPI's headers are not installed; they come with libpapi-dev")


def newer_papi():
    if not NEWER_PAPI or not Path(NEWER_PAPI, "lib/libpapi.so").exists():
        pytest.skip("PAPI_PREFIX names no PAPI; scripts/test.sh installs conda-forge's")
    return NEWER_PAPI


@functools.cache
def countable(*options):
    listing = execute([HPROF_RUN, "--list-counters", *options]).stdout
    return {words[0] for words in map(str.split, listing.splitlines()) if words[1:2] == ["yes"]}


def counting_papi():
    if (
        "knows this processor"
        not in execute([HPROF_RUN, "--status", "--papi", newer_papi()]).stdout
    ):
        pytest.skip(f"the PAPI in {NEWER_PAPI} does not know this processor")
    return NEWER_PAPI


def require_perf_events():
    if "ok" not in only_line_with("perf events", execute([HPROF_RUN, "--status"]).stdout).split():
        pytest.skip("perf events are not allowed here")


def only_line_with(word, text):
    (line,) = lines_with(word, text)
    return line


def mock(counters):
    require_perf_events()
    library = build("pmu.c", None, *LIBRARY, "-ldl")
    return {"LD_PRELOAD": library, "MOCK_COUNTERS": counters}


def total(run, name, counter, ranks=None):
    return run.row("counters", ranks, name=name, counter=counter)["total"]


def rank_total(run, counter, rank=0):
    return run.row("counter-ranks", rank=rank, counter=counter)["total"]


def notes(run, view="counters"):
    return "\n".join(run.view(view)["notes"])


def rows_with(run, view, *options):
    return json.loads(run.report(view, "--format", "json", *options))["rows"]


@pytest.fixture(scope="module")
def alone():
    require_papi()
    return build("counters_alone.c", None, "-lsde", "-lpapi")


def counting_job():
    require_papi()
    nvtx = ["-DWITH_NVTX", f"-I{CUDA}/include"] if HAS_NVTX else []
    return build("counters.c", OPENMPI, *nvtx, "-lsde", "-ldl")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two ranks of counters.c. Page faults are counted directly, and items by Debian's PAPI."""
    work = Workspace(tmp_path_factory.mktemp("counted"))
    # On a busy machine the timer misses so many ticks that no rank is slow beyond doubt.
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


def test_call_paths(job):
    row = job.row("counter-tree", name="MPI_Reduce_local", counter=ITEMS)
    assert row["path"].endswith("main;around_mpi;MPI_Reduce_local") and row["self"] == 7000
    chosen = rows_with(job, "counter-tree", "PAGE-FAULTS")
    assert {row["counter"] for row in chosen} == {FAULTS}
    refusal = execute([HPROF_REPORT, "counter-tree", "cycles", job.folder], status=1).stderr
    assert f"choose among task-clock, {FAULTS}" in refusal


def test_regions(job):
    if not HAS_NVTX:
        pytest.skip(f"no NVTX headers in {CUDA}; set CUDA_HOME")
    assert job.row("counter-regions", name="faults", counter=ITEMS)["total"] == 1000
    assert job.row("counter-regions", name="none", counter=ITEMS)["total"] == 0
    faults = job.row("counter-regions", name="faults", counter=FAULTS)["total"]
    assert faults == approx(6000, rel=0.02)
    inside = rows_with(job, "counter-ranks", "--region", "faults")
    assert [row["total"] for row in inside if row["counter"] == ITEMS] == [500, 500]


def test_over_time(job):
    bins = [row for row in job.rows("counter-timeline", 1) if row["counter"] == ITEMS]
    assert sum(row["count"] for row in bins) == 9500
    assert sum(row["in_calls"] for row in bins) == approx(3500, abs=50)
    first = next(row for row in bins if row["count"])["begin_s"]
    middle = first + (bins[-1]["end_s"] - first) / 2

    def own(counter, *span):
        counts = Counter()
        for row in rows_with(job, "counters", "--ranks", 1, *span):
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
    labels = [row for row in job.rows("counter-imbalance") if row["name"].startswith("<")]
    assert labels and not any(row["verdict"] for row in labels)


@pytest.mark.alone
def test_imbalance_repeats_the_verdicts(job):
    rank = job.row("ranks", rank=1)
    if rank["off_cpu_s"] > rank["wall_s"] / 2:
        pytest.skip("the machine is so busy that the planted imbalance is too small for a finding")
    assert "slower_work" in only_line_with(
        "slower work", job.report("imbalance").split("has more")[1]
    )


@pytest.mark.parametrize("view", "s -rates -tree -ranks -regions -imbalance -timeline".split())
def test_every_view_names_what_was_not_measured(job, view):
    expected = "sde:::planted::absent: not measured, because the program never registered it."
    assert expected in job.view(f"counter{view}")["notes"]
    text = job.report(f"counter{view}")
    assert expected in " ".join(text.split()) and max(map(len, text.splitlines())) <= 100


def test_a_run_without_counters_says_so(planted):
    assert planted.rows("counters") == [] and "--counters" in notes(planted)


# ---- The ways to count ---------------------------------------------------------------------------


def test_perf_events_through_papi(work, alone):
    require_perf_events()
    names = "perf::page-faults,perf::TASK-CLOCK,perf::CONTEXT-SWITCHES"
    run = work.profile_serial("--papi", counting_papi(), "--counters", names, alone, "plain")
    row = run.row("counters", name="fault", counter="perf::PAGE-FAULTS")
    assert row["source"].startswith("PAPI") and row["total"] == approx(PAGES, rel=0.05)
    assert total(run, "spin", "perf::TASK-CLOCK") == approx(0.1e9, rel=0.4)
    assert rank_total(run, "perf::CONTEXT-SWITCHES") >= 100  # PAPI alone gives 0


@pytest.mark.parametrize("source, counters", [("perf_event", 0), ("getrusage", -1)])
def test_without_papi_or_hardware(work, alone, source, counters):
    names = "perf::PAGE-FAULTS,cs,ipc,PAPI_L2_DCM"
    options = "--papi", "off", "--counters", names
    run = work.profile_serial(*options, alone, "plain", env=mock(counters))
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


def test_a_processor_that_papi_does_not_know(work, alone):
    """This hides the processor from libpfm, and PAPI 7.0 then counts no perf event at all."""
    env = mock(4) | {"LIBPFM_FORCE_PMU": "perf"}
    names = "ipc,perf::PAGE-FAULTS,PAPI_L2_DCM"
    run = work.profile_serial("--counters", names, alone, "plain", env=env)
    assert run.row("counters", name="fault", counter="PAPI_TOT_CYC")["source"] == "perf_event"
    assert run.row("counter-rates", name="fault", rate="ipc")["total"] == approx(1.5, rel=0.01)
    assert total(run, "fault", "perf::PAGE-FAULTS") == approx(PAGES, rel=0.05)
    assert "PAPI_L2_DCM: not measured, because PAPI" in notes(run)


def test_rates_on_the_mock(work, alone):
    options = "--papi", "off", "--counters", "ipc,branch"
    run = work.profile_serial(*options, alone, "plain", env=mock(4))
    assert run.row("counters", name="fault", counter="PAPI_TOT_INS")["status"] == "counted"
    assert total(run, "fault", "PAPI_TOT_INS") == approx(3 * PAGES, rel=0.05)
    rates = {
        row["rate"]: row["total"] for row in run.rows("counter-rates") if row["name"] == "fault"
    }
    assert rates == approx({"ipc": 1.5, "branch_miss_percent": 100, "branch_mpki": 1000 / 3}, 0.01)
    assert "multiplexed" not in run.report("counters")


def test_multiplexing_on_the_mock(work, alone):
    """More events than counters, which PAPI's presets are made of where it knows the processor."""
    names = "branch,cache-misses,perf::CACHE-REFERENCES,page-faults"
    options = "--papi", counting_papi(), "--counters", names
    run = work.profile_serial(*options, alone, "plain", env=mock(2))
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
def test_hardware_presets(work, alone, name):
    if name not in countable():
        pytest.skip(f"this machine cannot count {name}")
    run = work.profile_serial("--counters", name, alone, "plain")
    # A round of ARITHMETIC has a branch and two operations, and takes from 1 to 100 ns.
    assert 1e6 < total(run, "spin", name) < 2e9


def test_waits_outside_mpi_keep_their_counts(work):
    program = build("counters_waits.c", None, "-fopenmp")
    options = "--sample-rate", 1000, "--counters", "os"  # a busy machine's timer misses ticks
    run = work.profile_serial(*options, program, env={"OMP_WAIT_POLICY": "active"})
    spun_ns = float(run.launch.stdout) * 1e9
    assert total(run, "<omp barrier>", "task-clock") == approx(spun_ns, rel=0.3, abs=0.04e9)
    assert total(run, "after", "task-clock") == approx(0.2e9, rel=0.4)
    assert total(run, "nanosleep", "context-switches") >= 100


def test_profile_mode(work, alone):
    run = work.profile_serial("--mode", "profile", "--counters", FAULTS, alone, "plain")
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
def test_the_program_replaces_and_closes_descriptors(work, alone, name):
    require_perf_events()
    options = "--papi", newer_papi(), "--counters", f"{name},task-clock"
    launch = work.execute(*FEW_DESCRIPTORS, HPROF_RUN, *options, alone, "replaces_descriptors")
    run = work.only_run(launch)
    assert only_line(launch.stderr).startswith("hprof-run: recording")
    assert total(run, "fault", name) == approx(PAGES, rel=0.05)
    # A sample in the middle of either loop opens descriptors that the loop then takes as well.
    assert re.search(r"closed the descriptor .*\([2-4] times\)", notes(run))


@pytest.mark.parametrize("name", [ITEMS, "perf::PAGE-FAULTS"])
def test_the_program_uses_papi_itself(work, alone, name):
    if name != ITEMS and "perf::PERF_COUNT_SW_PAGE_FAULTS" not in countable():
        pytest.skip("Debian's PAPI does not know this processor")
    run = work.profile_serial("--counters", name, alone, "uses_papi", env={"OWN_EVENT": name})
    assert int(run.launch.stdout) == approx(PAGES, rel=0.03)
    if name == ITEMS:
        assert rank_total(run, name) == PAGES
    else:  # the thread began after the program's PAPI_shutdown
        assert total(run, "fault_on_thread", name) == approx(PAGES, rel=0.05)


def test_short_threads_on_small_stacks(work, alone):
    options = "--papi", newer_papi(), "--counters", "perf::PAGE-FAULTS,task-clock"
    run = work.only_run(work.execute(*FEW_DESCRIPTORS, HPROF_RUN, *options, alone, "many_threads"))
    assert 800 * 50 <= rank_total(run, "perf::PAGE-FAULTS") < 800 * 60
    assert run.summary["events_lost"] == 0 and "lacks" not in notes(run)


def test_descriptors_are_left_for_the_program(work, alone):
    require_perf_events()
    launch = work.execute(*FEW_DESCRIPTORS, HPROF_RUN, "--counters", FAULTS, alone, "crowd")
    assert "lacks the counts of 37 threads: too few descriptors" in notes(work.only_run(launch))


def test_a_forked_child_counts_for_itself(work, alone):
    options = "--papi", newer_papi(), "--counters", "perf::PAGE-FAULTS"
    run = work.profile_serial(*options, alone, "forks")
    for name in "fault", "fault_in_child":
        assert total(run, name, "perf::PAGE-FAULTS") == approx(PAGES, rel=0.05)


def test_samples_do_not_wait_for_libsde(work, alone):
    name = "sde:::planted::created"
    run = work.profile_serial("--sample-rate", 5000, "--counters", name, alone, "created_event")
    assert rank_total(run, name) == 4000000
    assert total(run, "increment", name) > 0.9 * 4000000


def test_samples_call_no_callback(work, alone):
    name = "sde:::planted::guarded"
    run = work.profile_serial("--counters", name, alone, "callback_event", timeout=30)
    assert rank_total(run, name) == 1234


def test_events_that_are_no_counts_or_go_away(work, alone):
    run = work.profile_serial("--counters", f"{ITEMS},sde:::planted::residual", alone, "odd_events")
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


def test_the_list_and_the_status(work):
    assert {"os", FAULTS, "context-switches"} <= countable("--papi", "off")
    listing = work.execute(HPROF_RUN, "--list-counters", "--papi", "off", env=mock(4)).stdout
    assert only_line_with("Instructions per cycle", listing).split()[:2] == ["ipc", "yes"]
    assert only_line_with("Floating-point", listing).split()[:2] == ["flops", "partly"]
    for counters, word in (4, "ok"), (0, "absent"):
        status = work.execute(HPROF_RUN, "--status", "--papi", newer_papi(), env=mock(counters))
        lines = {line.split()[0]: line for line in status.stdout.splitlines()}
        assert lines["counters"].split()[1] == word and NEWER_PAPI in lines["PAPI"]
    assert "perf::PERF_COUNT_SW_TASK_CLOCK" in countable("--papi", counting_papi())


@pytest.mark.parametrize("names, is_loaded", [("none", False), ("os", False), ("ipc", True)])
def test_papi_is_loaded_only_when_needed(work, names, is_loaded):
    require_papi()
    maps = work.execute(HPROF_RUN, "--counters", names, "cat", "/proc/self/maps").stdout
    assert ("libpapi.so" in maps) == is_loaded


def test_papis_headers_agree():
    require_papi()
    build("papi_abi.c")
    build("papi_abi.c", None, f"-I{newer_papi()}/include")


@pytest.mark.parametrize("major", [6, 7])
@pytest.mark.parametrize("reason", ["", "Unknown libpfm4 related error"])
def test_each_papi_says_whether_it_can_count(work, major, reason):
    """PAPI 7 made room for a longer reason, which moved the flag behind it."""
    mock = build("papi.c", None, *LIBRARY, f"-DMAJOR={major}", f'-DREASON="{reason}"')
    status = work.execute(HPROF_RUN, "--status", "--papi", mock).stdout
    line = only_line_with(f"PAPI {major}.0", status)
    assert (f"cannot count on this node: {reason};" if reason else "knows this processor") in line
