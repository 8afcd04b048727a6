"""What the sections of scripts/bench.sh share.

Every other Python file here is a section: a program that takes the folder of hprof's commands.
bench.sh passes on its options, and Open MPI's launcher, in the environment.
"""

import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TOOLS = ("plain", "hprof", "EZTrace")
MIB = 1 << 20
VIEW_LIMIT_S = 0.5
WINDOW_S, WINDOW_LIMIT_S = 0.01, 0.2


@dataclass
class Result:
    output: str
    seconds: float
    cpu_s: float
    peak_bytes: int  # of the largest process


def timed(command: Iterable[object], folder: Path) -> Result:
    """Run a command, and stop the benchmark if it fails."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        begin = time.perf_counter()
        child = subprocess.Popen(
            words, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - begin
        out.seek(0)
        err.seek(0)
        if child.returncode != 0:
            sys.exit(f"failed: {' '.join(words)}\n{out.read()}{err.read()}")
        return Result(out.read(), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())


def loop_ns(result: Result) -> int:
    return int(re.findall(r"loop_ns (\d+)", result.output)[0])


def median(values: Iterable[float]) -> float:
    return float(statistics.median(values))


class Bench:
    def __init__(self) -> None:
        if len(sys.argv) != 2 or "BENCH_MPIRUN" not in os.environ:
            sys.exit(f"run this as: scripts/bench.sh {Path(sys.argv[0]).stem}")
        self.commands = Path(sys.argv[1]).resolve()
        self.mpirun = shlex.split(os.environ["BENCH_MPIRUN"])
        self.iterations = int(os.environ["BENCH_ITERATIONS"])
        self.repeats = int(os.environ["BENCH_REPEATS"])
        self.scratch = self.commands.parent / "bench"
        self.scratch.mkdir(exist_ok=True)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder on the build's file system, since /tmp may be memory."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            yield Path(name)

    def compile(self, name: str) -> Path:
        program = self.scratch / name
        timed(["mpicc.openmpi", "-O2", "-g", "-pthread", "-o", program, HERE / f"{name}.c"], HERE)
        return program

    def launcher(self, tool: str, ranks: int, binding: str = "none") -> list[object]:
        """Under hprof, the run goes to the folder "run"."""
        prefixes: dict[str, list[object]] = {
            "plain": [],
            "hprof": [self.commands / "hprof-run", "-o", "run"],
            "EZTrace": ["eztrace", "-t", "openmpi"],
        }
        return [*self.mpirun, "-n", ranks, "--bind-to", binding, *prefixes[tool]]

    def merge(self, folder: Path, *prefix: object) -> Result:
        return timed([*prefix, self.commands / "hprof-merge", "run"], folder)

    def merge_with_release(self, folder: Path, *prefix: object) -> Result:
        """Leaves nothing behind, not even pages that have yet to be written."""
        command = Path(os.environ["BENCH_RELEASE"]) / "hprof-merge"
        result = timed([*prefix, command, "run", "-o", "release"], folder)
        shutil.rmtree(folder / "release")
        os.sync()
        return result

    def rows(self, view: str, folder: Path) -> Any:
        command = [self.commands / "hprof-report", view, "run", "--format", "json"]
        return json.loads(timed(command, folder).output)["rows"]

    def whole_summary(self, folder: Path) -> Any:
        """Stop unless hprof kept everything: dropping events would be cheap."""
        summary = self.rows("summary", folder)[0]
        if summary["events_lost"] or summary["messages_unmatched"] or not summary["complete"]:
            sys.exit(f"hprof lost something: {summary}")
        return summary

    def slowest_view(self, folder: Path, *options: object) -> tuple[float, str]:
        """Time every view that hprof-report --help lists."""
        report = self.commands / "hprof-report"
        listing = timed([report, "--help"], folder).output.split("\nViews:\n")[1].split("\n\n")[0]
        views = [name for name in re.findall(r"(?m)^  ([a-z][\w-]*)", listing) if name != "diff"]
        return max((timed([report, view, "run", *options], folder).seconds, view) for view in views)

    def print_slowest_view(self, folder: Path) -> None:
        seconds, view = self.slowest_view(folder)
        print_row(f"Seconds for the slowest view: {view}", seconds, limit=VIEW_LIMIT_S)

    def print_slowest_window(self, folder: Path) -> None:
        """Early, in the middle and late in the run."""
        wall_s = self.rows("summary", folder)[0]["wall_s"]
        seconds, view = max(
            self.slowest_view(folder, "--from", part * wall_s, "--to", part * wall_s + WINDOW_S)
            for part in (0.2, 0.5, 0.9)
        )
        label = f"Seconds for the slowest view of {WINDOW_S * 1000:.0f} ms: {view}"
        print_row(label, seconds, limit=WINDOW_LIMIT_S)


def installed(command: str, package: str) -> bool:
    if not shutil.which(command):
        print(f"Left out: {command} is not installed; it comes with {package}.")
    return bool(shutil.which(command))


def print_head(ours: str = "hprof", theirs: str = "") -> None:
    print(f"{'':<56}{ours:>10}{theirs:>10}{'ratio' if theirs else '':>8}  target")


def print_row(
    label: str, ours: float, theirs: float | None = None, limit: float | None = None
) -> None:
    """`limit` is the target: for the ratio if there is one, and otherwise for our figure."""
    line, judged = f"{label:<56}{ours:>10.2f}", ours
    if theirs is None:
        line += " " * 18
    else:
        judged = ours / theirs if theirs > 0 else float("nan")
        line += f"{theirs:>10.2f}{judged:>8.3f}"
    if limit is not None:
        line += f"  {limit:.4g}: {'met' if judged <= limit else 'MISSED'}"
    print(line.rstrip(), flush=True)
