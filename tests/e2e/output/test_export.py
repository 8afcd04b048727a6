"""hprof-export: each format holds what the program did, and the totals of hprof-report."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import h5py
import pytest
from pytest import approx

from support.exports import TIMELINES, export, otf2_print, query, read_chrome, read_folded, trace_of
from support.gpu import gpu_program, nvtx_flags, require_gpu_metrics, require_nvtx
from support.hprof import Workspace, cmake_setting
from support.machine import nsys_export, skip_for_lack_of
from support.mpi import OPENMPI
from support.programs import build
from support.random_program import RandomProgram
from support.shell import ROOT, execute, require

MANUAL = ROOT / "docs/reference/export.md"
VITE = Path("/usr/bin/vite")  # a tool for JavaScript has the same name
RANKS, STEPS, HALO_BYTES, SLEEP_NS = 4, 40, 400, 20_000_000
ODD_NAME = "=1+1\";'); DROP TABLE StringIds;--\\\n\033[2J\ufffd\u00e9"
ODD_NAME_SPELT = "=1+1\";'); DROP TABLE StringIds;--\\\\x0a\\x1b[2J\\xff\u00e9"
ODD_THREAD_NAME, ODD_THREAD_NAME_SPELT = '@"\033[2J\ufffd', '@"\\x1b[2J\\xff'

timelines = pytest.mark.parametrize("form", TIMELINES)


def program():
    return build("exported.c", OPENMPI, *nvtx_flags())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("exported")).profile(RANKS, program())


@pytest.fixture(scope="module")
def gpu_run(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("gpu")).profile(2, gpu_program(), "solver")


def seconds(value, count):
    """Each end of a slice is rounded to a nanosecond, and the reports average the clock's rate."""
    return approx(value, rel=1e-4, abs=2e-9 * count + 1e-7)


def assert_mpi_totals(run, trace, *options):
    assert trace.of("mpi")
    assert trace.totals("mpi") == {
        row["name"]: (
            row["calls"],
            seconds(row["total_s"], row["calls"]),
            row["bytes_sent"],
            row["bytes_received"],
        )
        for row in run.table("mpi", *options)["rows"]
    }


def assert_totals(run, view, found, *options):
    expected = run.table(view, *options)["rows"]
    assert expected
    for row in expected:
        name = row["name"].split("(")[0]
        assert found[name][:2] == (row["calls"], seconds(row["total_s"] or 0, row["calls"])), name


def steps_interval(run, first, last):
    """From within rank 0's wait in one step to within that in another."""
    waits = [s for s in trace_of(run, "chrome", "--ranks", 0).slices if s.name == "MPI_Waitall"]
    begin, end = ((waits[step].begin + waits[step].end) // 2 for step in (first, last))
    return begin, end, ("--from", f"{begin}ns", "--to", f"{end}ns")


@timelines
def test_totals_equal_the_reports(run, form):
    trace = trace_of(run, form)
    assert_mpi_totals(run, trace)
    late_bytes = 4 * sum(range(STEPS))
    assert trace.matrix() == run.matrix()
    assert trace.matrix()[0, 1] == (STEPS + 1, STEPS * HALO_BYTES + 4)
    assert trace.matrix()[1, 0] == (STEPS - 1, late_bytes)
    threads = {(s.rank, s.thread) for s in trace.of("mpi") if s.name == "MPI_Sendrecv_replace"}
    assert len(threads) == RANKS
    assert not threads & {(s.rank, s.thread) for s in trace.of("mpi") if s.name == "MPI_Send"}


@timelines
def test_rank_and_time_filters_keep_only_their_part(run, form):
    begin, end, interval = steps_interval(run, 10, 25)
    options = "--ranks", "0-1,3", *interval
    trace = trace_of(run, form, *options)
    assert_mpi_totals(run, trace, *options)
    assert {each.rank for each in trace.slices} == {0, 1, 3}
    assert min(each.begin for each in trace.slices) == begin
    assert max(each.end for each in trace.slices) == end
    assert trace.matrix().keys() == {(0, 1), (1, 0), (0, 3), (3, 0)}
    # The late messages' sizes are their steps, so these are consecutive and within the span.
    steps = sorted(size // 4 - 1 for source, to, size in trace.messages if (source, to) == (1, 0))
    assert steps == list(range(steps[0], steps[-1] + 1))
    assert 8 <= steps[0] <= 12 and 22 <= steps[-1] <= 24


@pytest.mark.parametrize("form", ["chrome", "otf2"])
def test_sampled_functions_surround_the_calls(run, form):
    trace = trace_of(run, form, "--ranks", 0)
    exchanges = [each for each in trace.of("stack") if each.name == "exchange"]
    waits = [each for each in trace.of("mpi") if each.name == "MPI_Waitall"]
    assert len(waits) == STEPS
    for wait in waits:
        assert any(each.begin <= wait.begin and wait.end <= each.end for each in exchanges)
    assert trace.totals("stack")["compute"][1] > 0.3 * STEPS * 0.005
    bare = trace_of(run, form, "--ranks", 0, "--no-stacks", "--no-messages")
    assert not bare.of("stack") and not bare.messages
    assert_mpi_totals(run, bare, "--ranks", 0)


def test_otf2_has_collectives_and_communicators(run):
    by_comm = defaultdict(Counter)
    for comm, rank, operation, root, size in trace_of(run, "otf2").collectives:
        if operation in ("BCAST", "ALLREDUCE"):
            by_comm[comm][rank, operation, root, size] += 1
    assert sorted(sorted(found.items()) for found in by_comm.values()) == [
        [((rank, "ALLREDUCE", None, 16), 1) for rank in range(RANKS)],
        [((0, "BCAST", 2, 4), STEPS), ((2, "BCAST", 2, 4), STEPS)],
        [((1, "BCAST", 3, 4), STEPS), ((3, "BCAST", 3, 4), STEPS)],
    ]


def test_vite_draws_the_messages_of_main_threads(work, run, gpu_run):
    if not VITE.exists():
        skip_for_lack_of("ViTE, which is optional and comes with vite")
    settings = {"QT_QPA_PLATFORM": "offscreen", "HOME": work.folder}
    for each, of_other_threads in (run, RANKS), (gpu_run, 0):
        archive = export(each, "otf2", "--vite")[0] / "traces.otf2"
        done = work.execute(VITE, archive, "-e", "picture.svg", env=settings)
        assert "0 errors and 0 warnings" in done.stdout + done.stderr
        arrows = (work.folder / "picture.svg").read_text().count("<polygon")
        assert arrows == each.summary["messages_matched"] - of_other_threads > 0


def test_otf2_begins_a_span_with_a_collective_that_all_members_have(run):
    """The span begins when one member has left a broadcast and the other has yet to."""
    casts = {
        rank: [s for s in trace_of(run, "sqlite", "--ranks", rank).slices if s.name == "MPI_Bcast"]
        for rank in (0, 2)
    }
    ends = max(zip(*casts.values()), key=lambda pair: abs(pair[0].end - pair[1].end))
    begin = (ends[0].end + ends[1].end) // 2
    trace = trace_of(run, "otf2", "--ranks", "0,2", "--from", f"{begin}ns")
    records = Counter(rank for _, rank, operation, *_ in trace.collectives if operation == "BCAST")
    calls = Counter(each.rank for each in trace.of("mpi") if each.name == "MPI_Bcast")
    assert calls[0] != calls[2]
    assert records[0] == records[2] == min(calls[0], calls[2])


def test_otf2_keeps_the_bytes_of_a_collective_that_ends_after_the_span(run):
    starts = [s for s in trace_of(run, "chrome").slices if s.name == "MPI_Iallreduce"]
    options = "--to", f"{max(each.begin for each in starts) + 1}ns"
    trace = trace_of(run, "otf2", *options)
    assert trace.totals("mpi")["MPI_Iallreduce"][2:] == (8 * RANKS, 8 * RANKS)
    assert "ALLREDUCE" not in {operation for _, _, operation, *_ in trace.collectives}
    assert_mpi_totals(run, trace, *options)


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "span"])
def test_folded_stacks_equal_the_tree(run, cut):
    options = ("--ranks", "1-2", *steps_interval(run, 5, 30)[2]) if cut else ()
    stacks = read_folded(export(run, "folded", *options)[0])
    expected = defaultdict(float)
    for row in run.table("tree", *options)["rows"]:
        expected[row["path"].replace("\ufffd 12", "\\xff_12")] += row["self_s"]
    assert stacks.keys() <= expected.keys()
    assert {path: stacks.get(path, 0) for path in expected} == approx(expected, abs=3e-6)
    assert sum(stacks.values()) == approx(sum(expected.values()), abs=2e-6)
    assert any(stack.endswith("main;odd,name\\xff_12") for stack in stacks)


def test_folded_stacks_by_rank_have_each_ranks_time(run):
    stacks = read_folded(export(run, "folded", "--by-rank")[0])
    for rank in range(RANKS):
        own = sum(time for stack, time in stacks.items() if stack.startswith(f"rank {rank};"))
        assert own == approx(sum(run.column("flat", "self_s", rank)), abs=2e-6)


def test_a_name_that_ends_in_gz_gets_the_same_text_compressed(run):
    if not cmake_setting("ZLIB_LIBRARY"):
        pytest.skip("the build found no zlib; it comes with zlib1g-dev")
    packed, plain = (export(run, "chrome", suffix=end)[0] for end in (".json.gz", ".json"))
    assert read_chrome(packed) == read_chrome(plain)
    assert packed.stat().st_size < plain.stat().st_size / 5


def test_names_stay_text(run):
    text = export(run, "chrome")[0].read_bytes().decode()
    assert "\033" not in text
    events = json.loads(text)["traceEvents"]
    assert {e["args"]["comm"] for e in events if e["name"] == "MPI_Bcast"} == {ODD_NAME}
    assert "odd;name\ufffd 12" in {event["name"] for event in events}

    database = export(run, "sqlite")[0]
    sql = "SELECT DISTINCT name FROM MPI_COLLECTIVES_EVENTS JOIN MPI_OBJECTS USING (commHandle)"
    assert set(query(database, sql)) == {(ODD_NAME,), ("MPI_COMM_WORLD",)}
    assert f'Name: "{ODD_NAME_SPELT}"' in otf2_print(export(run, "otf2")[0], "-G")

    table = csv.DictReader(io.StringIO(run.report("communicators", "--format", "csv")))
    assert f"'{ODD_NAME_SPELT}" in {row["name"] for row in table}


@timelines
def test_regions_may_nest_cross_and_change_threads(work, run, form):
    require_nvtx()
    name = ODD_NAME_SPELT if form == "otf2" else ODD_NAME
    assert trace_of(run, form).totals("region")[name][0] == RANKS * STEPS
    regions = work.profile_serial(build("regions.c", None, *nvtx_flags()), "every_form")
    trace = trace_of(regions, form)
    assert_totals(regions, "regions", trace.totals("region"))
    (crossing,) = (each for each in trace.slices if each.name == "crossing")
    interval = "--from", f"{crossing.begin + 10**8}ns", "--to", f"{crossing.begin + 2 * 10**8}ns"
    assert trace_of(regions, form, *interval).totals("region") == {"crossing": (0, 0.1, 0, 0)}


@timelines
def test_gpu_work_has_its_totals_and_its_launches(gpu_run, form):
    trace = trace_of(gpu_run, form)
    assert_totals(gpu_run, "gpu-kernels", trace.totals("gpu"))
    assert_totals(gpu_run, "gpu-api", trace.totals("cuda"))
    assert_mpi_totals(gpu_run, trace)
    assert Counter(pair for pair in trace.launches if "[" not in pair[1]) == {
        ("cudaLaunchKernel", "stencil"): 120,
        ("cudaLaunchKernel", "pack"): 120,
        ("cudaGraphLaunch", "node"): 600,
    }
    kernels = sorted((s for s in trace.of("gpu") if s.name == "stencil"), key=lambda s: s.begin)
    interval = "--from", f"{kernels[20].begin + 1000}ns", "--to", f"{kernels[70].begin + 1000}ns"
    assert_totals(
        gpu_run, "gpu-kernels", trace_of(gpu_run, form, *interval).totals("gpu"), *interval
    )


def test_gpu_copies_and_folded_gpu_time_have_their_totals(gpu_run):
    sql = (
        "SELECT lower(replace(label, '-', ' ')), count(*), sum(bytes) FROM"
        " CUPTI_ACTIVITY_KIND_MEMCPY JOIN ENUM_CUDA_MEMCPY_OPER ON id = copyKind GROUP BY 1"
    )
    copies = query(export(gpu_run, "sqlite")[0], sql)
    assert copies
    for direction, count, size in copies:
        own = [row for row in gpu_run.rows("gpu-copies") if direction in row["name"]]
        assert (count, size) == (sum(r["calls"] for r in own), sum(r["bytes"] for r in own))
    stacks = read_folded(export(gpu_run, "folded", "--gpu-time")[0])
    stencil = sum(time for stack, time in stacks.items() if stack.endswith("compute;stencil"))
    assert stencil == approx(60 * 0.001 + 60 * 0.002, rel=1e-3)


@pytest.mark.parametrize("seed, threads", [(11, 1), (12, 2)])
def test_random_program_has_its_messages_in_every_format(work, seed, threads):
    random_program = RandomProgram(seed, 3, threads)
    run = work.profile(3, random_program.compile(work.folder, OPENMPI))
    for form in TIMELINES:
        trace = trace_of(run, form)
        assert trace.matrix() == random_program.matrix(), form
        assert_mpi_totals(run, trace)


def test_profile_mode_has_only_totals_and_says_so(work):
    run = work.profile(2, "--mode", "profile", program())
    for form in TIMELINES:
        assert "Ranks 0-1: what was recorded in profile mode" in export(run, form)[1]
    for form in "chrome", "otf2":
        gaps = {(each.rank, each.name) for each in trace_of(run, form).of("gap")}
        assert gaps == {(0, "<profile mode>"), (1, "<profile mode>")}
    sql = "SELECT sum(calls) FROM PROFILE JOIN StringIds ON id = nameId WHERE value = 'MPI_Bcast'"
    assert query(export(run, "sqlite")[0], sql) == [(2 * STEPS,)]
    stacks = read_folded(export(run, "folded")[0])
    assert sum(stacks.values()) == approx(sum(run.column("flat", "self_s")), abs=2e-6)


def test_counter_tracks_equal_the_report(work):
    run = work.profile(2, "--papi", "off", "--counters", "os", program())
    bins = run.rows("counter-timeline")
    assert {(b["rank"], b["counter"]) for b in bins} >= {(0, "task-clock"), (1, "task-clock")}
    expected = {(b["rank"], b["counter"], round(b["begin_s"] * 1e9)): b["per_second"] for b in bins}
    names = {b["counter"] for b in bins}
    for form in TIMELINES:
        trace = trace_of(run, form)
        found = {point[:3]: point[3] for point in trace.points if point[1] in names}
        assert {key: found.pop(key) for key in expected} == approx(expected, rel=1e-4), form
        assert set(found.values()) <= (set() if form == "sqlite" else {0}), "only a track's ends"
        assert_mpi_totals(run, trace)


@timelines
def test_memory_track_has_the_recorded_readings(run, form):
    readings = {
        (row["rank"], round(row["time_s"] * 1e9)): row["resident_bytes"]
        for row in run.rows("memory-timeline")
    }
    points = [point for point in trace_of(run, form).points if point[1] == "resident memory"]
    assert len(readings) > RANKS
    assert {(rank, time): value for rank, _, time, value in points} == approx(readings, rel=1e-4)


def area(points, end_ns):
    """Under a track whose every value holds until the next, in seconds times its unit."""
    ends = [time for time, _ in points[1:]] + [max(end_ns, points[-1][0])]
    return sum(value * (end - time) for (time, value), end in zip(points, ends)) / 1e9


def test_core_tracks_have_the_readings_and_the_mean_of_the_report(run):
    with h5py.File(run.folder / "merged.h5", "r") as file:
        uses = [u for u in file["core_use"][:] if u["user_ns"] + u["system_ns"] + u["idle_ns"]]
    assert uses
    readings, weights = {}, defaultdict(dict)
    for use in uses:
        key = use["rank"], f"core {use['core']} busy", use["begin"]
        busy_ns = use["user_ns"] + use["system_ns"]
        weights[use["core"]][key] = busy_ns + use["idle_ns"]
        readings[key] = 100 * busy_ns / (busy_ns + use["idle_ns"])
    for form in TIMELINES:
        found = {point[:3]: point[3] for point in trace_of(run, form).points}
        assert {key: found[key] for key in readings} == approx(readings, rel=1e-4), form
        means = {
            core: sum(found[key] * ns for key, ns in own.items()) / sum(own.values())
            for core, own in weights.items()
        }
        assert means == {r["core"]: approx(r["busy_percent"], abs=0.01) for r in run.rows("cores")}


def test_gpu_activity_tracks_hold_while_the_device_was_sampled(work):
    require_gpu_metrics()
    run = work.profile_serial("--gpu-metrics", "device", gpu_program("gpu_metrics.c"), "lingers")
    report = run.rows("gpu-activity")
    assert run.row("gpu-activity", track="SM active")["mean"] == approx(75)
    end_ns = round(run.row("ranks")["end_s"] * 1e9)
    for form in "chrome", "otf2":
        tracks = trace_of(run, form).tracks()
        for row in report:
            found = area(tracks[0, f"GPU 0 {row['track']}"], end_ns)
            assert found == approx(row["mean"] * row["sampled_s"], rel=0.01), (form, row)
    sql = (
        "SELECT metricName, avg(value), sum(end - timestamp) / 1e9 FROM GPU_METRICS"
        " JOIN TARGET_INFO_GPU_METRICS USING (typeId, metricId) WHERE typeId = 0 GROUP BY 1"
    )
    found = {name: values for name, *values in query(export(run, "sqlite")[0], sql)}
    sampled_s = approx(report[0]["sampled_s"], rel=0.01)
    assert len(found) == len(report)
    assert found["SMs Active [Throughput %]"] == [approx(75), sampled_s]
    assert found["DRAM read [B/s]"] == [approx(1e12), sampled_s]


def assert_sites(run, trace, kind):
    expected = defaultdict(lambda: [0, 0])
    for row in run.rows("osrt-sites"):
        if row["kind"] == kind:
            expected[row["name"]][0] += row["calls"]
            expected[row["name"]][1] += row["total_s"]
    assert expected
    assert {name: sums[:2] for name, sums in trace.totals(kind).items()} == {
        name: (calls, seconds(total_s, calls)) for name, (calls, total_s) in expected.items()
    }


@timelines
def test_os_calls_are_on_their_named_threads(run, form):
    trace = trace_of(run, form)
    assert_sites(run, trace, "os")
    sleeps = [each for each in trace.of("os") if each.name == "usleep"]
    assert all(each.end - each.begin >= 0.99 * SLEEP_NS for each in sleeps)
    name = ODD_THREAD_NAME_SPELT if form == "otf2" else ODD_THREAD_NAME
    helpers = [row for row in run.rows("threads") if row["name"] == ODD_THREAD_NAME]
    assert len(helpers) == RANKS
    assert {(s.rank, s.thread) for s in sleeps} == {
        (r["rank"], f"{name} {r['tid']}") for r in helpers
    }
    assert {each.thread for each in trace.of("os") if each.name == "pthread_join"} == {"main"}


def test_openmp_waits_equal_the_report(work):
    program = build("openmp.c", None, "-fopenmp")
    run = work.profile_serial(program, "planted", env={"OMP_WAIT_POLICY": "passive"})
    planted_s = run.printed["barrier"]
    for form in TIMELINES:
        trace = trace_of(run, form)
        assert_sites(run, trace, "openmp")
        assert trace.totals("openmp")["<omp barrier>"][1] >= 0.9 * planted_s
        assert len({each.thread for each in trace.of("openmp")}) == 3


def test_one_sided_calls_have_their_targets_and_completions(work):
    run = work.profile(2, build("mpi3_features.c", OPENMPI), "one_sided")
    for form in TIMELINES:
        assert_mpi_totals(run, trace_of(run, form))
    trace = trace_of(run, "otf2")
    assert trace.accesses == [
        ("MPI_Put", 1, "RMA_PUT", "MPI_Put"),
        ("MPI_Get", 1, "RMA_GET", "MPI_Get"),
        ("MPI_Accumulate", 1, "RMA_ATOMIC", "MPI_Accumulate"),
        ("MPI_Get_accumulate", 1, "RMA_ATOMIC", "MPI_Get_accumulate"),
        ("MPI_Fetch_and_op", 1, "RMA_ATOMIC", "MPI_Fetch_and_op"),
        ("MPI_Rput", 1, "RMA_PUT", "MPI_Wait"),
        ("MPI_Rget", 1, "RMA_GET", "MPI_Wait"),
    ]
    assert sorted(each[1:3] for each in trace.collectives if each[0] == "window") == [
        (rank, operation) for rank in (0, 1) for operation in ("BARRIER", "DESTROY_HANDLE")
    ]
    alone = trace_of(run, "otf2", "--ranks", 0)
    assert not alone.accesses
    assert_mpi_totals(run, alone, "--ranks", 0)


def documented_queries():
    return dict(re.findall(r"```sql\n-- (.*?)\n(.*?)```", MANUAL.read_text(), re.S))


def test_sqlite3_runs_the_documented_queries(run, gpu_run):
    require("sqlite3", "sqlite3")
    databases = [export(each, "sqlite")[0] for each in (run, gpu_run)]
    answers = {}
    for title, sql in documented_queries().items():
        outputs = [execute(["sqlite3", "-bail", "-json", path, sql]).stdout for path in databases]
        answers[title] = [json.loads(output or "[]") for output in outputs]
        assert any(answers[title]), title

    def columns(table, *names):
        return {tuple(row[name] for name in names) for row in table}

    names = "name", "calls", "bytes_sent"
    assert columns(answers["Time in MPI"][0], *names) == columns(run.rows("mpi"), *names)
    names = "src", "dst", "messages", "bytes"
    assert columns(answers["Messages"][0], *names) == columns(run.rows("messages"), *names)
    assert ("stencil", 120) in columns(answers["Kernels"][1], "name", "calls")
    assert answers["Hot functions"][0][0]["name"] in ("compute", "odd;name\ufffd 12")


def test_every_table_exists_and_is_documented(run):
    database = export(run, "sqlite")[0]
    manual = MANUAL.read_text()
    tables = {
        name for (name,) in query(database, "SELECT name FROM sqlite_master WHERE sql NOTNULL")
    }
    assert [name for name in tables if f"`{name}`" not in manual] == []
    assert query(database, "SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL") == [(0,)]
    sql = "SELECT value FROM META_DATA_EXPORT WHERE name = 'EXPORT_SCHEMA_VERSION'"
    assert query(database, sql) == [("1",)]


def test_shared_tables_have_all_the_columns_of_nsight_systems(run):
    theirs = nsys_export()
    ours = export(run, "sqlite")[0]
    listing = "SELECT name FROM sqlite_master WHERE type = 'table'"
    shared = {name for (name,) in set(query(ours, listing)) & set(query(theirs, listing))}
    assert {"StringIds", "NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_KERNEL"} <= shared
    for table in shared:
        sql = f"SELECT name, type FROM pragma_table_info('{table}')"
        assert set(query(theirs, sql)) <= set(query(ours, sql)), table
        if table.startswith("ENUM_"):
            sql = f"SELECT * FROM {table}"
            assert set(query(ours, sql)) <= set(query(theirs, sql)), table
