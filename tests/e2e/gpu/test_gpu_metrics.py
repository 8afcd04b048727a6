"""--gpu-metrics through the mock, whose values are the table in mocks/cuda/host.c."""

import re

import pytest
from pytest import approx

from support.gpu import (
    bounds_cubin,
    cupti_version,
    gpu_program,
    launch_paths,
    mock_faults,
    mock_file,
    require_gpu_metrics,
    toolkit,
    totals,
)
from support.hprof import HPROF_REPORT, Workspace, warnings_of
from support.shell import execute, only_line

FMA, STEPS = "fma_chain<double, 8>", 8
TRIAD = "_Z5triadPdPKdS1_"


def program():
    return gpu_program("gpu_metrics.c")


def measure(work, mode, *arguments, ranks=None, **settings):
    require_gpu_metrics()
    arguments = "--gpu-metrics", mode, *arguments[:-1], program(), arguments[-1]
    env = mock_faults(**settings)
    run = (
        work.profile(ranks, *arguments, env=env)
        if ranks
        else work.profile_serial(*arguments, env=env)
    )
    assert "mock:" not in run.launch.stderr and "done" in run.launch.stdout
    return run


def warnings(run):
    return "\n".join(warnings_of(run.launch))


def kernel_view(run, name):
    rows = run.table("kernel", name)["rows"]
    advice = [row["text"] for row in rows if row["item"] == "try"]
    return {row["item"]: row for row in rows}, advice


def measured_launches(run):
    return {r["name"]: r["launches"] for r in run.rows("gpu-metrics") if r["label"] == "duration"}


def occupancy(work, blocks, threads, dynamic, name=TRIAD, options=(), **settings):
    env = mock_faults(**{"shared": 0} | settings)
    run = work.profile_serial(*options, program(), name, blocks, threads, dynamic, env=env)
    return run.row("gpu-occupancy")


@pytest.mark.parametrize(
    "threads, dynamic, settings, blocks, percent, limiter",
    [
        (256, 0, {"registers": 64}, 4, 50, "registers"),
        (256, 0, {"registers": 33, "reorder": 1}, 6, 75, "registers"),
        (128, 100 << 10, {"registers": 32}, 2, 12.5, "shared memory"),
        (256, 0, {"registers": 32}, 8, 100, None),
        (32, 0, {"registers": 16}, 32, 50, "block size"),
        (768, 0, {"registers": 16}, 2, 75, "block size"),
        # A quarter of 228 KiB rounds up to 64 KiB, and a block takes 1 KiB more than it asks for.
        (128, 16 << 10, {"registers": 32, "carveout": 25}, 3, 18.75, "shared memory"),
    ],
)
def test_occupancy_follows_the_limits_of_an_h100(
    work, threads, dynamic, settings, blocks, percent, limiter
):
    row = occupancy(work, 1320, threads, dynamic, **settings)
    assert (row["blocks_per_sm"], row["occupancy"], row["limiter"]) == (blocks, percent, limiter)
    assert row["waves"] == approx(10 / blocks) and row["small_grid"] is False
    assert row["achieved"] is None and row["bound"] is None


def test_occupancy_of_a_compiled_kernel_is_known_in_profile_mode(work):
    toolkit()
    pattern = r"entry function '(\w*fma_chain\w*)'.*?Used (\d+) registers[^\n]*?(\d+) bytes smem"
    name, registers, shared = re.search(pattern, bounds_cubin()[1], re.S).groups()
    assert int(shared) == 40 << 10 and int(registers) <= 40
    row = occupancy(
        work, 100, 256, 0, name, ("--mode", "profile"), registers=registers, shared=shared
    )
    # Five blocks of 40 + 1 KiB fit into 228 KiB, and have 40 of the 64 warps.
    assert (row["name"], row["occupancy"], row["limiter"]) == ("fma_chain", 62.5, "shared memory")
    assert row["small_grid"] is True and row["blocks"] == 100


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    return measure(Workspace(tmp_path_factory.mktemp("full")), "full", "solver", ranks=3)


def test_one_rank_for_each_gpu_measures_the_first_launches(solver):
    assert warnings(solver) == ""
    solver.assert_whole(3, messages=0)
    assert measured_launches(solver) == dict.fromkeys(("triad", FMA, "gather"), 2 * 5)
    assert [bool(solver.rows("gpu-metrics", rank)) for rank in (0, 1)].count(True) == 1
    assert set(totals(solver, "gpu-kernels").values()) == {3 * STEPS}, "a replay is one launch"


def test_disturbed_times_are_marked_and_left_out_of_the_mean(solver):
    marked = {row["name"] for row in solver.rows("gpu-kernels") if row["disturbed"]}
    assert marked == {"triad", FMA, "gather"}
    assert "disturbed 30 launches" in solver.report("gpu-kernels")
    assert "replayed some kernels" in solver.said
    items, _ = kernel_view(solver, "fma")
    assert items["disturbed by measuring"]["value"] == 10
    assert items["mean time"]["value"] == approx(1e6, rel=1e-3)


def test_metrics_are_compared_across_ranks(solver):
    row = solver.row("gpu-metrics", name="triad", metric="dram__bytes_read.sum")
    small = 1600 * 1584e3
    assert [row[key] for key in ("min", "value", "max")] == approx([small, 1.5 * small, 2 * small])
    assert row["max_rank"] == 2 and row["min_rank"] in (0, 1) and row["unit"] == "byte"


def test_roofline_has_each_kernels_intensity_rate_and_bound(solver):
    """The peaks are 2 x 8,000 or 16,000 operations at 2 GHz, and 1,200 bytes at 2.5 GHz."""
    columns = "flop_per_byte", "gflops", "peak_gflops", "peak_byte_rate", "percent_of_roof"
    found = {
        (row["name"], row["precision"], row["bound"]): [row[column] for column in columns]
        for row in solver.rows("gpu-roofline")
    }
    assert found == {
        ("triad", "FP64", "memory"): approx([200 / 2400, 200, 32000, 3e12, 80], rel=1e-4),
        (FMA, "FP64", "compute"): approx([28800 / 60, 28800, 32000, 3e12, 90], rel=1e-4),
        ("gather", "FP32", "memory"): approx([75 / 300, 75, 64000, 3e12, 10], rel=1e-4),
    }


def test_stalls_are_listed_by_their_share(solver):
    rows = [row for row in solver.rows("gpu-stalls") if row["name"] == "gather"]
    assert [(row["reason"], row["cycles"], row["percent"]) for row in rows] == [
        ("long_scoreboard", 12, 75),
        ("barrier", 2, 12.5),
        ("selected", 1, 6.25),
        ("wait", 1, 6.25),
    ]


@pytest.mark.parametrize(
    "typed, bound, hints",
    [
        (TRIAD, "memory", ["DRAM is the busiest", "2.00 times as long on rank 2"]),
        (FMA, "compute", ["1.26 waves", "FP64 pipeline is the busiest, at 90%"]),
        (
            "GATH",
            "latency",
            [
                "100 blocks for 132",
                "loads use 25%",
                "conflicts cause 75%",
                "long_scoreboard",
                "Only 16",
            ],
        ),
        ("nccl", None, []),
    ],
)
def test_a_kernel_gets_its_bound_and_advice(solver, typed, bound, hints):
    items, advice = kernel_view(solver, typed)
    assert items.get("bound", {}).get("text") == bound
    assert len(advice) == len(hints) and all(
        hint in line for hint, line in zip(hints, advice)
    ), advice


def test_the_text_of_a_kernel_has_every_section(solver):
    text = solver.report("kernel")
    sections = "Launches|Occupancy|Speed of light|Compute|Memory|Scheduler|Roofline|Stalls"
    assert re.findall(f"^(?:{sections})$", text, re.M) == sections.split("|")
    assert text.startswith("Kernel triad\nIt is bound by memory: it uses 80%")
    assert (
        re.search(r"DRAM bandwidth +2.18 TiB/s", text) and max(map(len, text.splitlines())) <= 100
    )


@pytest.mark.parametrize("typed, words", [("tirad", "nearest is triad"), ("a", "could be triad, ")])
def test_a_name_that_fits_no_kernel_or_several_is_refused(solver, typed, words):
    result = execute([HPROF_REPORT, "kernel", typed, solver.folder], status=1)
    assert words in result.stderr.splitlines()[-1]


def test_the_basic_set_replays_nothing(work):
    run = measure(work, "basic", "--gpu-launches", 2, "few")
    assert measured_launches(run) == {"triad": 2, FMA: 2}
    assert totals(run, "gpu-kernels", "total_s") == approx({"triad": 8e-4, FMA: 8e-4}, rel=1e-3)
    found = {row["name"]: (row["achieved"], row["bound"]) for row in run.rows("gpu-occupancy")}
    assert found == {"triad": (72, "memory"), FMA: (45, "compute")}
    assert run.rows("gpu-roofline") == [] and "--gpu-metrics full" in str(
        run.view("gpu-roofline")["notes"]
    )


@pytest.mark.parametrize("launches", [3, STEPS])
def test_measured_launches_that_cupti_does_not_trace_are_still_counted(work, launches):
    run = measure(work, "basic", "--gpu-launches", launches, "few", untraced=1)
    assert totals(run, "gpu-kernels") == {"triad": STEPS, FMA: STEPS}
    assert totals(run, "gpu-kernels", "total_s") == approx({"triad": 8e-4, FMA: 8e-4}, rel=1e-3)
    assert launch_paths(run)["main", "few", "launch", "triad"] == STEPS
    items, _ = kernel_view(run, "triad")
    assert (items["bound"]["text"], items["disturbed by measuring"]["value"]) == (
        "memory",
        launches,
    )
    assert (items["grid of the longest"]["text"], items["theoretical occupancy"]["value"]) == (
        "100x1x1",
        75,
    )
    assert run.summary["gpu_records_lost"] == 0


def test_kernels_that_cupti_omits_in_silence_are_lost(work):
    run = measure(work, "basic", "--gpu-launches", 3, "few", untraced=2)
    assert totals(run, "gpu-kernels") == {"triad": 3, FMA: 3}
    assert run.summary["gpu_records_lost"] == 2 * (STEPS - 3)


def test_one_idle_pipeline_gives_no_verdict(work):
    run = measure(
        work,
        "dram__throughput,sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
        "few",
    )
    assert run.row("gpu-occupancy", name=FMA)["bound"] is None


def test_chosen_metrics_and_kernels_are_measured_beside_a_wrong_name(work):
    options = "--gpu-kernels", "nonesuch, fma*<double, 8>"
    run = measure(work, "dram__bytes_read,dram__byts", *options, "few")
    assert "nearest are dram__bytes," in only_line(warnings(run))
    found = {(row["name"], row["metric"]): row["value"] for row in run.rows("gpu-metrics")}
    assert found == {(FMA, "gpu__time_duration.sum"): 1e5, (FMA, "dram__bytes_read.sum"): 4e6}


def test_a_pattern_that_matches_only_communication_draws_a_warning(work):
    run = measure(work, "full", "--gpu-kernels", "nccl", "beside_nccl")
    assert "matches no kernel" in only_line(warnings(run)) and run.rows("gpu-metrics") == []


@pytest.mark.parametrize("scenario", ["beside_nccl", "beside_graph", "beside_watchdog"])
def test_nothing_is_measured_while_nccl_may_be_running(work, scenario):
    run = measure(work, "basic", scenario)
    assert "name them with --gpu-kernels" in only_line(warnings(run))
    assert run.rows("gpu-metrics") == []


def test_another_threads_launches_stay_out_of_a_range(work):
    """The mock would abort."""
    run = measure(work, "basic", "--gpu-kernels", "triad|fma", "--gpu-launches", 100, "threads")
    assert measured_launches(run) == {"triad": 80, FMA: 81}


def test_only_launches_in_the_capture_range_are_measured(work):
    run = measure(work, "basic", "--capture-range", "cudaProfilerApi", "in_range")
    row = run.row("gpu-metrics", label="duration")
    assert (row["launches"], row["value"]) == (2, 300e3)
    assert run.row("gpu-occupancy")["blocks"] == 400


@pytest.mark.parametrize(
    "mode, settings, words",
    [
        ("basic", {"fail": "cuptiProfilerInitialize", "fail_with": 35}, "ToAdminUsers=0"),
        ("basic", {"fail": "cuptiRangeProfilerEnable", "fail_with": 40}, "administrator"),
        ("basic", {"fail": "cuptiRangeProfilerStart", "fail_with": 26}, "another tool"),
        ("basic", {"fail": "cuptiRangeProfilerDecodeData", "fail_with": 999}, "ERROR_UNKNOWN"),
        ("basic", {"confidential": 1}, "confidential computing"),
        ("basic", {"chip": "GZ900"}, "no chip 'GZ900'"),
        ("pc", {"fail": "cuptiPCSamplingEnable", "fail_with": 35}, "administrator"),
        ("pc", {"version": 24}, "12.8"),
        ("device", {"fail": "cuptiPmSamplingStart", "fail_with": 26}, "another tool"),
        ("device", {"chip": "GV100"}, "Turing"),
        ("device", {"gpu_clock": 1}, "not dated"),
    ],
)
def test_without_counters_tracing_goes_on(work, mode, settings, words):
    if settings.get("chip") == "GV100" and cupti_version() >= 130100:  # which dropped Volta
        words = "no chip 'GV100'"
    scenario, launches = ("lingers", STEPS) if "gpu_clock" in settings else ("resets", 2 * STEPS)
    run = measure(work, mode, scenario, **settings)
    line = only_line(warnings(run))
    assert "tracing goes on without GPU metrics" in line and words in line
    assert totals(run, "gpu-kernels")["triad"] == launches
    assert run.rows("gpu-metrics") == run.rows("gpu-lines") == run.rows("gpu-activity") == []


def test_a_refusal_is_one_line_for_the_job(work):
    run = measure(work, "full", "solver", ranks=3, fail="cuptiProfilerInitialize", fail_with=35)
    assert "administrator" in only_line(warnings(run))


def test_dropped_ranges_are_not_counted(work):
    run = measure(work, "basic", "--gpu-kernels", "triad", "few", drop_ranges=1)
    assert "dropped" in only_line(warnings(run)) and measured_launches(run) == {"triad": 3}


def test_the_mock_refuses_calls_in_the_wrong_order():
    require_gpu_metrics()
    invalid_operation = "7"
    results = execute([mock_file("wrong_order")]).stdout.split()
    assert results == [invalid_operation, "0", "0", *[invalid_operation] * 5]


def lines_by_readelf(cubin, instructions):
    """The source line of each of triad's first instructions, from the cubin's own line table."""
    text = execute(["readelf", "--debug-dump=decodedline", cubin]).stdout
    sequences = [[]]
    for line, address in re.findall(r"^gpu_bounds.cu +(\d+|-) +(0x\w+|0)\b", text, re.M):
        if line == "-":
            sequences.append([])
        else:
            sequences[-1].append((int(address, 16), int(line)))
    rows = min(filter(None, sequences), key=lambda rows: rows[0][1])  # triad is first in the file
    return [[line for at, line in rows if at <= 16 * i][-1] for i in range(instructions)]


def test_pc_samples_have_the_lines_of_a_real_cubin(work):
    require_gpu_metrics()
    cubin, instructions = bounds_cubin()[0], 20
    run = measure(work, "pc", "resets", cubin=cubin, instructions=instructions)
    expected = {}
    for i, line in enumerate(lines_by_readelf(cubin, instructions)):
        expected[line] = expected.get(line, 0) + 2 * STEPS * (i + 2)
    rows = [row for row in run.rows("gpu-lines") if row["name"] == "triad"]
    assert {row["line"]: row["samples"] for row in rows} == expected and len(expected) >= 3
    with open(rows[0]["file"]) as source:
        assert "a[i] = b[i] + 3 * c[i]" in source.readlines()[rows[0]["line"] - 1]

    # The cubin has no kernel of this name, so its samples have no lines, but none is lost.
    assert run.row("gpu-lines", name=FMA, line=None)["samples"] == sum(expected.values())
    stalls = {r["reason"]: r["samples"] for r in run.rows("gpu-stalls") if r["name"] == "triad"}
    assert stalls == {"long_scoreboard": 2 * STEPS * 210, "wait": 2 * STEPS * instructions}
    assert f"gpu_bounds.cu:{rows[0]['line']}" in run.report("kernel", "triad")
    assert warnings(run) == "" and not any(run.column("gpu-kernels", "disturbed"))


@pytest.mark.parametrize("mode, view", [("pc", "gpu-stalls"), ("device", "gpu-activity")])
def test_samples_that_overflow_are_reported_and_the_rest_kept(work, mode, view):
    run = measure(work, mode, "lingers", overflow=1)
    assert re.search("dropped|overflowed", only_line(warnings(run))) and run.rows(view)


@pytest.mark.parametrize("chip", ["GH100", "GA100", "AD102"])
def test_device_activity_has_the_tracks_of_each_chip(work, chip):
    run = measure(work, "device", "lingers", chip=chip)
    expected = {"SM active": 75, "SM issue": 25, "tensor": 0, "DRAM read": 1e12, "DRAM write": 5e11}
    expected |= {"PCIe read": 2e10, "PCIe write": 0}
    if chip != "AD102":
        expected |= {"NVLink in": 0, "NVLink out": 1e11}
    assert {row["track"]: row["mean"] for row in run.rows("gpu-activity")} == approx(expected)
    row = run.row("gpu-activity", track="SM active", gpu=0, rank=0)
    assert 0.69 < row["sampled_s"] < run.summary["wall_s"]
    assert re.fullmatch(
        " *7+ *", row["timeline"]
    ), "samples begin with the context, and have no gaps"
    assert f"SM active  |{row['timeline']}| mean 75.0%" in run.report("timeline")
    assert warnings(run) == ""
