"""hprof's commands, from the build in BUILD_DIR, and the runs that they make.

If SANITIZED_BUILD_DIR is set, its commands repeat every merge and report on a copy of the run, and
must give the same rows.
"""

import functools
import json
import os
import shutil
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
HOUSEKEEPING = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize", "MPI_Comm_rank", "MPI_Comm_size"}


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

    @functools.cache
    def view(self, view, ranks=None):
        options = ["--format", "json"] + ([] if ranks is None else ["--ranks", ranks])
        table = json.loads(self.report(view, *options))
        assert table["view"] == view
        if SANITIZED:
            again = execute([f"{SANITIZED}/bin/hprof-report", view, self._copy.name, *options])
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

    def calls(self, ranks=None):
        """{MPI function: (calls, bytes sent, bytes received)}, without the housekeeping."""
        return {
            row["name"]: (row["calls"], row["bytes_sent"], row["bytes_received"])
            for row in self.rows("mpi", ranks)
            if row["name"] not in HOUSEKEEPING
        }

    def matrix(self):
        """{(source, destination): (messages, bytes)}"""
        return {(r["src"], r["dst"]): (r["messages"], r["bytes"]) for r in self.rows("messages")}

    def assert_whole(self, ranks, messages=None):
        """Nothing is missing, and every message is matched: `messages` of them, or else some."""
        summary = self.summary
        faults = "messages_unmatched", "messages_reversed", "collectives_unmatched", "events_lost"
        assert summary["ranks"] == ranks and summary["complete"] is True, (summary, self.said)
        assert not any(summary[name] != 0 for name in faults), summary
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
