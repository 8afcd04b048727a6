"""The shipped CUDA collector, fed by the mock with the scenarios of programs/gpu/gpu.c."""

import signal

import pytest
from pytest import approx

from support.gpu import (
    NONE,
    Direction,
    Flag,
    Kind,
    RankFile,
    gpu_program,
    launch_paths,
    mock_faults,
    totals,
)
from support.testbed import cluster

STEPS, NODES, HALO_BYTES, MIB = 60, 5, 64000, 1 << 20
COPY_S = 1e-6 + HALO_BYTES / 16 * 1e-9
TWO_NODES = "-N 2 --offsets 3600,18000.25 --drift 0,100 --wall 0.3,41.5"


def seconds(value):
    """Exact but for the rank's drift and the rounding to its ticks."""
    return approx(value, rel=1e-3)


def solver_kernels(rank):
    """(name, seconds) in the order of their launches."""
    return [("stencil", 1e-3 * (rank + 1)), ("pack", 50e-6), *[("node", 20e-6)] * NODES] * STEPS


def solve(work, **settings):
    variables = [f"{name}={value}" for name, value in mock_faults(**settings).items()]
    command = "env", *variables, "hprof-run", "--clock", "monotonic", gpu_program(), "solver"
    run = work.only_run(cluster(work, TWO_NODES, "-n", 2, *command))
    run.assert_whole(2, messages=2 * STEPS)
    assert run.summary["hosts"] == 2
    return run


@pytest.mark.parametrize(
    "settings",
    [{}, {"reorder": 1, "drop": 11, "zero": 13, "reverse": 17}, {"reorder": 1, "early": 300000}],
    ids=["orderly", "reordered-dropped-untimed", "too-early"],
)
def test_work_keeps_its_times_and_paths_on_nodes_with_different_clocks(work, settings):
    run = solve(work, **settings)

    def hit(fault, number):
        return fault in settings and number % settings[fault] == 0

    for rank in 0, 1:
        calls, time, untimed = {}, {}, 0
        for number, (name, length) in enumerate(solver_kernels(rank), 1):
            if not hit("drop", number):
                timed = not hit("zero", number) and not hit("reverse", number)
                calls[name] = calls.get(name, 0) + 1
                time[name] = time.get(name, 0) + length * timed
                untimed += not timed
        assert totals(run, "gpu-kernels", "calls", rank) == calls
        assert totals(run, "gpu-kernels", "total_s", rank) == seconds(time)
        copies = [(r["calls"], r["bytes"], r["total_s"]) for r in run.rows("gpu-copies", rank)]
        assert copies == [(STEPS, STEPS * HALO_BYTES, seconds(STEPS * COPY_S))] * 2

        file = RankFile(run, rank)
        assert file.lost == len(solver_kernels(rank)) - sum(calls.values())
        assert file.count(Kind.KERNEL, Flag.UNTIMED) == untimed
        assert (file.of(Kind.KERNEL)["graph"] != 0).sum() == calls["node"]
        file.assert_follows_launches()
        # A wrong conversion of the clock would hide behind the shifting.
        assert (file.count(Kind.KERNEL, Flag.SHIFTED) > 0) == ("early" in settings)
        kernels = file.of(Kind.KERNEL)[file.of(Kind.KERNEL)["begin"] > 0]
        assert (kernels["begin"] - kernels["launched"]).min() < 100000, "the mock takes 5 us"

        paths = launch_paths(run, rank)
        for *path, count in (
            ("compute", "stencil", calls["stencil"]),
            ("exchange", "pack", calls["pack"]),
            ("smooth", "node", calls["node"]),
            ("exchange", "[copy device to host]", STEPS),
            ("exchange", "[copy host to device]", STEPS),
        ):
            assert paths[("main", "solver", *path)] == count
    uuids = [f.text(f.devices["uuid"][0]) for f in (RankFile(run, 0), RankFile(run, 1))]
    assert uuids[0] != uuids[1]


@pytest.fixture
def everything(work):
    return work.profile_serial("--cuda-memory-usage", gpu_program(), "everything")


def test_every_kind_of_record_reaches_the_rank_file(everything):
    file = RankFile(everything)
    shape = "device", "grid", "block", "registers", "static_shared_bytes", "dynamic_shared_bytes"
    assert file.values(Kind.KERNEL, *shape, "local_bytes_per_thread") == [
        (0, [3000, 1, 1], [32, 1, 1], 40, 512, 0, 24),
        (1, [70, 2, 3], [64, 4, 1], 40, 512, 1024, 24),
    ]
    assert file.values(Kind.COPY, "bytes", "direction", "flags") == [
        (4096, Direction.WITHIN_DEVICE, Flag.ASYNC),
        (8192, Direction.BETWEEN_DEVICES, Flag.ASYNC),
    ]
    assert file.values(Kind.MEMSET, "bytes") == [(MIB,)]
    assert file.values(Kind.MIGRATION, "bytes", "direction") == [
        (65536, Direction.TO_DEVICE),
        (65536, Direction.TO_HOST),
    ]
    assert file.values(Kind.FAULT, "bytes", "direction", "device", "flags") == [
        (1, Direction.TO_HOST, NONE, Flag.MANAGED),
        (3, Direction.TO_DEVICE, 0, Flag.MANAGED),
    ]
    freed = [(HALO_BYTES, Flag.PINNED), (MIB, 0), (MIB, Flag.MANAGED)]
    assert file.values(Kind.FREE, "bytes", "flags") == freed
    assert file.values(Kind.ALLOCATE, "bytes", "flags") == [*freed, (3 * MIB, 0)]
    assert file.values(Kind.SYNC, "device") == [(0,), (0,)]
    for kind in set(Kind) - {Kind.MIGRATION, Kind.FAULT}:
        assert (file.of(kind)["launched"] > 0).all(), kind

    assert [file.text(name) for name in file.devices["name"]] == ["Mock GPU"] * 2
    assert [file.text(uuid)[30:] for uuid in file.devices["uuid"]] == ["a0", "a1"]
    assert file.devices["multiprocessors"].tolist() == [132, 132]
    assert int(file.metadata["cupti_version"]) >= 18


def test_hprofs_own_thread_is_not_the_programs(everything):
    assert everything.row("threads", name="hprof-flush")["role"] == "library"


def test_only_outermost_calls_count_and_have_plain_names(everything):
    calls = totals(everything, "gpu-api")
    assert calls.pop("cudaStreamQuery") >= 1
    once = """cudaStreamCreate cudaMallocHost cudaMallocManaged cudaMemset cudaMemcpyAsync
        cudaMemcpyPeerAsync cuLaunchKernel cudaLaunchKernel cudaDeviceSynchronize cudaFreeHost"""
    # The first cudaSetDevice of three is under way when the collector arrives.
    twice = "cudaMalloc cudaFree cudaSetDevice"
    assert calls == dict.fromkeys(once.split(), 1) | dict.fromkeys(twice.split(), 2)


def test_copies_know_their_host_memory(work):
    file = RankFile(work.profile(1, gpu_program(), "solver"))
    assert set(file.values(Kind.COPY, "direction", "flags")) == {
        (Direction.TO_DEVICE, Flag.PAGEABLE),
        (Direction.TO_HOST, Flag.PINNED | Flag.ASYNC),
    }
    assert len(file.of(Kind.ALLOCATE)) == 0, "these need --cuda-memory-usage"


def test_work_launched_inside_mpi_belongs_to_the_mpi_call(work):
    run = work.profile(2, gpu_program(), "inside_mpi")
    launched = run.launch.stdout.count("launched\n")
    assert totals(run, "gpu-kernels") == {"stencil": launched}
    assert launch_paths(run)["main", "inside_mpi", "MPI_Allreduce", "stencil"] == launched
    assert "cudaLaunchKernel" not in totals(run, "gpu-api")


def test_launches_from_several_threads_are_all_recorded(work):
    run = work.profile_serial(gpu_program(), "threads", env=mock_faults(reorder=1))
    assert totals(run, "gpu-kernels") == {"stencil": 12000}
    assert totals(run, "gpu-api")["cudaLaunchKernel"] == 12000
    RankFile(run).assert_follows_launches()


def test_a_million_kernels_are_recorded_or_counted_as_lost(work):
    run = work.profile_serial(gpu_program(), "flood", env=mock_faults(drop=1001, zero=997))
    file = RankFile(run)
    recorded = sum(totals(run, "gpu-kernels").values())
    assert recorded + file.lost == 10**6 and run.summary["events_lost"] == 0
    assert file.lost >= 10**6 // 1001 and recorded > 10**5
    file.assert_follows_launches()


def test_a_kernel_still_running_at_exit_counts_without_a_time(work):
    run = work.profile_serial(gpu_program(), "unfinished")
    assert totals(run, "gpu-kernels") == {"stencil": 10, "pack": 1}
    assert run.row("gpu-kernels", name="stencil")["total_s"] == seconds(100e-6)
    assert run.row("gpu-kernels", name="pack", untimed=1)["total_s"] is None


def test_regular_flushes_leave_a_long_kernel_its_time(work):
    run = work.profile_serial(gpu_program(), "long_kernel")
    assert totals(run, "gpu-kernels", "total_s") == seconds({"pack": 1.2})
    assert 1 < totals(run, "gpu-api", "total_s")["cudaDeviceSynchronize"] < 3


def test_a_killed_job_keeps_its_kernels(work):
    run = work.profile_serial(gpu_program(), "killed", status=-signal.SIGKILL)
    assert totals(run, "gpu-kernels") == {"stencil": 10}


@pytest.mark.parametrize("scenario", ["reset", "forks"])
def test_kernels_count_on_both_sides_of_a_reset_or_a_fork(work, scenario):
    assert totals(work.profile_serial(gpu_program(), scenario), "gpu-kernels") == {"stencil": 15}


@pytest.mark.parametrize(
    "options, kernels",
    [
        (["--capture-range", "cudaProfilerApi"], {"stencil": 20}),
        ([], {"stencil": 20, "pack": 3}),
        (["--mode", "profile"], {"stencil": 20, "pack": 3}),
        (["--trace", "mpi"], {}),
    ],
    ids=["range", "all", "totals", "no-cuda"],
)
def test_options_choose_the_kernels(work, options, kernels):
    run = work.profile_serial(*options, gpu_program(), "profiler_range")
    assert totals(run, "gpu-kernels") == kernels
    assert totals(run, "gpu-api").get("cudaLaunchKernel", 0) == sum(kernels.values())


def test_a_profiler_range_does_not_turn_cuda_on(work):
    options = "--trace", "mpi", "--capture-range", "cudaProfilerApi"
    run = work.profile(1, *options, gpu_program(), "range_around_mpi")
    assert run.calls() == {"MPI_Barrier": (1, 0, 0)}
    assert run.rows("gpu-kernels") == run.rows("gpu-api") == []


@pytest.mark.parametrize("options, migrations", [([], 0), (["--cuda-memory-usage"], 2)])
def test_unified_memory_counters_wait_for_managed_memory(work, options, migrations):
    run = work.profile_serial(*options, gpu_program(), "managed_variable")
    assert len(RankFile(run).of(Kind.MIGRATION)) == migrations


def test_managed_memory_starts_its_counters(work):
    assert len(RankFile(work.profile_serial(gpu_program(), "everything")).of(Kind.MIGRATION)) == 2


def test_work_belongs_to_every_started_range_that_is_open(work):
    run = work.profile_serial(gpu_program(), "started_ranges")
    launched = {"outer": 1 + 2 + 4, "inner": 2 + 4 + 8, "pushed": 4}
    assert totals(run, "regions", "gpu_calls") == launched
    assert totals(run, "regions", "gpu_s") == seconds({k: n * 10e-6 for k, n in launched.items()})
