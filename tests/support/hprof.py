"""hprof's commands, from the build in BUILD_DIR, and the runs that they make.

If SANITIZED_BUILD_DIR is set, its commands repeat every merge and report on a copy of the run, and
must give the same rows.
"""

import functools
import json
import os
import re
import shutil
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .mpi import ONE_MACHINE, OPENMPI
from .shell import ROOT, execute

BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
SANITIZED = os.environ.get("SANITIZED_BUILD_DIR")
HPROF_RUN, HPROF_MERGE, HPROF_REPORT = (
    BUILD / "bin" / f"hprof-{name}" for name in ("run", "merge", "report")
)

# Every test program makes these calls, so the expectations leave them out.
SETUP_CALLS = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize", "MPI_Comm_rank", "MPI_Comm_size"}


def cmake_setting(name):
    """Its value in the build under test, or "" if it is not set or was not found."""
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return found[1] if found and not found[1].endswith("NOTFOUND") else ""


def unpack_sample_run(name, folder):
    """Unpack one of the runs in tests/formats/v1, and return the run's folder."""
    with tarfile.open(ROOT / f"tests/formats/v1/{name}.tar.xz") as archive:
        archive.extractall(folder)
    return folder / name


def rank_file(folder, rank=0):
    return folder / "ranks" / f"rank-{rank:06}.h5"


def string_at(strings, offset):
    """In the bytes of a file's `strings` table."""
    return strings[int(offset) : strings.index(0, int(offset))].decode()


def read_metadata(file):
    """The `facts` table of an open rank file, as a dictionary."""
    strings = file["strings"][:].tobytes()
    return {string_at(strings, key): string_at(strings, value) for key, value in file["facts"][:]}


def warnings_of(launch):
    """The lines on standard error, without the one that names the run's folder."""
    return [line for line in launch.stderr.splitlines() if "recording to" not in line]


def assert_clock_offset(row, truth_s, max_error_s=0.05):
    """A row of `clocks` has the truth within its error bound, and that bound is of some use."""
    assert abs(row["offset_ns"] - truth_s * 10**9) <= row["error_ns"] < max_error_s * 1e9, row


class Run:
    """A run's folder, merged. `launch` is the finished command that made it."""

    def __init__(self, folder, launch=None):
        self.folder, self.launch = folder, launch
        if SANITIZED:
            self._copy = tempfile.TemporaryDirectory(prefix="hprof-sanitized-")
            unmerged = shutil.ignore_patterns("merged.h5")
            shutil.copytree(folder, self._copy.name, True, unmerged, dirs_exist_ok=True)
            execute([f"{SANITIZED}/bin/hprof-merge", self._copy.name])
        self.merge = execute([HPROF_MERGE, folder])

    def report(self, view, *options):
        return execute([HPROF_REPORT, view, self.folder, *options]).stdout

    def table(self, view, *options):
        """The view's JSON, with any options. Unlike view(), it is neither cached nor repeated."""
        return json.loads(self.report(view, *options, "--format", "json"))

    @functools.cache
    def view(self, view, ranks=None):
        options = [] if ranks is None else ["--ranks", ranks]
        table = self.table(view, *options)
        assert table["view"] == view
        if SANITIZED:
            command = f"{SANITIZED}/bin/hprof-report", view, self._copy.name, "--format=json"
            again = execute([*command, *options])
            assert json.loads(again.stdout)["rows"] == table["rows"]
        return table

    def rows(self, view, ranks=None):
        return self.view(view, ranks)["rows"]

    def row(self, view, ranks=None, **wanted):
        """The one row that has these values."""
        rows = self.rows(view, ranks)
        found = [row for row in rows if wanted.items() <= row.items()]
        assert len(found) == 1, f"{len(found)} rows of {view} have {wanted}: {found or rows[:20]}"
        return found[0]

    def column(self, view, name, ranks=None):
        return [row[name] for row in self.rows(view, ranks)]

    def self_s(self, name, ranks=None):
        return self.row("flat", ranks, name=name)["self_s"]

    def total_s(self, name, ranks=None):
        return self.row("flat", ranks, name=name)["total_s"]

    @property
    def summary(self):
        return self.row("summary")

    @property
    def said(self):
        """All that hprof told the user apart from results, at the launch and at the merge."""
        launch = self.launch.stderr if self.launch else ""
        return launch + self.merge.stderr + "\n".join(self.view("summary")["notes"])

    @property
    def printed(self):
        """What the program measured itself, and printed as lines of "NAME NUMBER"."""
        lines = map(str.split, self.launch.stdout.splitlines())
        return {name: float(number) for name, number in lines}

    def calls(self, ranks=None):
        """{MPI function: (calls, bytes sent, bytes received)}, without SETUP_CALLS."""
        return {
            row["name"]: (row["calls"], row["bytes_sent"], row["bytes_received"])
            for row in self.rows("mpi", ranks)
            if row["name"] not in SETUP_CALLS
        }

    def matrix(self):
        """{(source, destination): (messages, bytes)}"""
        return {(r["src"], r["dst"]): (r["messages"], r["bytes"]) for r in self.rows("messages")}

    def assert_whole(self, ranks, messages=None):
        """Nothing is missing, and every message is matched: `messages` of them, or else some."""
        summary = self.summary
        faults = "messages_unmatched", "messages_reversed", "collectives_unmatched", "events_lost"
        assert summary["ranks"] == ranks and summary["complete"] is True, (summary, self.said)
        assert {name: summary[name] for name in faults} == dict.fromkeys(faults, 0)
        matched = summary["messages_matched"]
        assert matched > 0 if messages is None else matched == messages, summary


@dataclass
class Workspace:
    """A folder in which to launch programs."""

    folder: Path

    def execute(self, *command, env=None, **expectations):
        return execute(command, self.folder, ONE_MACHINE | (env or {}), **expectations)

    def launch(self, ranks, *command, mpi=OPENMPI, **options):
        return self.execute(*mpi.launcher(), "-n", ranks, *command, **options)

    def profile(self, ranks, *arguments, **options):
        """Launch hprof-run with these arguments, and merge."""
        return self.only_run(self.launch(ranks, HPROF_RUN, *arguments, **options))

    def profile_serial(self, *arguments, **options):
        return self.only_run(self.execute(HPROF_RUN, *arguments, **options))

    def run_folders(self):
        return sorted(ranks.parent for ranks in self.folder.glob("*/ranks"))

    def runs(self):
        return [Run(folder) for folder in self.run_folders()]

    def only_run(self, launch=None):
        folders = self.run_folders()
        assert len(folders) == 1, (folders, launch)
        return Run(folders[0], launch)

    def script(self, name, text):
        path = self.folder / name
        path.write_text(f"#!/bin/bash\nset -eu\n{text}\n")
        path.chmod(0o755)
        return path
