"""Calls of the C library, and what the kernel says of threads, cores and memory."""

import os
import signal
import time

import pytest
from pytest import approx

from support.failures import Recorder, await_value, started
from support.hprof import BUILD, HPROF_RUN, Workspace, rank_file
from support.machine import require_schedstat, require_second_core
from support.mpi import OPENMPI
from support.programs import LIBRARY, build, exported_symbols, marked_line
from support.shell import execute, unwrapped

MIB = 1 << 20
FORTIFIED = "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"


def record(factory, *arguments):
    *options, scenario = arguments
    work = Workspace(factory.mktemp(scenario))
    return work.profile_serial(*options, build("blocking.c"), scenario)


def calls_of(run):
    return {row["name"]: row["calls"] for row in run.rows("osrt")}


def files_of(run):
    rows = run.rows("io")
    return {os.path.basename(r["file"]): (r["bytes_written"], r["bytes_read"]) for r in rows}


@pytest.fixture(scope="module", params=["trace", "profile"])
def blocked(request, tmp_path_factory):
    return record(tmp_path_factory, "--mode", request.param, "planted")


@pytest.fixture(scope="module")
def oversubscribed(tmp_path_factory):
    return record(tmp_path_factory, "oversubscribed")


@pytest.mark.parametrize(
    "name, caller, mark",
    [("read", "await_input", "read"), ("pthread_mutex_lock", "await_lock", "lock")],
)
def test_planted_blocking_is_recovered_with_its_stack(blocked, name, caller, mark):
    truth = approx(blocked.printed[name], rel=0.1)
    path = f"main;planted;{caller};{name}"
    row = blocked.row("osrt", name=name)
    assert (row["total_s"], row["max_s"], row["off_cpu_s"], row["caller"]) == (*[truth] * 3, caller)
    assert blocked.row("tree", path=path)["self_s"] == truth
    site = blocked.row("osrt-sites", path=path)
    assert (site["total_s"], site["line"]) == (truth, marked_line("blocking.c", mark))


def test_a_helper_thread_shows_its_blocking_but_does_not_dilute_the_profile(blocked):
    truth = blocked.printed["pthread_cond_timedwait"]
    site = blocked.row("osrt-sites", path="await_condition;pthread_cond_timedwait")
    assert site["total_s"] == approx(truth, rel=0.1)
    assert blocked.row("osrt", name="pthread_cond_timedwait")["main_thread_s"] == 0
    assert blocked.self_s("pthread_cond_timedwait") < 0.01

    rank = blocked.row("ranks")
    helpers_s = sum(r["running_s"] for r in blocked.rows("threads") if r["role"] != "main")
    assert sum(blocked.column("flat", "self_s")) == approx(rank["wall_s"] + helpers_s, abs=0.03)
    assert (rank["compute_s"], rank["mpi_s"]) == (approx(0.2, abs=0.03), 0)
    assert rank["off_cpu_s"] == approx(rank["wall_s"], abs=0.03)


def test_threads_say_what_they_were_blocked_on(blocked):
    idler = blocked.row("threads", name="idler")
    assert idler["blocked_on"] == "poll" and idler["running_s"] < 0.01
    assert blocked.row("osrt", name="poll")["total_s"] == approx(idler["wall_s"], abs=0.1)
    holder = blocked.row("threads", blocked_on="usleep")
    assert holder["running_s"] == approx(0.2, rel=0.1)
    assert holder["blocked_s"] >= 0.3 * 0.9


@pytest.mark.parametrize("blocked", ["trace"], indirect=True)
def test_a_time_filter_takes_its_part_of_a_call(blocked):
    end_s = blocked.row("ranks")["end_s"]
    span = "--from", end_s - 0.25, "--to", end_s - 0.15
    (rank,) = blocked.table("ranks", *span)["rows"]
    assert (rank["wall_s"], rank["off_cpu_s"]) == approx((0.1, 0.1), abs=0.01)
    assert "touch the span" in blocked.table("osrt", *span)["notes"][0]


@pytest.mark.parametrize("flags", [(), FORTIFIED], ids=["plain", "fortified"])
def test_counts_and_bytes_are_exact(work, flags):
    run = work.profile_serial(build("blocking.c", None, *flags), "counted")
    assert calls_of(run) == dict(
        open=3, write=302, pwrite=1, fsync=1, close=2, read=200, pread=1, send=1, recv=1, ioctl=1,
        fopen=2, fprintf=5000, fwrite=9000, fputc=7000, fclose=2,
        fscanf=4000, fgets=1000, fread=72, fgetc=7001,
        pthread_mutex_lock=2_000_000, pthread_create=3, pthread_join=3,
    )  # fmt: skip
    assert files_of(run) == {
        "raw.dat": (300_500, 201_000),
        "other.dat": (70, 0),
        "text.dat": (114_000, 114_000),
    }
    assert (work.folder / "raw.dat").stat().st_mode & 0o777 == 0o640 & ~current_umask()


def current_umask():
    os.umask(mask := os.umask(0))
    return mask


def test_the_threshold_chooses_what_is_traced(work):
    run = work.profile_serial("--osrt-threshold", "0", build("blocking.c"), "counted")
    assert run.row("osrt-sites", name="fprintf")["calls"] == 5000
    assert run.row("osrt-sites", name="read")["calls"] == 200


def test_long_calls_are_traced_on_a_shared_core(tmp_path_factory):
    run = record(tmp_path_factory, "long_reads")
    assert run.row("osrt-sites", name="read")["calls"] >= 97


def test_without_osrt_blocking_is_time_off_the_cpu(work):
    run = work.profile_serial("--trace", "mpi,openmp", build("blocking.c"), "planted")
    assert run.rows("osrt") == [] and "--trace" in run.view("osrt")["notes"][0]
    assert run.self_s("<off-cpu>") == approx(run.row("ranks")["wall_s"], abs=0.03)


def test_calls_before_the_delay_do_not_count(work):
    calls = calls_of(work.profile_serial("--delay", 1, build("blocking.c"), "late"))
    assert (calls["write"], calls["pthread_mutex_lock"]) == (100, 100)


def test_floods_keep_exact_counts_and_a_small_file(tmp_path_factory):
    run = record(tmp_path_factory, "--mode", "profile", "flood")
    calls = calls_of(run)
    assert (calls["write"], calls["pthread_mutex_lock"]) == (1_005_000, 700)
    files = files_of(run)
    assert sum(written for written, _ in files.values()) == 15_000 and "<other files>" in files
    assert sum(run.column("threads", "threads")) == 701 and len(run.rows("threads")) == 513
    assert rank_file(run.folder).stat().st_size < MIB


@pytest.mark.parametrize("with_recorder", [False, True], ids=["alone", "with its recorder"])
def test_counts_survive_a_kill(work, with_recorder):
    command = HPROF_RUN, build("blocking.c"), "stuck"
    with started(work, *command) as process, Recorder(work) as recorder:
        await_value((work.folder / "stuck").exists, "the program's calls")
        time.sleep(2 if with_recorder else 0.3)
        if with_recorder:
            recorder.send(signal.SIGKILL)
        process.kill()
        recorder.await_end()
    run = work.only_run()
    assert calls_of(run)["write"] == 1234 and files_of(run) == {"kept.dat": (2468, 0)}
    lock = run.row("osrt", name="pthread_mutex_lock")
    assert lock["calls"] == 2 and lock["total_s"] > 0.2


@pytest.mark.parametrize("options", [(), ("--osrt-threshold", 0), ("--trace", "none")], ids=str)
def test_hazardous_uses_of_the_c_library_work(work, options):
    run = work.profile_serial(*options, build("os_hazards.c", None, "-ldl", "-Wno-nonnull"))
    assert run.launch.stdout == "right\n"
    run.assert_whole(1, messages=0)
    assert run.total_s("after_jumps") == approx(0.2, rel=0.15)
    if "none" not in options:
        assert files_of(run) == {"parent.dat": (3, 0)}
        assert calls_of(run)["pause"] == 1


def test_a_library_keeps_its_own_select_and_send(work):
    program = build("namesakes.c", None, build("namesakes.c", None, *LIBRARY, "-DLIBRARY"))
    run = work.profile_serial(program)
    assert run.launch.stdout == work.execute(program).stdout == "2.5 1.5 0.25, no OpenMP\n"


def test_the_systems_poll_is_found_behind_a_namesake_with_a_version(work):
    library = build("namesakes.c", None, *LIBRARY, "-DLIBRARY", "-Wl,--default-symver")
    bystander = build("namesakes.c", None, *LIBRARY, "-DBYSTANDER")
    run = work.profile_serial(build("namesakes.c", None, "-Wl,--no-as-needed", library, bystander))
    assert run.launch.stdout == "1 ready, 2.5 1.5 0.25, no OpenMP\n"


@pytest.mark.parametrize("library", ["libc.so.6", "libgomp.so.1"])
def test_wrappers_have_every_version_of_the_real_functions(library):
    """A call that asks for another version would go uncounted."""
    ours = exported_symbols(BUILD / "lib/hprof/libhprof.so")
    theirs = exported_symbols(execute(["gcc", f"-print-file-name={library}"]).stdout.strip())
    wrapped = {name for name, version in ours if version}
    wanted = {(name, version) for name, version in theirs if name in wrapped}
    assert len(wanted) > 20 and wanted - ours == set()


def test_calls_inside_mpi_count_once(work):
    run = work.profile(2, build("hybrid.c", OPENMPI, "-fopenmp"))
    assert files_of(run) == {"by-mpi.dat": (8192, 0), "own.dat": (2000, 0)}
    assert calls_of(run) == dict(open=2, pwrite=2, close=2, nanosleep=1, pthread_create=2)
    assert not [p for p in run.column("osrt-sites", "path") if "MPI_" in p]
    sleeper = run.row("ranks", rank=1)
    assert sleeper["mpi_s"] == approx(sum(run.column("mpi", "total_s", 1)))
    assert sleeper["off_cpu_s"] >= 0.3
    assert {"main", "openmp", "library"} == set(run.column("threads", "role"))
    assert run.row("openmp", name="compute")["calls"] == 2
    assert len(run.rows("cores")) == os.cpu_count()
    assert run.summary["core_warning"] is None


def test_threads_split_running_and_waiting_for_a_core(oversubscribed):
    threads = [row for row in oversubscribed.rows("threads") if row["role"] == "thread"]
    assert [row["running_s"] for row in threads] == approx([0.15] * 3, rel=0.15)
    faulter = oversubscribed.row("threads", name="faulter")
    assert faulter["system_s"] > 3 * faulter["user_s"]
    assert threads[0]["user_s"] > 3 * threads[0]["system_s"]
    require_schedstat()
    # Of three equal threads on one core, one waits for nothing at best, and one for both others.
    assert sum(row["runnable_s"] for row in threads) >= 0.45 * 0.9


def test_the_summary_warns_of_threads_that_share_a_core(oversubscribed):
    core = int(oversubscribed.printed["core"])
    row = oversubscribed.row("cores", core=core)
    assert (row["bound_ranks"], row["seen_ranks"]) == ("0", "0") and row["job_s"] >= 0.45 * 0.9
    assert row["busy_percent"] > 20
    require_second_core()
    require_schedstat()
    assert f"threads of rank 0 share core {core} " in oversubscribed.summary["core_warning"]
    assert f"share core {core}" in unwrapped(oversubscribed.merge.stdout)


def test_the_summary_warns_of_ranks_that_share_a_core(work):
    require_second_core()
    core = min(os.sched_getaffinity(0))
    command = "taskset", "-c", core, HPROF_RUN, build("planted.c", OPENMPI), 0, 0.2
    run = work.only_run(work.launch(2, *command))
    assert run.summary["core_warning"].startswith(f"Ranks 0-1 share core {core} ")
    assert run.row("cores", core=core)["bound_ranks"] == "0-1"


def test_resident_memory_has_its_peak_and_its_course(oversubscribed):
    row = oversubscribed.row("memory")
    assert row["peak_bytes"] == approx(200 * MIB, abs=15 * MIB)
    assert row["peak_bytes"] == oversubscribed.summary["peak_resident_bytes"]
    assert row["last_bytes"] < 15 * MIB and "9" in row["over_time"]
    course = oversubscribed.column("memory-timeline", "resident_bytes")
    assert course[0] < 40 * MIB and max(course) >= 200 * MIB


def test_calls_on_pipes_sockets_and_terminals_are_told_from_those_on_files(work):
    run = work.profile_serial("--osrt-threshold=0", build("descriptors.c"))
    arcs = [row for row in run.rows("callgraph") if row["callee"] in ("read", "fgets")]
    modules = {row["caller"]: row["callee_module"] for row in arcs}
    assert not modules.pop("from_file")
    kinds = "pipe", "stream", "fifo", "socket", "event", "terminal"
    assert modules == {f"from_{kind}": "not a file" for kind in kinds}
    assert calls_of(run)["read"] == 6
