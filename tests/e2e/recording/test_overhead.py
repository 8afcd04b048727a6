"""hprof's estimate of its own overhead."""

import json
import os
from pathlib import Path

import pytest
from pytest import approx

from support.failures import Recorder, flood, started
from support.generated import generate
from support.hprof import BUILD, HPROF_REPORT, HPROF_RUN, Run, cmake_setting
from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, execute, finish, lines_with


def test_the_report_states_the_overhead(planted):
    (line,) = lines_with("Overhead:", planted.merge.stdout)
    assert "in the program" in line and "too high" not in planted.merge.stdout
    rows = planted.rows("overhead")
    assert sorted(row["rank"] for row in rows) == [0, 1, 2, 3]
    parts = "calls_s", "samples_s", "clock_sync_s", "recorder_s"
    spent, wall = (
        sum(row[name] for row in rows for name in names) for names in (parts, ["wall_s"])
    )
    assert planted.summary["overhead_percent"] == approx(100 * spent / wall, rel=0.01)
    assert planted.column("overhead", "rank", ranks="2") == [2]


@pytest.mark.alone
def test_the_estimate_for_a_call_is_within_a_factor_of_two_of_the_programs_measurement(work):
    program = build("call_cost.c", OPENMPI)
    plain_s, recorded_s = [], []
    for number in range(3):
        plain_s.append(float(work.launch(1, program).stdout))
        recorded_s.append(float(work.launch(1, HPROF_RUN, "-o", number, program).stdout))
    measured_s = min(recorded_s) - min(plain_s)
    run = Run(work.folder / "0")
    run.assert_whole(1, messages=200_000)
    estimated_s = run.row("overhead")["calls_s"] / (3 * 200_000)
    print(f"{measured_s * 1e9:.0f} ns measured, {estimated_s * 1e9:.0f} estimated")
    assert measured_s / 2 < estimated_s < 2 * measured_s


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def test_the_recorders_time_is_what_the_kernel_counted(work):
    # While the program idles, the recorder catches up, so that it has little left to do at the end.
    command = HPROF_RUN, "--mode=profile", *flood(messages=2_000_000, idles=5, waits=1)
    with started(work, *command) as process, Recorder(work) as recorder:
        assert process.stdout.readline() == "1\n"
        counted_s = cpu_seconds(recorder.pid)
        finish(process)
    assert counted_s <= work.only_run().row("overhead")["recorder_s"] < counted_s + 0.05


def test_time_in_wrappers_is_owed_no_samples(work):
    work.launch(1, HPROF_RUN, "-o", "run", build(ROOT / "scripts/bench/loop.c", OPENMPI), 4_000_000)
    # Not through Run, which would merge so many calls a second time under the sanitizers.
    summary = json.loads(work.execute(HPROF_REPORT, "summary", "run", "--format=json").stdout)
    assert summary["rows"][0]["mpi_calls"] > 12_000_000
    assert not [note for note in summary["notes"] if "were due" in note]


def test_the_recorder_loads_no_shared_hdf5_where_there_is_an_archive():
    if not cmake_setting("HDF5_ARCHIVE_LINKS"):
        pytest.skip("this HDF5 has no libhdf5.a that links")
    libraries = execute(["ldd", BUILD / "lib/hprof/hprof-recorder"]).stdout
    assert "libc.so" in libraries and "libhdf5" not in libraries


def test_the_overhead_is_unknown_without_the_recorders_measurements(work):
    generate(work.folder / "run", "-n", 2, "--calls", 100)
    run = work.only_run()
    assert run.summary["overhead_percent"] is None and "Overhead:" not in run.merge.stdout
    assert not run.rows("overhead") and "2 ranks is unknown" in run.view("overhead")["notes"][0]
