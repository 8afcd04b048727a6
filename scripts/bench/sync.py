"""The clock sync on the mock cluster in tests/testbed: its tree, and its error."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import h5py  # type: ignore

from harness import HERE, Bench, median, print_head, print_row, timed

CLUSTER = HERE.parents[1] / "tests/testbed/cluster"
NODES = (2, 8, 32)
SPIN = "timeout 5 sh -c 'while :; do :; done'; true"


def read_exchanges(run: Path) -> tuple[set[frozenset[str]], list[float]]:
    """The pairs of hosts that were measured, and the best round trips, in microseconds."""
    edges, round_trips = set(), []
    for path in run.glob("ranks/*.h5"):
        with h5py.File(path, "r") as file:
            strings = file["strings"][:].tobytes()
            facts = dict(
                [strings[at:].partition(b"\0")[0].decode() for at in fact]
                for fact in file["facts"][:].tolist()
            )
            rows = file["syncs"][:]
        for out, back in zip(rows[::2], rows[1::2]):
            edges.add(frozenset([facts["host"], facts[f"sync_peer {out['peer']}"].split()[0]]))
            ns = out["peer_ns"] - out["sent_ns"] + back["received_ns"] - back["peer_ns"]
            round_trips.append(ns / 1e3)
    return edges, round_trips


def launch(bench: Bench, folder: Path, nodes: int, script: str, *prefix: str) -> None:
    program = *prefix, bench.commands / "hprof-run", "-o", "run", "sh", "-c", script
    timed([CLUSTER, "-N", nodes, "--", "-n", nodes, *program], folder)


def measure_beside_busy_ranks(bench: Bench) -> None:
    """Two nodes with a core each, which the rank keeps busy and the recorder shares."""
    cores = " ".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    pin = f'cores=({cores} {cores}); exec taskset -c "${{cores[$PMIX_RANK]}}" "$@"'
    with bench.folder() as folder:
        launch(bench, folder, 2, SPIN, "bash", "-c", pin, "pin")
        round_trips = read_exchanges(folder / "run")[1]
        clock = bench.rows("clocks", folder)[1]
    print_row("Round trip beside spinning ranks, median in us", median(round_trips))
    print_row("Round trip beside spinning ranks, worst in us", max(round_trips))
    print_row("Error bound over 5 s, in us", clock["error_ns"] / 1e3)
    print_row("Drift error over 5 s, in ppm", clock["drift_error_ppm"])


def main() -> None:
    bench = Bench()
    trial = subprocess.run([str(CLUSTER), "--exec", "--", "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        print(f"Left out: the test bed needs root and namespaces. {trial.stderr.strip()}")
        return
    print_head()
    measure_beside_busy_ranks(bench)
    for nodes in NODES:
        with bench.folder() as folder:
            launch(bench, folder, nodes, "sleep 3")
            edges = read_exchanges(folder / "run")[0]
            methods = Counter(row["method"] for row in bench.rows("clocks", folder))
        neighbours = Counter(host for edge in edges for host in edge)
        print_row(f"Most neighbours of one node, of {nodes}", max(neighbours.values()), limit=5)
        print_row(
            f"Nodes left unsynchronised, of {nodes}", nodes - 1 - methods["ping-pong"], limit=0
        )


if __name__ == "__main__":
    main()
