"""Records the programs of shaped_program.py, and judges hprof's verdict by their truth.

A finding is right if it has the true kind, ranks and name. With the true kind, some of the true
ranks, and a leaf of the phase or a function that only leads to it, it is inexact: a miss if it
leads, but not false. Any other finding is false, and is wrong with over 5% of the run at stake.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import sys
import time
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from .failures import await_value, find_writer, started
from .hprof import HPROF_RUN, Run, Workspace
from .mpi import LIBRARIES
from .programs import build
from .shaped_program import SHAPES, STUCK, ShapedProgram
from .shell import finish

MACHINE_KINDS = "oversubscribed", "off-cpu", "cores taken"
IMBALANCE_KINDS = "imbalance", "serial section", "moving imbalance"
MAX_FALSE_SHARE = 0.05
BUSY_CORES = 0.15  # the machine is busy if other processes use more, on average
HANG_S = 2.5
TRUTH = "truth.json"  # written last, so it marks a whole recording


def others_cpu_s():
    """A counter of the time that our cores gave to anything but this process's ended children."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    # The columns are user, nice, system, idle, iowait, irq, softirq and steal.
    ticks = sum(int(line[i]) for line in lines if line[0] in cores for i in (1, 2, 3, 6, 7, 8))
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ticks / os.sysconf("SC_CLK_TCK") - children.ru_utime - children.ru_stime


def launch(program, work, mpi):
    command = *mpi.launcher(), "-n", program.ranks, HPROF_RUN, "-o", "run", "./program"
    environment = program.environment | {"OMPI_MCA_odls_base_sigkill_timeout": 0}
    with started(work, *command, env=environment) as job:
        if program.shape == "hang":
            os.set_blocking(job.stdout.fileno(), False)
            printed = bytearray()

            def are_all_stuck():
                printed.extend(job.stdout.buffer.read() or b"")
                return printed.decode().count(STUCK) == len(program.first.ranks)

            await_value(are_all_stuck, "the deadlock")
            time.sleep(HANG_S)
            assert job.poll() is None, "the deadlock has ended by itself"
            job.send_signal(signal.SIGTERM)
        ended = finish(job, status=None if program.shape in ("hang", "crash") else 0)
    assert program.shape != "crash" or ended.returncode != 0, "the program did not crash"


def record(seed, folder, mpi):
    """Leave the program, its run and its truth in `folder`."""
    program = ShapedProgram(seed)
    (folder / "program.c").write_text(program.source)
    shutil.copy(build(folder / "program.c", mpi, "-fopenmp"), folder / "program")
    begin, others_s = time.monotonic(), others_cpu_s()
    launch(program, Workspace(folder), mpi)
    is_busy = others_cpu_s() - others_s > BUSY_CORES * (time.monotonic() - begin)
    files = list(folder.glob("run/ranks/*.h5"))
    await_value(lambda: not any(map(find_writer, files)), "the recorders to end")
    truth = {
        "shape": program.shape,
        "ranks": program.ranks,
        "lacks_cores": is_busy or program.ranks * program.threads > len(os.sched_getaffinity(0)),
        "first": program.first and asdict(program.first),
        "others": [asdict(finding) for finding in program.others],
    }
    (folder / TRUTH).write_text(json.dumps(truth, indent=1) + "\n")


def parse_ranks(text):
    """The set for a list such as "0,2-4"."""
    ranges = [part.partition("-") for part in (text or "").split(",") if part]
    return {rank for low, _, high in ranges for rank in range(int(low), int(high or low) + 1)}


def describe(finding):
    if not finding:
        return "no finding"
    ranks = finding["ranks"]
    ranks = ",".join(map(str, ranks)) if isinstance(ranks, list) else ranks
    return f"{finding['kind']} in {finding['name']} on ranks {ranks}"


@dataclass
class Judgement:
    miss: str  # how the first finding differs from the truth, or ""
    wrong: list  # a description of each wrong finding


def judge_rows(rows, elapsed_s, truth):
    def has_kind(row, finding):
        is_masked = truth["lacks_cores"] and row["kind"] == "masked imbalance"
        return row["kind"] == finding["kind"] or (is_masked and finding["kind"] in IMBALANCE_KINDS)

    def is_right(row, finding):
        found = row["name"], parse_ranks(row["ranks"])
        return has_kind(row, finding) and found == (finding["name"], set(finding["ranks"]))

    def is_true(row, finding):
        names, ranks = [finding["name"], *finding["related"]], parse_ranks(row["ranks"])
        return (
            has_kind(row, finding) and row["name"] in names and set() < ranks <= {*finding["ranks"]}
        )

    rows = [row for row in rows if not (truth["lacks_cores"] and row["kind"] in MACHINE_KINDS)]
    first, expected = rows[0] if rows else None, truth["first"]
    is_hit = is_right(first, expected) if first and expected else first is expected
    wrong = []
    for row in rows:
        # A hang or a crash has no saving, and puts the whole run at stake.
        share = 1 if row["kind"] in ("hang", "crash") else (row["saving_s"] or 0) / elapsed_s
        findings = filter(None, [expected, *truth["others"]])
        if share > MAX_FALSE_SHARE and not any(is_true(row, finding) for finding in findings):
            wrong.append(f"{describe(row)} ({share:.0%})")
    return Judgement("" if is_hit else f"{describe(first)}, not {describe(expected)}", wrong)


def judge(folder):
    """Merge a recording anew, and judge its verdict."""
    (folder / "run/merged.h5").unlink(missing_ok=True)
    run = Run(folder / "run")
    # Without MPI_Init and MPI_Finalize where that is known, since they are much of a short run.
    lengths = [*run.column("efficiency", "elapsed_s"), run.summary["wall_s"]]
    truth = json.loads((folder / TRUTH).read_text())
    return judge_rows(run.rows("verdict"), next(filter(None, lengths)), truth)


def check_seed(seed, folder, mpi):
    """Record the seed unless that has been done, and print what is amiss."""
    try:
        if not (folder / TRUTH).exists():
            shutil.rmtree(folder / "run", ignore_errors=True)
            folder.mkdir(parents=True, exist_ok=True)
            record(seed, folder, mpi)
        judgement = judge(folder)
    except (AssertionError, pytest.fail.Exception) as failure:
        judgement = Judgement(f"failed: {' '.join(str(failure).split())[:300]}", [])
    faults = [f"MISS {judgement.miss}"] * bool(judgement.miss)
    faults += [f"WRONG {finding}" for finding in judgement.wrong]
    if faults:
        print(f"seed {seed} ({shape_of(seed)}): {'; '.join(faults)}", flush=True)
    return Counter(seeds=1, right=int(not judgement.miss), wrong=int(bool(judgement.wrong)))


def shape_of(seed):
    return list(SHAPES)[seed % len(SHAPES)]


def main():
    libraries = {mpi.name: mpi for mpi in LIBRARIES}
    parser = argparse.ArgumentParser(prog="scripts/check-verdicts.sh", description=__doc__)
    parser.add_argument("seeds", type=parse_ranks, help="such as 0-199 or 3,19")
    parser.add_argument("folder", type=Path, help="keeps the runs; those in it are only judged")
    parser.add_argument("--mpi", choices=libraries, default=LIBRARIES[0].name)
    options = parser.parse_args()
    totals = defaultdict(Counter)
    for seed in sorted(options.seeds):
        folder = options.folder.resolve() / f"seed-{seed}"
        totals[shape_of(seed)].update(check_seed(seed, folder, libraries[options.mpi]))
    total = sum(totals.values(), Counter())
    print(f"\n{'shape':18}{'seeds':>6}{'first right':>13}{'with a wrong finding':>22}")
    for shape, counts in [*totals.items(), ("all", total)]:
        print(f"{shape:18}{counts['seeds']:6}{counts['right']:13}{counts['wrong']:22}")
    return 0 if total["right"] >= 0.95 * total["seeds"] and not total["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
