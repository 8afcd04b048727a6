"""Threads, one-sided calls, files, spawning and the newer parts of MPI."""

import fnmatch
import re

import pytest
from pytest import approx

from support.hprof import BUILD, HPROF_RUN
from support.machine import skip_for_lack_of
from support.programs import build, exported_names
from support.random_program import RandomProgram
from support.shell import ROOT, execute

PROFILING_NAME = r"PMPI_\w+|PMPIX_\w+_init$"


def excused_patterns():
    lines = (ROOT / "mpiwrap/unwrapped.txt").read_text().splitlines()
    entries = [line.split(None, 1) for line in lines if line.strip() and not line.startswith("#")]
    assert all(len(entry) == 2 for entry in entries), "every pattern needs its reason"
    return [pattern for pattern, _ in entries]


def test_every_function_is_wrapped_or_excused(mpi):
    loaded = execute(["ldd", build("ring.c", mpi)]).stdout
    (library,) = re.findall(r"libmpi(?:ch|_abi)?\.so\S* => (\S+)", loaded)
    functions = {name[1:] for name in exported_names(library) if re.match(PROFILING_NAME, name)}
    assert len(functions) > 400
    for pattern in excused_patterns():
        functions -= set(fnmatch.filter(functions, pattern))
    assert len(functions) > 350, "a pattern excuses far too much"
    wrapped = exported_names(BUILD / "lib/hprof/libhprof.so")
    assert {name for name in functions if not {name, f"P{name}"} <= wrapped} == set()


@pytest.mark.parametrize(
    "seed, ranks, threads", [(1, 5, 1), (2, 4, 1), (3, 3, 2), (4, 4, 2), (5, 2, 4)]
)
def test_random_program_has_the_predicted_matrix(work, mpi, seed, ranks, threads):
    program = RandomProgram(seed, ranks, threads)
    run = work.profile(ranks, program.compile(work.folder, mpi), mpi=mpi)
    assert run.matrix() == program.matrix()
    run.assert_whole(ranks, messages=sum(program.messages.values()))
    for rank in range(ranks):
        arrived = sum(size for (_, target), size in program.bytes.items() if target == rank)
        assert sum(run.column("mpi", "bytes_received", rank)) == arrived


def test_threads_keep_their_own_calls(work, mpi):
    run = work.profile(2, build("threads.c", mpi), "side_by_side", mpi=mpi)
    counts = [200 + thread for thread in range(4)]
    run.assert_whole(2, messages=sum(counts))
    size = sum(count * 4 * (thread + 1) for thread, count in enumerate(counts))
    assert run.matrix() == {(0, 1): (sum(counts), size)}
    assert run.calls(1)["MPI_Test"][2] == size
    for rank, name in enumerate(("MPI_Isend", "MPI_Irecv")):
        rows = [row for row in run.rows("tree", rank) if row["path"].endswith(name)]
        by_thread = {re.search(r"\bthread_(\d);", row["path"])[1]: row["calls"] for row in rows}
        assert by_thread == {str(thread): count for thread, count in enumerate(counts)}


def test_request_may_end_on_another_thread(work, mpi):
    run = work.profile(2, build("threads.c", mpi), "hand_over", mpi=mpi)
    run.assert_whole(2, messages=200)
    assert run.calls(1)["MPI_Test"][2] == 800


def test_threads_make_and_free_communicators_at_once(work, mpi):
    run = work.profile(2, build("threads.c", mpi), "own_communicators", mpi=mpi)
    run.assert_whole(2, messages=2 * 4 * 200)
    sent = [row["bytes_sent"] for row in run.rows("communicators") if row["bytes_sent"]]
    assert sent == [4] * 2 * 4 * 200


def moved(run, rank):
    """The calls that moved bytes."""
    return {name: row for name, row in run.calls(rank).items() if any(row[1:])}


def test_one_sided_calls_count_their_bytes_at_the_origin(work, mpi):
    run = work.profile(2, build("mpi3_features.c", mpi), "one_sided", mpi=mpi)
    run.assert_whole(2, messages=0)
    assert moved(run, 0) == {
        "MPI_Put": (2, 8, 0),
        "MPI_Get": (1, 0, 12),
        "MPI_Accumulate": (1, 16, 0),
        "MPI_Get_accumulate": (1, 20, 20),
        "MPI_Fetch_and_op": (1, 0, 4),
        "MPI_Rput": (1, 24, 0),
        "MPI_Rget": (1, 0, 28),
    }
    assert moved(run, 1) == {}
    assert run.rows("one-sided") == [
        {"origin": 0, "target": 1, "calls": 7, "bytes_sent": 68, "bytes_received": 64}
    ]


def test_file_calls_have_their_bytes_and_hide_the_librarys_own_calls(work, mpi):
    run = work.profile(2, build("mpi3_features.c", mpi), "file_io", mpi=mpi)
    run.assert_whole(2, messages=0)
    assert (work.folder / "field.dat").stat().st_size == 512
    assert run.calls(1) == {
        "MPI_File_open": (1, 0, 0),
        "MPI_File_write_at_all": (1, 256, 0),
        "MPI_File_write_at": (1, 8, 0),
        "MPI_File_iwrite_at": (1, 12, 0),
        "MPI_Wait": (1, 0, 0),
        "MPI_File_read_at_all": (1, 0, 40),
        "MPI_File_read": (1, 0, 20),
        "MPI_File_close": (1, 0, 0),
    }
    (row,) = (row for row in run.rows("io") if "field.dat" in row["file"])
    assert (row["ranks"], row["bytes_written"], row["bytes_read"]) == ("0-1", 2 * 276, 2 * 60)


def test_communicators_have_their_names_members_and_message_sizes(work, mpi):
    run = work.profile(4, build("mpi3_features.c", mpi), "named_communicators", mpi=mpi)
    run.assert_whole(4, messages=4)
    assert run.row("communicators", name="MPI_COMM_WORLD")["members"] == "0-3"
    for name, members, size in ("atmosphere", "0,2", 12), ("ocean", "1,3", 256):
        row = run.row("communicators", name=name)
        assert (row["members"], row["creator"]) == (members, "MPI_Comm_split")
        assert row["bytes_sent"] == row["bytes_received"] == 2 * size
    bins = [row for row in run.rows("message-sizes") if row["name"] == "MPI_Sendrecv"]
    assert [row["count"] for row in bins] == [4, 4], "two sends and two receives of each size"
    for row, size in zip(bins, (12, 256)):
        assert row["min_bytes"] <= size <= row["max_bytes"]


def assert_waits_are_mpi_time(run):
    """Rank 0 printed the time of each call for which rank 1 was late."""
    waits = run.printed
    assert sum(waits.values()) > 0.1
    for name, seconds in waits.items():
        assert run.row("mpi", 0, name=name)["total_s"] == approx(seconds, abs=0.03), name


def test_time_in_newer_calls_is_mpi_time(work, mpi):
    run = work.profile(2, build("mpi3_features.c", mpi), "waiting", mpi=mpi)
    assert_waits_are_mpi_time(run)


def test_large_counts_keep_all_their_bytes(work, mpi):
    mpi.require("MPI_Send_c")
    run = work.profile(2, build("large_count.c", mpi), mpi=mpi)
    run.assert_whole(2, messages=1)
    assert_waits_are_mpi_time(run)
    assert run.calls(1) == {
        "MPI_Send_c": (1, 20, 0),
        "MPI_Allgatherv_c": (1, 8, 12),
        "MPI_Bcast_c": (1, 5 << 30, 0),
    }
    assert run.calls(0)["MPI_Recv_c"] == (1, 0, 20)


def test_a_partitioned_send_is_one_message(work, mpi):
    mpi.require("MPI_Psend_init")
    run = work.profile(2, build("partitioned.c", mpi), mpi=mpi)
    run.assert_whole(2, messages=4)
    assert run.matrix() == {(1, 0): (4, 244)}
    assert run.calls(1)["MPI_Pready"][0] == 12
    assert moved(run, 1) == {"MPI_Start": (3, 240, 0), "MPI_Send": (1, 4, 0)}
    assert moved(run, 0) == {"MPI_Wait": (3, 0, 240), "MPI_Recv": (1, 0, 4)}


def test_a_program_with_sessions_is_recorded_without_mpi_init(work, mpi):
    mpi.require("MPI_Session_init")
    run = work.profile(3, build("sessions.c", mpi), mpi=mpi)
    run.assert_whole(3, messages=3)
    assert run.matrix() == {(0, 1): (1, 4), (1, 2): (1, 4), (2, 0): (1, 4)}


def test_spawned_processes_are_unharmed_and_not_mixed_in(work, mpi):
    program = build("spawn.c", mpi)
    if work.launch(2, program, mpi=mpi, status=None).returncode != 0:
        skip_for_lack_of(f"a working MPI_Comm_spawn in its {mpi.name}, even without hprof")
    assert work.launch(2, HPROF_RUN, program, mpi=mpi).stdout == "answer 42\n"
    (parents,) = (run for run in work.runs() if "MPI_Comm_spawn" in run.calls())
    assert parents.summary["ranks"] == 2 and parents.summary["complete"]
    assert moved(parents, None) == {"MPI_Sendrecv_replace": (1, 4, 4)}
