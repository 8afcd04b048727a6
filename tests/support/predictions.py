"""Compares what-if's predictions with runs in which the fix is really made.

It measures wall time, so it needs two idle cores.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

from .hprof import Workspace
from .mpi import OPENMPI
from .programs import build
from .shell import ROOT

# For each scenario of fixes.c: the change, and the CPU time on the fixed program's critical path.
FIXES = {
    "imbalance": ("--balance=culprit", 0.7),
    "serial": ("--balance=culprit", 0.6),
    "moving": ("--balance=culprit", 0.6),
    "halo": ("--balance=culprit", 0.5),
    "chain": ("--faster=culprit=4", 0.3),
    "roles": ("--faster=culprit=10", 0.6),
    "off_path": ("--faster=culprit=10", 0.8),
    "polling": ("--balance=culprit", 0.6),
    "farm": ("--faster=culprit=2", 0.6),
    "thread_lock": ("--faster=common=10", 0.8),
}
TOLERANCE = 0.1
RERUNS = 3


def predict(work, command, change):
    (row,) = work.profile(2, *command).table("what-if", change)["rows"]
    return row


def rerun(work, command, pattern):
    """The median of the time that the program prints, without hprof."""
    outputs = (work.launch(2, *command).stdout for _ in range(RERUNS))
    return statistics.median(float(re.search(pattern, output)[1]) for output in outputs)


def compare(name, folder):
    """The recorded, predicted and measured times."""
    work = Workspace(folder)
    if name == "LAMMPS":
        command = "lmp", "-in", ROOT / "docs/examples/in.slab", "-log", "none"
        row = predict(work, command, "--balance=Verlet::run")
        fixed = (*command, "-var", "balanced", 1), r"Loop time of (\S+)"
    else:
        command = build("fixes.c", OPENMPI), name
        row = predict(work, command, FIXES[name][0])
        fixed = (*command, "fixed"), r"elapsed (\S+)"
    return row["elapsed_s"], row["predicted_s"], rerun(work, *fixed)


def main():
    print(f"{'program':12}{'recorded_s':>12}{'predicted_s':>13}{'measured_s':>12}{'error':>8}")
    worst = 0
    for name in *FIXES, "LAMMPS":
        with tempfile.TemporaryDirectory(prefix="hprof-predictions-") as folder:
            recorded, predicted, measured = compare(name, Path(folder))
        error = predicted / measured - 1
        worst = max(worst, abs(error))
        print(f"{name:12}{recorded:12.3f}{predicted:13.3f}{measured:12.3f}{error:+8.1%}")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
