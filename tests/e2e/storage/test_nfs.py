"""A run on NFS, merged from another client while it is being written. NFS is a FUSE mock."""

import json
import os
import random
import time

import pytest

from support.failures import Recorder, flood, started, with_private_mounts
from support.hprof import HPROF_REPORT, HPROF_RUN, rank_file
from support.machine import skip_for_lack_of
from support.mpi import MPICH
from support.programs import build
from support.shell import finish

PAGE = 4096


@pytest.fixture(scope="module")
def mock():
    if not os.path.exists("/usr/include/fuse3/fuse.h"):
        pytest.skip("the FUSE headers are not installed; they come with libfuse3-dev")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        skip_for_lack_of("a usable /dev/fuse")
    return build("nfs_client.c", None, "-lfuse3")


def on_two_clients(work, mock, page_ms, script, *arguments):
    """The clients are mounted at `node` and `login`."""
    mounts = f"""
        mkdir server cache node login
        {mock} node server cache {page_ms} & clients=$!
        {mock} login server & clients+=" $!"
        trap 'umount -l node login; kill $clients 2>/dev/null || true' EXIT
        until mountpoint -q node && mountpoint -q login; do sleep 0.02; done
        """
    return with_private_mounts(work, mounts + script, *arguments)


def test_merge_from_another_client_is_whole_and_at_most_ten_seconds_old(work, mock):
    # The first report falls into the first sync, and leaves the client with what it saw then.
    script = """
        hprof-run -o node/run "$1" & job=$!
        timeout 10 sh -c 'until [ -s server/run/ranks/rank-000000.h5 ]; do sleep 0.05; done'
        for pause in 0 5.5; do
            sleep $pause
            date +%s.%N
            hprof-report mpi login/run --format=json | tr -d '\\n'
            echo
        done
        kill -KILL $job"""
    lines = on_two_clients(work, mock, 30, script, build("ticker.c", MPICH)).stdout.splitlines()
    ticks = [line.split() for line in (work.folder / "ticks-0").read_text().splitlines()]
    counts = []
    for when, report in zip(map(float, lines[::2]), map(json.loads, lines[1::2])):
        assert not [note for note in report["notes"] if "damaged" in note]
        (count,) = (row["calls"] for row in report["rows"] if row["name"] == "MPI_Barrier")
        least = max((int(calls) for calls, at in ticks if float(at) < when - 10), default=1)
        assert least <= count <= int(ticks[-1][0]) + 100
        counts.append(count)
    assert len(counts) == 2 and counts[0] < counts[1]


def test_slow_server_costs_no_events(work, mock):
    # Some 250 pages make the first sync take 4 s, which is longer than a thread waits for its ring.
    steps = {"messages": 150_000, "idles": 50, "messages_": 100_000, "idles_": 10}
    on_two_clients(work, mock, 15, 'hprof-run -o node/run "$@"\ncp -r cache/run .', *flood(**steps))
    work.only_run().assert_whole(1, messages=250_000)


def test_file_with_pages_of_two_moments_is_never_taken_for_whole(work):
    steps = {"paths": 300, "files": 20, "waits": 1, "paths_": 900, "files_": 200, "waits_": 2}
    versions = []
    with started(work, HPROF_RUN, "-o", "run", *flood(**steps)) as process:
        with Recorder(work) as recorder:
            for line in "1\n", "2\n":
                assert process.stdout.readline() == line
                time.sleep(2.3)  # for both snapshots to have it
                versions.append(recorder.file.read_bytes())
                print(file=process.stdin, flush=True)
        finish(process)
    old, new = versions[0].ljust(len(versions[1]), b"\0"), versions[1]
    changed = [at for at in range(0, len(new), PAGE) if old[at : at + PAGE] != new[at : at + PAGE]]

    def report(view):
        result = work.execute(HPROF_REPORT, view, "run", "--format=json", status=None)
        table = json.loads(result.stdout) if result.returncode == 0 else None
        return table and not any("damaged" in note for note in table["notes"]) and table["rows"]

    truths, outcomes = [(300, 200), (1200, 2200)], set()
    for seed in range(14):
        choose, torn = random.Random(seed), bytearray(new)
        for at in choose.sample(changed, min(seed, 1 + seed % 3)):
            torn[at : at + PAGE] = old[at : at + PAGE]
        rank_file(work.folder / "run").write_bytes(torn)
        os.utime(rank_file(work.folder / "run"), (seed, seed))
        sites, files = report("mpi-sites"), report("io")
        outcomes.add(bool(sites))
        if sites:
            calls = sum(row["calls"] for row in sites if row["caller"] == "query")
            written = sum(row["bytes_written"] for row in files if "scratch" in row["file"])
            assert (calls, written) in truths, seed
    assert outcomes == {False, True}
