"""The speed of hprof-merge beside otf2-print, and how it grows with the length of a run."""

import sys
from pathlib import Path

from harness import MIB, Bench, Result, median, print_head, print_row, timed

CALLS_IN_ITERATION = 6  # Irecv, Send and Wait on two ranks
GROWTH = 10


def record(bench: Bench, tool: str, folder: Path, iterations: int) -> None:
    timed([*bench.launcher(tool, 2), bench.compile("patterns"), "exchange", iterations], folder)


def verify(bench: Bench, folder: Path, iterations: int) -> None:
    matched = bench.whole_summary(folder)["messages_matched"]
    if matched != 2 * iterations:
        sys.exit(f"hprof matched {matched} messages of {2 * iterations}")


def compare_with_reading(bench: Bench, iterations: int) -> Result:
    """Return a typical merge."""
    merges, readings, releases = [], [], []
    with bench.folder() as folder:
        for tool in "hprof", "EZTrace":
            record(bench, tool, folder, iterations)
        anchor = next(folder.rglob("*.otf2"))
        for _ in range(bench.repeats):
            releases.append(bench.merge_with_release(folder))
            merges.append(bench.merge(folder))
            readings.append(timed(["otf2-print", "--silent", anchor], folder))
        verify(bench, folder, iterations)
    merge = sorted(merges, key=lambda each: each.seconds)[len(merges) // 2]
    print_head("hprof", "OTF2")
    reading_s = median(each.seconds for each in readings)
    print_row(
        "Seconds to merge; for otf2-print --silent to read", merge.seconds, reading_s, 1 / 2.5
    )
    print_row("CPU seconds of the same", merge.cpu_s, median(each.cpu_s for each in readings))
    print_head("hprof", "release")
    print_row("Seconds to merge", merge.seconds, median(each.seconds for each in releases))
    return merge


def main() -> None:
    bench = Bench()
    # By default 10 million calls, and then 100 million.
    iterations = -(-bench.iterations * 10 // (3 * CALLS_IN_ITERATION))
    calls = iterations * CALLS_IN_ITERATION
    print(f"{calls:,} calls of Irecv, Send and Wait between 2 ranks; medians of {bench.repeats}")
    short = compare_with_reading(bench, iterations)
    with bench.folder() as folder:
        record(bench, "hprof", folder, GROWTH * iterations)
        long = bench.merge(folder)
        verify(bench, folder, GROWTH * iterations)
        print(f"Once with {GROWTH * calls:,} calls")
        print_head("longer", "shorter")
        print_row("Seconds to merge", long.seconds, short.seconds, 11)
        print_row("MiB of memory", long.peak_bytes / MIB, short.peak_bytes / MIB, 2)
        print_row("MiB of memory, against its target", long.peak_bytes / MIB, limit=512)
        bench.print_slowest_view(folder)
        bench.print_slowest_window(folder)


if __name__ == "__main__":
    main()
