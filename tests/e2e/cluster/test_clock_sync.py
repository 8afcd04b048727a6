"""The recorders measure the clocks, whatever the job, the network and the folder are like."""

import os
import sys
from collections import Counter
from itertools import permutations

import h5py
import pytest

from support.hprof import Run, assert_clock_offset, read_metadata
from support.machine import skip_for_lack_of
from support.programs import LIBRARY, build, source_file
from support.testbed import cluster

OFFSETS_S = [40, 0, 7000, 3, 900, 15, 2, 60]
# start NODE RANK ARGUMENT...: one rank, as a PMI launcher would start it.
PRELUDE = """
on() { $CLUSTER_RSH "node$1" "cd $PWD && ${*:2}"; }
start() {
    on "$1" env ${PRELOAD-} PMI_JOBID=job PMI_SIZE=$SIZE PMI_RANK="$2" \\
        hprof-run -o "${FOLDER:-run}" "${@:3}" &
}
await() { until [[ -s $1 ]]; do sleep 0.01; done; }
"""


def launch(work, nodes, ranks, script, options=""):
    layout = f"-N {nodes} --offsets {','.join(map(str, OFFSETS_S[:nodes]))} {options} --exec"
    job = work.script("job.sh", f"SIZE={ranks}{PRELUDE}{script}\nwait")
    return cluster(work, layout, job)


def record(work, nodes, ranks, script):
    return work.only_run(launch(work, nodes, ranks, script))


def assert_synchronised(run, nodes):
    rows = run.rows("clocks")
    assert [row["method"] for row in rows] == ["reference"] + ["ping-pong"] * (nodes - 1), run.said
    offsets_s = [OFFSETS_S[int(row["host"].removeprefix("node"))] for row in rows]
    for row, offset_s in zip(rows, offsets_s):
        assert_clock_offset(row, offset_s - offsets_s[0])
    assert "not synchronised" not in run.said


def exchanges(run):
    """[(host, peer, the host's time in seconds)]"""
    found = []
    for path in run.folder.glob("ranks/**/*.h5"):
        with h5py.File(path) as file:
            metadata = read_metadata(file)
            for row in file["syncs"][:]:
                peer = metadata[f"sync_peer {row['peer']}"].split()[0]
                found.append((metadata["host"], peer, row["sent_ns"] / 1e9))
    return found


@pytest.mark.parametrize("root_s, other_s, mode", [(0.5, 1, "trace"), (1, 0.5, "profile")])
def test_short_job_gets_offset_and_drift_whichever_node_ends_first(work, root_s, other_s, mode):
    script = f"""
        start 0 0 --mode {mode} sh -c "'until [ -e go ]; do sleep 0.01; done; sleep {root_s}'"
        await run/.clock-sync
        start 1 1 --mode {mode} sh -c "'touch go; sleep {other_s}'" """
    run = work.only_run(launch(work, 2, 2, script, "--drift 0,300"))
    row = run.row("clocks", host="node1")
    assert row["method"] == "ping-pong"
    assert abs(row["drift_ppm"] - 300) <= row["drift_error_ppm"] + 1
    assert row["drift_ppm"] == pytest.approx(300, rel=0.1)
    assert not (run.folder / ".clock-sync").exists()


def test_many_nodes_form_a_tree_with_only_some_ranks_recorded(work):
    script = "for i in {0..7}; do start $i $((7 - i)) --ranks 1-7 sleep 1.5; done"
    run = record(work, 8, 8, script)
    assert_synchronised(run, 7)
    edges = {frozenset(exchange[:2]) for exchange in exchanges(run)}
    assert len(edges) >= 6
    assert max(Counter(host for edge in edges for host in edge).values()) <= 5


def test_another_recorder_takes_over(work):
    """The first recorder of each node ends at once, and the root with it."""
    script = """
        start 0 0 sleep 0.4; await run/.clock-sync; start 1 1 sleep 0.3
        sleep 0.2; start 0 2 sleep 3; start 1 3 sleep 3"""
    run = record(work, 2, 4, script)
    assert_synchronised(run, 2)
    times = [time - OFFSETS_S[int(host[4:])] for host, _, time in exchanges(run)]
    assert max(times) - min(times) > 2.5


def test_ipv6_serves_beside_the_same_docker_address_on_each_node(work):
    script = """
        for i in 0 1; do
            on $i "ip address flush eth0 && ip address add fd77::1$i/64 dev eth0 nodad"
            on $i "ip link add docker0 up type veth peer name port && ip link set port up"
            on $i ip address add 172.17.0.1/16 dev docker0
        done
        start 0 0 sleep 0.7; start 1 1 sleep 0.7"""
    if not os.path.exists("/proc/net/if_inet6"):
        skip_for_lack_of("IPv6")
    assert_synchronised(record(work, 2, 2, script), 2)


def test_hosts_may_share_a_network_address(work):
    """As containers do that have names of their own."""
    script = """
        start 0 0 sleep 0.7
        on 0 unshare --uts sh -c "'hostname node00; PMI_JOBID=job PMI_SIZE=2 PMI_RANK=1 \
            hprof-run -o run sleep 0.7'" """
    assert_synchronised(record(work, 1, 2, script), 2)


def test_lost_late_and_duplicated_datagrams_give_no_false_exchange(work):
    mock = build("bad_network.c", None, *LIBRARY)
    script = f"PRELOAD=LD_PRELOAD={mock}; for i in 0 1 2; do start $i $i sleep 1; done"
    run = record(work, 3, 3, script)
    assert_synchronised(run, 3)
    assert len(exchanges(run)) >= 2
    for path in run.folder.glob("ranks/**/*.h5"):
        with h5py.File(path) as file:
            for row in file["syncs"][:]:
                offsets_ns = {(a - b) * 10**9 for a, b in permutations(OFFSETS_S[:3], 2)}
                low, high = row["peer_ns"] - row["received_ns"], row["peer_ns"] - row["sent_ns"]
                assert any(low <= offset_ns <= high for offset_ns in offsets_ns), row


def test_root_file_that_was_left_half_written_is_replaced(work):
    script = """
        start 0 0 --clock-sync off true; wait
        (umask 77; echo torn >run/.clock-sync)
        start 0 1 sleep 3.2; start 1 2 sleep 3.2"""
    assert_synchronised(record(work, 2, 3, script), 2)


def assert_not_synchronised(run, cause, fix):
    row = run.row("clocks", host="node1")
    assert (row["method"], row["error_ns"]) == ("wall time", None)
    (note,) = (note for note in run.view("summary")["notes"] if "not synchronised" in note)
    assert note.startswith("Rank 1:") and cause in note and fix in note


def test_a_firewall_is_named_with_its_fix(work):
    script = """
        on 1 ip route add blackhole 10.77.0.1
        start 0 0 sleep 1.8; await run/.clock-sync; start 1 1 sleep 1.5"""
    assert_not_synchronised(record(work, 2, 2, script), "did not answer", "allow UDP")


@pytest.mark.parametrize("first", [0, 1])
def test_rank_that_ends_at_once_is_not_blamed_on_the_network(work, first):
    script = f"start {first} {first} sleep 0.1; wait; start {1 - first} {1 - first} sleep 1.5"
    run = record(work, 2, 2, script)
    assert_not_synchronised(run, "ended before", "longer")
    assert "UDP" not in run.said


def test_a_folder_that_is_not_shared_is_named_with_its_fix(work):
    script = """
        FOLDER=/run/node/tmp/run
        start 0 0 sleep 1.5; start 1 1 sleep 1.5; wait
        for i in 0 1; do on $i cp -a $FOLDER .; done"""
    launch(work, 2, 2, script)
    assert_not_synchronised(Run(work.folder / "run"), "made contact", "all nodes share")


def test_only_requests_with_the_secret_are_answered(work):
    script = f"""
        start 0 0 sh -c "'until [ -e done ]; do sleep 0.01; done'"
        on 1 {sys.executable} {source_file("sync_requests.py")} run/.clock-sync
        stat -c %a run/.clock-sync; touch done"""
    assert launch(work, 2, 2, script).stdout == "True 3 0\nTrue 1 0\n600\n"


@pytest.mark.parametrize("option, sockets", [("on", 1), ("off", 0)])
def test_a_node_opens_one_port_and_only_if_asked(work, option, sockets):
    script = f"""
        for rank in 0 1 2; do start 0 $rank --clock-sync {option} sh -c \
            "'echo >ran$rank; until [ -e done ]; do sleep 0.01; done'"; done
        for file in ran0 ran1 ran2 {'run/.clock-sync' * sockets}; do await $file; done
        sleep 0.2; ss -Hanu | wc -l; touch done"""
    assert int(launch(work, 1, 4, script).stdout) == sockets
