"""NVTX regions and NCCL calls, through NVIDIA's real headers and library, without a GPU."""

import h5py
import pytest

from support.gpu import nvtx_flags, require_nvtx, toolkit
from support.hprof import HPROF_RUN, string_at
from support.machine import skip_for_lack_of
from support.programs import build


@pytest.fixture(scope="module")
def program():
    require_nvtx()
    return build("regions.c", None, *nvtx_flags())


def calls(run):
    return {row["name"]: row["calls"] for row in run.rows("regions")}


@pytest.mark.parametrize("mode", ["trace", "profile"])
def test_every_form_of_region_is_counted_and_timed(work, program, mode):
    run = work.profile_serial("--mode", mode, program, "every_form")
    assert calls(run) == {
        "outer": 3,
        "inner é€": 3,
        "mark": 3,
        "solver:step": 1,
        "crossing": 1,
        "handed over": 1,
    }
    timed_by_program = float(run.launch.stdout)
    assert 0.2 <= run.row("regions", name="solver:step")["total_s"] <= timed_by_program + 1e-4
    assert run.row("regions", name="crossing")["total_s"] >= 0.3


def test_nccl_calls_have_their_bytes(work, program):
    library = toolkit().real_cupti.with_name("libnccl.so.2")
    if not library.exists():
        skip_for_lack_of(f"{library}, which is optional")
    run = work.profile_serial(program, "nccl", env={"NCCL_LIBRARY": str(library)})
    found = {row["name"]: (row["calls"], row["bytes"]) for row in run.rows("regions")}
    assert found == {"NCCL:ncclAllReduce": (3, 6000 * 4), "NCCL:ncclSend": (1, 25 * 8)}


def test_thread_names_reach_the_merged_file(work, program):
    run = work.profile_serial(program, "named_threads")
    with h5py.File(run.folder / "merged.h5") as file:
        strings, rows = file["strings"][:].tobytes(), file["thread_names"][:].tolist()
    names = [(rank, thread, string_at(strings, at)) for rank, thread, at in rows]
    assert names == [(0, 0, "solver"), (0, 1, "hélper")]
    assert run.row("threads", thread=0)["name"] == "solver"


def assert_only_the_wanted_time(rows):
    own = {row["name"]: row["self_s"] for row in rows}
    assert own["inside"] == pytest.approx(0.4, rel=0.1)
    assert own.get("outside", 0) == 0


def test_capture_range_records_only_that_region(work, program):
    run = work.profile_serial("--capture-range", "wanted", program, "phases")
    assert_only_the_wanted_time(run.rows("flat"))
    region = run.row("regions", name="wanted")
    assert region["calls"] == 2
    # The sleeps before the region are not in it.
    assert sum(run.column("flat", "self_s")) == pytest.approx(region["total_s"], abs=0.05)


def test_region_limits_a_report(work, program):
    run = work.profile_serial(program, "phases")
    assert run.self_s("outside") == pytest.approx(0.6, rel=0.1)
    assert_only_the_wanted_time(run.table("flat", "--region", "wanted")["rows"])


def test_a_range_that_never_begins_is_named(work, program):
    launch = work.execute(HPROF_RUN, "--capture-range", "wnated", program, "every_form")
    assert "--capture-range names never began" in launch.stderr


def test_regions_can_be_left_out(work, program):
    run = work.profile_serial("--trace", "mpi", program, "phases")
    assert run.rows("regions") == []
