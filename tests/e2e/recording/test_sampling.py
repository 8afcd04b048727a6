"""Time outside MPI lands in the function that spent it."""

import shutil

import pytest
from pytest import approx

from support.hprof import Workspace
from support.machine import skip_without_conda
from support.mpi import OPENMPI
from support.programs import build
from support.shell import execute


def test_arithmetic_page_faults_and_sleep_get_a_second_each(work):
    run = work.profile_serial(build("serial.c"), "thirds")
    displaced_s = float(run.launch.stdout)
    assert run.self_s("arithmetic") == approx(1, rel=0.05)
    assert run.total_s("page_faults") == approx(1, rel=0.05)
    assert run.row("ranks")["off_cpu_s"] - displaced_s == approx(1, rel=0.05)
    assert run.self_s("nanosleep") == approx(1, rel=0.05)
    assert sum(run.column("flat", "self_s")) == approx(run.row("ranks")["wall_s"], rel=0.01)


def off_cpu_in_read_s(run):
    """A traced call counts with its wall time, which a busy machine stretches."""
    off_cpu_s = run.row("osrt", name="read")["off_cpu_s"]
    assert off_cpu_s <= run.printed["off_cpu"] + 0.01
    return off_cpu_s


def test_system_calls_are_not_charged_to_a_neighbour(work):
    run = work.profile_serial(build("serial.c"), "kernel_neighbours")
    # On a shared core ticks can miss the thread. Fewer samples then mark where each function ends,
    # and some kernel time stays unplaced.
    is_shared = run.printed["off_cpu"] >= 0.25
    names = {"system_calls", "<kernel>"} if is_shared else {"system_calls"}
    one_s = approx(1, rel=0.1 if is_shared else 0.05)
    found_s = sum(row["total_s"] for row in run.rows("flat") if row["name"] in names)
    assert found_s - off_cpu_in_read_s(run) == one_s
    assert run.total_s("arithmetic") == one_s


def test_fast_sampling_keeps_kernel_time_off_a_neighbour(work):
    run = work.profile_serial("--sample-rate", 1000, build("serial.c"), "kernel_neighbours")
    assert run.total_s("arithmetic") == approx(1, rel=0.05)
    # On a shared core, ticks can miss the thread, and kernel time then stays unplaced.
    rows = [row for row in run.rows("flat") if row["name"] in ("system_calls", "<kernel>")]
    assert sum(row["total_s"] for row in rows) - off_cpu_in_read_s(run) == approx(1, rel=0.05)


@pytest.mark.parametrize("rate", [100, 1000])
def test_threads_weigh_the_same_at_any_rate(work, rate):
    run = work.profile_serial("--sample-rate", rate, build("serial.c"), "threads")
    assert run.total_s("on_one_thread") == approx(2, rel=0.05)
    assert run.total_s("on_eight_threads") == approx(2, rel=0.05)


def test_short_steps_between_yielding_calls_get_their_own_time(work):
    run = work.profile(4, build("short_steps.c", OPENMPI))
    ranks = [[float(word) for word in line.split()] for line in run.launch.stdout.splitlines()]
    light_s, heavy_s = map(sum, zip(*ranks))
    light, heavy = run.total_s("light_step"), run.total_s("heavy_step")
    assert light + heavy == approx(light_s + heavy_s, rel=0.1)
    # Some 600 samples decide the split, so this allows five standard deviations.
    assert light / (light + heavy) == approx(light_s / (light_s + heavy_s), abs=0.09)


def test_idle_threads_do_not_dilute_the_profile(work):
    run = work.profile_serial(build("serial.c"), "idle_helpers")
    assert run.self_s("arithmetic") == approx(0.5, rel=0.1)
    assert sum(run.column("flat", "self_s")) == approx(run.row("ranks")["wall_s"], rel=0.05)


def test_rate_0_records_calls_but_no_samples(work):
    run = work.profile(2, "--sample-rate=0", build("planted.c", OPENMPI), 1, 0.2)
    run.assert_whole(2, messages=20)
    assert "slow_function" not in run.column("flat", "name")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("graph"))
    return work.profile_serial(build("serial.c"), "call_graph")


def test_callers_get_the_time_that_they_caused(graph):
    for caller, seconds in ("cheap_caller", 0.2), ("expensive_caller", 0.6):
        arc = graph.row("callgraph", caller=caller, callee="arithmetic")
        assert arc["self_s"] + arc["children_s"] == approx(seconds, abs=0.03)
        assert arc["calls"] is None, "samples cannot count calls"
        node = graph.row("tree", path=f"main;call_graph;{caller};arithmetic")
        assert node["total_s"] == approx(seconds, abs=0.03)


def test_recursion_counts_once(graph):
    assert graph.total_s("recursive") == approx(0.4, abs=0.03)
    assert graph.total_s("ping") == approx(0.4, abs=0.03)
    assert graph.self_s("ping") == approx(0.2, abs=0.03)
    assert graph.total_s("main") == approx(1.6, rel=0.05)


def test_text_call_graph_shows_the_cycle(graph):
    text = graph.report("callgraph")
    assert "<cycle 1 as a whole>" in text
    assert "ping <cycle 1>" in text and "pong <cycle 1>" in text
    assert "Index by function name" in text


def test_gprof2dot_reads_the_text_call_graph(graph):
    if not shutil.which("gprof2dot"):
        skip_without_conda("gprof2dot")
    result = execute(["gprof2dot", "--format", "prof"], stdin=graph.report("callgraph"))
    assert result.stderr == ""
    nodes, edges = {}, set()
    for line in result.stdout.splitlines():
        head, _, label = line.partition('label="')
        words = head.split("[")[0].split()
        if label and len(words) == 1:
            name, total = label.split("\\n")[:2]
            nodes[words[0]] = name, float(total.rstrip("%"))
        elif label:
            edges.add((words[0], words[2]))
    percent = dict(nodes.values())
    assert {(nodes[a][0], nodes[b][0]) for a, b in edges} >= {
        ("main", "call_graph"),
        ("cheap_caller", "arithmetic"),
        ("expensive_caller", "arithmetic"),
        ("ping", "pong"),
    }
    for name, seconds in ("arithmetic", 0.8), ("cheap_caller", 0.2), ("expensive_caller", 0.6):
        assert percent[name] / percent["main"] == approx(seconds / 1.6, abs=0.03)
