"""Timelines line up across nodes whose clocks are wrong by known amounts."""

from dataclasses import dataclass

import pytest
from pytest import approx

from support.mpi import OPENMPI
from support.programs import build
from support.testbed import cluster

CLOCKS = "-N 3 --offsets 3600,18000.25,0.5 --drift 0,100,-100"
WRONG_WALLS = f"{CLOCKS} --wall 0.3,41.5,7"
RANKS, MESSAGES = 4, 800


@dataclass
class Node:
    offset_s: float
    ppm: float
    t0_s: float

    def ahead_s(self, true_s):
        return self.offset_s + self.ppm * 1e-6 * (true_s + self.offset_s - self.t0_s)


def profile(work, layout, scenario, *options):
    """Return the run, {host: Node}, and two true times between which the run started."""
    program = build("clocks.c", OPENMPI)
    script = work.script("rank.sh", f'{program} stamp\nexec hprof-run "$@" {program} {scenario}')
    launch = cluster(work, layout, "-n", RANKS, script, *options)
    nodes, times = {}, {"stamp": [], scenario: []}
    for label, host, *numbers in map(str.split, launch.stdout.splitlines()):
        now_s, offset_s, ppm, t0_s, _ = map(float, numbers)
        nodes[host] = Node(offset_s, ppm, t0_s)
        times[label].append(now_s - offset_s)
    return work.only_run(launch), nodes, [min(each) for each in times.values()]


def assert_bound_holds(row, nodes, start, max_error_s):
    node, reference = nodes[row["host"]], nodes["node0"]
    low, high = sorted(1e9 * (node.ahead_s(time) - reference.ahead_s(time)) for time in start)
    assert low - row["error_ns"] <= row["offset_ns"] <= high + row["error_ns"], (row, low, high)
    assert row["error_ns"] < max_error_s * 1e9, "a bound so wide says nothing"


@pytest.mark.parametrize(
    "layout, scenario, options",
    [
        pytest.param(CLOCKS, "chatty", [], id="default"),
        pytest.param(WRONG_WALLS, "chatty", ["--clock", "monotonic"], id="nothing-shared"),
        pytest.param(WRONG_WALLS, "silent", ["--clock", "monotonic"], id="nothing-sent"),
    ],
)
def test_offset_and_drift_are_found(work, layout, scenario, options):
    run, nodes, start = profile(work, layout, scenario, *options)
    run.assert_whole(RANKS, messages=MESSAGES if scenario == "chatty" else 0)
    assert run.summary["hosts"] == 3
    assert run.summary["wall_s"] == approx(max(run.column("ranks", "wall_s")), abs=1)
    assert sorted(run.column("clocks", "host")) == sorted(nodes)
    for row in run.rows("clocks"):
        assert_bound_holds(row, nodes, start, max_error_s=0.005)
        assert row["drift_ppm"] == approx(nodes[row["host"]].ppm, rel=0.03)


def test_messages_alone_align_the_nodes(work):
    options = "--clock", "monotonic", "--clock-sync", "off"
    run, nodes, start = profile(work, WRONG_WALLS, "chatty", *options)
    run.assert_whole(RANKS, messages=MESSAGES)
    assert len(run.rows("clocks")) == 3
    for row in run.rows("clocks"):
        assert_bound_holds(row, nodes, start, max_error_s=0.05)


def test_one_host_is_its_own_reference(planted):
    row = planted.row("clocks")
    assert (row["offset_ns"], row["drift_ppm"], row["error_ns"]) == (0, 0, 0)
