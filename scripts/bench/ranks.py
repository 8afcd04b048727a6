"""Merging a simulated run of 4,096 ranks, from tests/generator."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from harness import MIB, Bench, print_head, print_row, size_of, timed

FEW_RANKS = 64
FEW_FILES = ("bash", "-c", 'ulimit -n 256; exec "$@"', "-")


def generate(bench: Bench, folder: Path, ranks: int, calls: int) -> Any:
    generator = bench.commands.parent / "tests/generate-run"
    options = "--ranks", ranks, "--calls", calls, "--jobs", len(os.sched_getaffinity(0))
    return json.loads(timed([generator, "run", *options], folder).output)


def verify(bench: Bench, folder: Path, report: str, truth: Any) -> None:
    summary = bench.whole_summary(folder)
    found = summary["mpi_calls"], summary["messages_matched"], summary["messages_reversed"]
    if found != (truth["mpi_calls"], truth["messages"], 0):
        sys.exit(f"the merge is wrong: {summary}")
    first = " ".join(report.partition("\n1. ")[2].split()[:12])
    if not first.startswith(f"Rank {truth['slow_rank']} ") or truth["slow_function"] not in first:
        sys.exit(f"the report does not name rank {truth['slow_rank']}:\n{report}")
    print(f"The report names rank {truth['slow_rank']} and {truth['slow_function']}, as planted.")


def show(ranks: int, limit_mib: float | None, beside_release: bool) -> None:
    bench = Bench()
    calls = bench.iterations * 100 // 3  # by default 100 million
    with bench.folder() as folder:
        generate(bench, folder, FEW_RANKS, calls // ranks * FEW_RANKS)
        few_lines = len(bench.merge(folder).output.splitlines())
    with bench.folder() as folder:
        truth = generate(bench, folder, ranks, calls)
        calls, hosts = truth["mpi_calls"], len(truth["hosts"])
        print(f"{ranks:,} ranks on {hosts:,} hosts with {calls:,} calls, once, under ulimit -n 256")
        release = bench.merge_with_release(folder, *FEW_FILES) if beside_release else None
        merge = bench.merge(folder, *FEW_FILES)
        if release:
            print_head("hprof", "release")
            print_row("Seconds to merge", merge.seconds, release.seconds, 1 / 3)
            print_row("CPU seconds", merge.cpu_s, release.cpu_s)
        print_head("hprof", f"{FEW_RANKS} ranks")
        print_row("Seconds to merge", merge.seconds)
        print_row("MiB of memory", merge.peak_bytes / MIB, limit=limit_mib)
        print_row("Lines of the report", len(merge.output.splitlines()), few_lines)
        print_row("MiB of rank files", size_of(folder / "run/ranks") / MIB)
        print_row("MiB of merged.h5", (folder / "run/merged.h5").stat().st_size / MIB)
        bench.print_slowest_view(folder)
        verify(bench, folder, merge.output, truth)


if __name__ == "__main__":
    show(4096, limit_mib=1024, beside_release=True)
