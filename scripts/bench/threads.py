"""Merging a run of 100,000 short threads."""

import sys

from harness import MIB, Bench, print_head, print_row, timed


def main() -> None:
    bench = Bench()
    threads = -(-bench.iterations // 30)  # by default 100,000
    with bench.folder() as folder:
        timed([*bench.launcher("hprof", 1), bench.compile("short_threads"), threads], folder)
        release = bench.merge_with_release(folder)
        merge = bench.merge(folder)
        lost = bench.rows("summary", folder)[0]["events_lost"]
        recorded = bench.rows("ranks", folder)[0]["threads"]
        if recorded < threads:
            sys.exit(f"hprof has {recorded} threads of {threads}")
    print(f"{threads:,} threads on one rank, once; the recording lost {lost} events")
    print_head("hprof", "release")
    print_row("Seconds to merge", merge.seconds, limit=3)
    print_row("The same, beside the release", merge.seconds, release.seconds)
    print_row("MiB of memory", merge.peak_bytes / MIB, release.peak_bytes / MIB)


if __name__ == "__main__":
    main()
