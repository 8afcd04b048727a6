"""Run the loop of loop.c plain, under hprof and under EZTrace, and print what each tool adds."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LOOP_CALLS = ("MPI_Irecv", "MPI_Send", "MPI_Wait")
LOOP_DEPTH = 12
TOOLS = ("plain", "hprof", "EZTrace")
BINDINGS = {"none": "unbound", "core": "bound to one core"}


@dataclass
class Measurement:
    loop_ns: int
    launch_s: float
    size: int
    read_s: float


def timed(command: list[str], folder: Path) -> tuple[str, float]:
    """Return a command's output and the seconds that it took."""
    begin = time.perf_counter()
    result = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode != 0:
        sys.exit(f"failed: {' '.join(command)}\n{result.stdout}{result.stderr}")
    return result.stdout, time.perf_counter() - begin


@dataclass
class Bench:
    commands: Path
    loop: Path
    mpirun: list[str]

    def rows(self, view: str, folder: Path) -> Any:
        command = [str(self.commands / "hprof-report"), view, "run", "--format", "json"]
        return json.loads(timed(command, folder)[0])["rows"]

    def verify(self, folder: Path, iterations: int) -> None:
        """Stop unless hprof kept every call, message and frame: dropping them would be cheap."""
        summary = self.rows("summary", folder)[0]
        found = dict.fromkeys(LOOP_CALLS, 0)
        for row in self.rows("tree", folder):
            frames = row["path"].split(";")
            if frames[-1] in found and len(frames) > LOOP_DEPTH:
                found[frames[-1]] += row["calls"]
        found["matched messages"] = summary["messages_matched"]
        if set(found.values()) != {iterations} or summary["events_lost"] or not summary["complete"]:
            sys.exit(f"hprof lost something: {iterations} iterations gave {found} and {summary}")

    def measure(self, tool: str, binding: str, iterations: int) -> Measurement:
        prefixes: dict[str, list[str]] = {
            "plain": [],
            "hprof": [str(self.commands / "hprof-run"), "-o", "run"],
            "EZTrace": ["eztrace", "-t", "openmpi"],
        }
        launch = [*self.mpirun, "-n", "1", "--bind-to", binding, *prefixes[tool]]
        with tempfile.TemporaryDirectory(dir=self.loop.parent) as name:
            folder = Path(name)
            output, launch_s = timed([*launch, str(self.loop), str(iterations)], folder)
            size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
            read_s = 0.0
            if tool == "hprof":
                read_s = timed([str(self.commands / "hprof-merge"), "run"], folder)[1]
                self.verify(folder, iterations)
            elif tool == "EZTrace" and iterations:
                anchor = next(folder.rglob("*.otf2"))
                read_s = timed(["otf2-print", "--silent", str(anchor)], folder)[1]
        return Measurement(int(re.findall(r"loop_ns (\d+)", output)[0]), launch_s, size, read_s)


def processor() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else os.uname().machine}"


def print_row(label: str, ours: float, theirs: float) -> None:
    ratio = f"{ours / theirs:.3f}" if theirs > 0 else "-"
    print(f"{label:<44}{ours:>10.2f}{theirs:>10.2f}{ratio:>8}")


def print_report(results: dict[tuple[str, str], list[Measurement]], calls: int) -> None:
    def median(tool: str, case: str, field: str) -> float:
        return float(statistics.median(getattr(each, field) for each in results[tool, case]))

    def added(case: str, field: str, scale: float) -> list[float]:
        plain = median("plain", case, field)
        return [(median(tool, case, field) - plain) * scale for tool in TOOLS[1:]]

    for binding, label in BINDINGS.items():
        print(f"Unprofiled, {label}: {median('plain', binding, 'loop_ns') / calls:.1f} ns a call")
    print(f"\n{'':<44}{'hprof':>10}{'EZTrace':>10}{'ratio':>8}")
    for binding, label in BINDINGS.items():
        print_row(f"Added ns per call, {label}", *added(binding, "loop_ns", 1 / calls))
    print_row("Bytes per call, all files counted", *added("none", "size", 1 / calls))
    print_row("Kilobytes of a run without the loop", *added("empty", "size", 1e-3))
    print_row("Added ms at start and exit", *added("empty", "launch_s", 1e3))
    print_row("Seconds to merge; for otf2-print --silent", *added("none", "read_s", 1))
    print(f"\nhprof kept every call and message, with stacks more than {LOOP_DEPTH} deep.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=3_000_000, help="of three calls each")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("commands", type=Path, help="the folder of hprof's commands")
    parser.add_argument("loop", type=Path, help="loop.c, compiled")
    parser.add_argument("mpirun", nargs="+", help="Open MPI's launcher and its options")
    options = parser.parse_args()
    if options.iterations < 1 or options.repeats < 1:
        parser.error("--iterations and --repeats must be positive")

    bench = Bench(options.commands, options.loop, options.mpirun)
    calls = options.iterations * len(LOOP_CALLS)
    print(f"{calls:,} calls, medians of {options.repeats}, on {processor()}", flush=True)
    results: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    # The tools take turns, so that a machine whose speed wanders treats them alike.
    for _ in range(options.repeats):
        for binding in BINDINGS:
            for tool in TOOLS:
                results[tool, binding].append(bench.measure(tool, binding, options.iterations))
        for tool in TOOLS:
            results[tool, "empty"].append(bench.measure(tool, "none", 0))
    print_report(results, calls)


if __name__ == "__main__":
    main()
