"""Whatever the program does, files stay within their limits, and what is reported stays true."""

import os
import random
import re
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.failures import Recorder, await_value, flood, on_small_disk, started
from support.gpu import RankFile, gpu_program, nvtx_flags, require_nvtx, totals
from support.hprof import HPROF_RUN, Workspace, rank_file
from support.mpi import MPICH
from support.programs import LIBRARY, build
from support.shell import finish, lines_with

KIB, MIB = 1 << 10, 1 << 20
MODES = "trace", "profile"
# Steps of flood.c that make one query for each of their count.
QUERYING = "queries", "threads", "live_threads", "paths", "communicators"


def size_of(folder):
    """As `du -b` has it, without what the merge adds."""
    paths = [folder, *folder.rglob("*")]
    return sum(p.lstat().st_size for p in paths if p.name not in ("merged.h5", "report.html"))


def assert_exact(run, steps, printed=0):
    calls, copies = run.calls(), run.summary["ranks"]
    assert run.summary["events_lost"] == 0 and run.summary["complete"] is True, run.said
    queries = sum(steps.get(step, 0) for step in QUERYING)
    assert calls.get("MPI_Type_size", (0,))[0] == queries * copies
    messages = steps.get("messages", 0) * copies
    assert calls.get("MPI_Sendrecv", (0, 0, 0)) == (messages, 8 * messages, 8 * messages)
    written = sum(run.column("io", "bytes_written")) - printed
    assert written == (10 * steps.get("files", 0) + KIB * steps.get("writes", 0)) * copies
    assert not re.search("not reliable|too low", run.said)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "steps",
    [
        {"paths": 30_000},
        {"threads": 1000},
        {"live_threads": 300},
        {"communicators": 4000},
        {"files": 2000},
        {"children": 100},
    ],
    ids=lambda steps: next(iter(steps)),
)
def test_flood_stays_within_the_smallest_limit(work, mode, steps):
    steps |= {"messages": 1000}
    run = work.profile_serial("--mode", mode, "--max-size=128K", *flood(**steps))
    assert rank_file(run.folder).stat().st_size <= 128 * KIB
    assert_exact(run, steps)
    assert len(lines_with("--max-size", run.launch.stderr)) == 1


def test_paths_that_have_no_room_count_under_truncated(work):
    run = work.profile_serial("--max-size=1M", *flood(paths=60_000, computes=3))
    assert MIB // 2 < rank_file(run.folder).stat().st_size <= MIB
    sites = [row for row in run.rows("mpi-sites") if row["name"] == "MPI_Type_size"]
    assert {row["caller"] for row in sites} == {"query", "<truncated>"}
    assert sum(row["calls"] for row in sites) == 60_000
    assert run.self_s("computes") == pytest.approx(0.3, rel=0.3)
    assert "not all call paths had room" in run.said


def test_rank_that_starts_after_a_flood_of_processes_is_counted(work):
    script = work.script("job.sh", 'for i in {1..60}; do /bin/true; done\n"$@"\ntrue')
    run = work.profile_serial("--max-size=128K", script, *flood(queries=77))
    assert rank_file(run.folder).stat().st_size <= 128 * KIB
    assert run.calls() == {"MPI_Type_size": (77, 0, 0)}
    assert run.row("mpi", name="MPI_Init_thread")["calls"] == 1


@pytest.mark.parametrize("mode", MODES)
def test_names_of_regions_and_threads_stay_within_the_limit(work, mode):
    require_nvtx()
    program = build("many_names.c", None, *nvtx_flags())
    run = work.profile_serial("--mode", mode, "--max-size=200K", program, 20_000)
    assert rank_file(run.folder).stat().st_size <= 200 * KIB
    assert sum(run.column("regions", "calls")) == 20_000
    assert {row["calls"] for row in run.rows("regions") if row["name"] != "<truncated>"} == {1}


def test_gpu_work_stays_within_the_limit(work):
    run = work.profile_serial("--max-size=128K", gpu_program(), "flood")
    assert rank_file(run.folder).stat().st_size <= 128 * KIB
    recorded = sum(totals(run, "gpu-kernels").values())
    assert recorded + RankFile(run).lost == 10**6 and recorded > 10**5


def test_chosen_ranks_share_the_limit_of_the_run(work):
    steps = {"paths": 40_000}
    run = work.profile(6, "--ranks=1,4", "--max-run-size=2M", *flood(**steps), mpi=MPICH)
    assert MIB < size_of(run.folder) <= 2 * MIB
    assert run.calls()["MPI_Type_size"] == (80_000, 0, 0)
    assert len(lines_with("--max-run-size", run.launch.stderr)) == 1


def test_run_limit_without_room_for_every_rank_records_the_first(work):
    run = work.profile(4, "--max-run-size=256K", *flood(paths=5000), mpi=MPICH)
    assert size_of(run.folder) <= 256 * KIB
    assert run.column("ranks", "rank") == [0, 1] and run.summary["complete"] is False
    assert run.calls()["MPI_Type_size"] == (10_000, 0, 0)
    assert len(lines_with("--max-run-size", run.launch.stderr)) == 1


def test_totals_go_on_after_the_program_has_used_the_spare_room(work):
    # The program leaves 5% of the disk, which is half of the reserve.
    script = """
        hprof-run -o run "$@" < <(until [[ -s ../waiting ]]; do sleep 0.05; done
            fallocate -l $(($(df -k --output=avail . | tail -1) - 2048))K filler) >../waiting
        df -k --output=avail . | tail -1
        cp -a run .."""
    steps = {"messages": 500_000, "waits": 1, "idles": 22, "paths": 50_000}
    launch = on_small_disk(work, "40m", script, *flood(**steps))
    assert int(launch.stdout) > 1024 + 512
    assert len(lines_with("nearly full", launch.stderr)) == 1
    assert_exact(work.only_run(launch), steps, printed=len("1\ndone\n"))


@pytest.mark.parametrize("left_kib", [40, 0])
def test_counts_are_exact_after_a_brief_shortage_of_space(work, left_kib):
    # The queries come during the shortage, and the messages after it.
    script = f"""
        hprof-run -o run "$@" < <(until [[ -s ../waiting ]]; do sleep 0.05; done
            fallocate -l $(($(df -k --output=avail . | tail -1) - {left_kib}))K filler
            (sleep 3; rm filler) >/dev/null &) >../waiting
        cp -a run .."""
    steps = {"waits": 1, "idles": 15, "queries": 2000, "computes": 20, "messages": 2000}
    launch = on_small_disk(work, "20m", script, *flood(**steps))
    assert "cannot write" not in launch.stderr
    assert_exact(work.only_run(launch), steps, printed=len("1\ndone\n"))


def test_runs_that_share_a_disk_leave_the_jobs_room(work):
    script = """
        for job in 1 2 3 4; do
            hprof-run -o run$job "$@" >../waiting$job < <(
                until [[ $(cat ../waiting? | wc -l) == 4 ]]; do sleep 0.05; done) &
        done
        wait
        df -k --output=avail . | tail -1
        cp -a run1 ../run"""
    steps = {"waits": 1, "paths": 60_000}
    launch = on_small_disk(work, "12m", script, *flood(**steps))
    # 4 to 5 MiB stay, of which 1.2 MiB is the reserve.
    assert int(launch.stdout) > 3 * 1024
    assert_exact(work.only_run(launch), steps, printed=len("1\ndone\n"))


@pytest.mark.parametrize("disk, limit", [("2m", "100G"), ("100m", "1M")])
def test_ranks_that_are_not_told_the_size_of_the_job_share_the_limits(work, disk, limit):
    script = f"""
        for rank in {{0..39}}; do
            PALS_RANKID=$rank PALS_APID=job hprof-run -o run --max-run-size={limit} sleep 1 &
        done
        wait
        cp -a run .."""
    launch = on_small_disk(work, disk, script)
    assert size_of(work.folder / "run") <= MIB
    assert work.only_run(launch).column("ranks", "rank")[:3] == [0, 1, 2]


@pytest.mark.parametrize("seed", range(int(os.getenv("STRESS_RUNS", 3))))
def test_random_floods_stay_within_random_limits(work, seed):
    choose = random.Random(seed)
    maxima = {
        "paths": 20_000,
        "threads": 300,
        "live_threads": 50,
        "communicators": 1500,
        "files": 500,
    }
    maxima |= {"children": 10, "queries": 200_000, "messages": 100}
    steps = {step: choose.randint(1, maxima[step]) for step in choose.sample(sorted(maxima), 4)}
    ranks, disk = choose.randint(1, 3), choose.randint(1500, 6000) * KIB
    file_limit, run_limit = choose.randint(128, 900) * KIB, choose.randint(400, 3000) * KIB
    options = f"--max-size={file_limit}", f"--max-run-size={run_limit}"
    command = HPROF_RUN, "-o", "run", "--mode", choose.choice(MODES), *options
    steps["writes"] = disk * 4 // 10 // KIB // ranks
    command += (*flood(**steps),)
    script = """
        "$@"
        rm output
        cp -a run .."""
    launch = on_small_disk(work, disk, script, *MPICH.launcher(), "-n", ranks, *command)
    assert launch.stdout == "done\n"
    run = work.only_run(launch)
    assert size_of(run.folder) <= run_limit
    assert max(path.stat().st_size for path in run.folder.glob("ranks/*")) <= file_limit
    assert run.summary["ranks"] == ranks
    assert_exact(run, steps)


def under_quota(work, *command, ranks=2, **quota):
    env = {f"QUOTA_{name.upper()}": value for name, value in quota.items()}
    env |= {"LD_PRELOAD": build("quota.c", None, *LIBRARY), "QUOTA_FOLDER": work.folder}
    return work.launch(ranks, HPROF_RUN, "-o", "run", *command, mpi=MPICH, env=env)


@pytest.mark.parametrize(
    "quota",
    [{"type": 0}, {"type": 1}, {"type": 2}, {"type": 0, "lustre": 1}, {"type": 2, "lustre": 1}],
    ids=["user", "group", "project", "lustre-user", "lustre-project"],
)
def test_mock_quota_leaves_the_job_half(work, quota):
    (work.folder / "earlier").write_bytes(bytes(MIB))
    run = work.only_run(under_quota(work, *flood(paths=20_000), kib=3 * 1024, **quota))
    assert size_of(run.folder) <= MIB
    assert_exact(run, {"paths": 20_000})
    assert len(lines_with("quota", run.launch.stderr)) == 1


def test_mock_quota_of_files_leaves_the_job_its_reserve(work):
    for number in range(92):
        (work.folder / f"earlier-{number}").touch()
    launch = under_quota(work, *flood(queries=1), type=0, files=100)
    assert launch.stdout == "done\n" and len(lines_with("quota", launch.stderr)) == 1
    assert list(work.folder.glob("run/*/*")) == []


def test_recorder_that_runs_short_of_memory_keeps_exact_counts(work):
    steps = {"paths": 100_000, "threads": 100}
    command = HPROF_RUN, *flood(idles=1, waits=1, **steps)
    with started(work, "prlimit", f"--as={1 << 40}", *command) as process:
        assert process.stdout.readline() == "1\n"
        with Recorder(work) as recorder:
            status = Path(f"/proc/{recorder.pid}/status").read_text()
            in_use = KIB * int(re.search(r"VmSize:\s*(\d+)", status)[1])
            work.execute("prlimit", f"--pid={recorder.pid}", f"--as={in_use + 8 * MIB}")
            launch = finish(process)
    assert len(lines_with("ulimit -v", launch.stderr)) == 1
    assert_exact(work.only_run(launch), steps)


def test_totals_lose_two_seconds_at_most_and_do_not_grow(work):
    """In profile mode, and at the same time in a run that has reached its limit."""
    cases = {"profile": ("--mode=profile", {}), "limit": ("--max-size=128K", {"paths": 20_000})}
    places = [Workspace(work.folder / name) for name in cases]
    with ExitStack() as stack:
        processes = []
        for place, (option, before) in zip(places, cases.values()):
            place.folder.mkdir()
            command = HPROF_RUN, option, *flood(**before, appends=10**6)
            processes.append(stack.enter_context(started(place, *command)))
        logs = [await_value(lambda p=p: list(p.folder.glob("log")), "a log")[0] for p in places]
        recorders = [stack.enter_context(Recorder(place)) for place in places]
        # In profile mode, tables that only grow get rows after about 7, 11 and 17 s.
        sizes = []  # every quarter of a second
        for _ in range(42):
            time.sleep(0.25)
            files = zip(logs, (recorder.file for recorder in recorders))
            sizes.append([(log.stat().st_size, file.stat().st_size) for log, file in files])
        for recorder, process in zip(recorders, processes):
            recorder.send(signal.SIGKILL)
            process.kill()
    for place, log, history in zip(places, logs, zip(*sizes)):
        run, least, most = place.only_run(), history[-9][0], log.stat().st_size
        assert least <= sum(run.column("io", "bytes_written")) <= most
        assert least // 100 <= run.row("osrt", name="write")["calls"] <= most // 100 + 1
        assert run.row("threads", role="main")["wall_s"] >= 10.5 - 2
        assert "not reliable" not in run.said
        assert history[-1][1] <= history[14][1] + 8 * KIB
