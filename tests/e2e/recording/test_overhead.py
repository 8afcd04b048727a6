"""hprof's estimate of its own overhead. scripts/bench.sh compares it with measurements."""

import resource

import pytest
from pytest import approx

from support.generated import generate
from support.hprof import BUILD
from support.mpi import OPENMPI
from support.programs import build
from support.shell import ROOT, execute, lines_with


def test_the_report_states_it(planted):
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


def test_it_follows_the_calls(work):
    loop = build(ROOT / "scripts/bench/loop.c", OPENMPI)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = work.profile(1, loop, 300_000)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    (row,) = run.rows("overhead")
    assert 20e-9 < row["calls_s"] / run.summary["mpi_calls"] < 5e-6
    all_cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    assert 0 < row["recorder_s"] < all_cpu_s


def test_time_in_wrappers_is_owed_no_samples(work):
    run = work.profile(1, build(ROOT / "scripts/bench/loop.c", OPENMPI), 4_000_000)
    assert run.summary["mpi_calls"] > 12_000_000
    assert not [note for note in run.view("summary")["notes"] if "were due" in note]


def test_the_recorder_loads_no_shared_hdf5_where_there_is_an_archive():
    if "HDF5_ARCHIVE_LINKS:INTERNAL=1" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("this HDF5 has no libhdf5.a that links")
    libraries = execute(["ldd", BUILD / "lib/hprof/hprof-recorder"]).stdout
    assert "libc.so" in libraries and "libhdf5" not in libraries


def test_it_is_unknown_without_the_recorders_measurements(work):
    generate(work.folder / "run", "-n", 2, "--calls", 100)
    run = work.only_run()
    assert run.summary["overhead_percent"] is None and "Overhead:" not in run.merge.stdout
    assert not run.rows("overhead") and "2 ranks is unknown" in run.view("overhead")["notes"][0]
