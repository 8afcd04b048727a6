"""Work that was recorded elsewhere, played through the mock and the shipped collector."""

import functools
import json

import pytest
from pytest import approx

from support import exports
from support.gpu import Kind, RankFile, gpu_program, mock_faults, mock_file, totals
from support.hprof import Workspace
from support.machine import nsys_export, skip_for_lack_of
from support.shell import ROOT

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = mangledName"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
SHAPE = "gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread"
SHARED = "staticSharedMemory, dynamicSharedMemory"
COPY_NAMES = {1: "host to device", 2: "device to host", 8: "within device"}


@pytest.fixture
def query():
    return functools.partial(exports.query, nsys_export())


def rows_to_replay(query):
    """The input of replay_rows. Nsight Systems numbers kinds of memory one lower than CUPTI."""
    ((origin,),) = query(
        f"SELECT min(start) FROM (SELECT start FROM {KERNELS} UNION SELECT start FROM {COPIES})"
    )
    place = f"start - {origin}, end - {origin}, deviceId, streamId"
    rows = query(f"SELECT 'kernel', {place}, {SHAPE}, {SHARED}, value FROM {KERNELS}")
    rows += query(
        f"SELECT 'copy', {place}, bytes, copyKind, srcKind + 1, dstKind + 1 FROM {COPIES}"
    )
    return "".join(" ".join(map(str, row)) + "\n" for row in sorted(rows, key=lambda row: row[1]))


def seconds(ns):
    """Times pass through the rank's ticks, whose rate is measured, and are rounded on the way."""
    return approx(ns * 1e-9, rel=1e-3)


def test_an_h100_run_has_the_totals_that_sql_gives(work, query):
    run = work.profile_serial(mock_file("replay_rows"), stdin=rows_to_replay(query))
    expected = query(f"SELECT count(*), sum(end - start) FROM {KERNELS} GROUP BY value")
    found = [(row["calls"], row["total_s"]) for row in run.rows("gpu-kernels")]
    assert sorted(found) == [(calls, seconds(ns)) for calls, ns in sorted(expected)]

    by_kind = f"SELECT copyKind, count(*), sum(bytes), sum(end - start) FROM {COPIES} GROUP BY 1"
    for kind, calls, size, ns in query(by_kind):
        rows = [row for row in run.rows("gpu-copies") if COPY_NAMES[kind] in row["name"]]
        sums = [sum(row[column] for row in rows) for column in ("calls", "bytes", "total_s")]
        assert sums == [calls, size, seconds(ns)]

    columns = "grid", "block", "registers", "static_shared_bytes", "dynamic_shared_bytes", "device"
    shapes = [(*g, *b, *rest) for g, b, *rest in RankFile(run).values(Kind.KERNEL, *columns)]
    assert shapes == sorted(query(f"SELECT {SHAPE}, {SHARED}, deviceId FROM {KERNELS}"))


def replay(folder, capture):
    folder.mkdir()
    return Workspace(folder).profile_serial(
        "--cuda-memory-usage", mock_file("replay_capture"), capture
    )


def assert_same_kernels(rows, expected):
    assert {row["name"]: (row["calls"], row["total_s"]) for row in rows} == {
        row["name"]: (row["calls"], approx(row["total_s"], rel=1e-3)) for row in expected
    }


@pytest.mark.parametrize("scenario", ["everything", "threads"])
def test_a_capture_replays_as_it_was_recorded(work, scenario):
    env = {"HPROF_CUPTI_CAPTURE": "capture"} | mock_faults(drop=100, zero=7)
    original = work.profile_serial("--cuda-memory-usage", gpu_program(), scenario, env=env)
    (capture,) = (work.folder / "capture").iterdir()
    again = replay(work.folder / "again", capture)

    assert totals(original, "gpu-kernels")["stencil"] > 0
    assert_same_kernels(again.rows("gpu-kernels"), original.rows("gpu-kernels"))
    assert totals(again, "gpu-api") == totals(original, "gpu-api")
    before, after = RankFile(original), RankFile(again)
    for kind in set(Kind) - {Kind.LOST}:
        columns = "bytes", "address", "device", "stream", "direction", "grid", "registers"
        assert after.values(kind, *columns) == before.values(kind, *columns)
    assert after.lost == before.lost
    assert [after.text(name) for name in after.devices["name"]] == ["Mock GPU"] * 2
    after.assert_follows_launches()


def test_captures_from_real_gpus_replay_with_their_kernels(work):
    folders = sorted((ROOT / "tests/captures").glob("*/"))
    if not folders:
        skip_for_lack_of("a GPU's capture in tests/captures, which scripts/gpu-check.sh makes")
    for folder in folders:
        (capture,) = folder.glob("*.cupti")
        run = replay(work.folder / folder.name, capture)
        expected = json.loads((folder / "gpu-kernels.json").read_text())["rows"]
        assert_same_kernels(run.rows("gpu-kernels"), expected)
        RankFile(run).assert_follows_launches()
