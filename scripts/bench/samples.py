"""What sampling adds to computing, to a context switch and to starting a thread."""

import os
from collections import defaultdict

from harness import Bench, loop_ns, median, print_head, print_row, timed

# Each has its arguments, and the nanoseconds in the unit of its label.
CASES = {
    "ms of interruptions in a second": (["compute"], 1e6),
    "us for a switch, after 10 us of work": (["switches", "10000"], 1e3),
    "us for a switch, after 300 us of work": (["switches", "300000"], 1e3),
    "us to start and join a thread": (["threads"], 1e3),
}


def main() -> None:
    bench = Bench()
    program = bench.compile("samples")
    one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    prefixes: dict[str, list[object]] = {"hprof": [bench.commands / "hprof-run"], "plain": []}
    print_head(*prefixes)
    for label, (arguments, unit_ns) in CASES.items():
        found = defaultdict(list)
        for _ in range(bench.repeats):
            for tool, prefix in prefixes.items():
                with bench.folder() as folder:
                    result = timed([*prefix, *one_core, program, *arguments], folder)
                found[tool].append(loop_ns(result) / unit_ns)
        print_row(label, median(found["hprof"]), median(found["plain"]))


if __name__ == "__main__":
    main()
