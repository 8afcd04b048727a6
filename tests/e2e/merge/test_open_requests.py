"""Requests that stay open for long cost the merge no memory that grows with the run."""

import json

from support.hprof import HPROF_MERGE, HPROF_REPORT, HPROF_RUN
from support.mpi import OPENMPI
from support.programs import build
from support.shell import peak_megabytes

# Held in memory, their records would take 50 and 35 MB.
MESSAGES = {"none": 5000, "freed": 400_000, "late": 2_000_000}


def test_open_requests_are_matched_in_bounded_memory(work):
    peaks = {}
    for scenario, count in MESSAGES.items():
        program = build("open_requests.c", OPENMPI), scenario, count
        work.launch(2, HPROF_RUN, "-o", scenario, *program)
        peaks[scenario] = peak_megabytes(HPROF_MERGE, work.folder / scenario)
        report = work.execute(HPROF_REPORT, "messages", scenario, "-f", "json")
        (pair,) = json.loads(report.stdout)["rows"]
        assert pair["matched"] == count + (scenario == "freed")
    assert max(peaks.values()) < peaks["none"] + 15
