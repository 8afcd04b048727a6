"""When CUPTI is missing, taken or broken, the program runs and one line says so."""

import ctypes.util
import re
import sys
import time
from pathlib import Path

import pytest

from support.failures import profile_to_the_end
from support.gpu import CUDA_MOCK, Kind, RankFile, gpu_program, mock_faults, toolkit, totals
from support.hprof import BUILD, HPROF_RUN, warnings_of
from support.machine import skip_for_lack_of
from support.programs import LIBRARY, build
from support.shell import execute
from support.testbed import require_test_bed

# It starts the collector as a driver does, with no libcupti loaded.
BARE_DRIVER = (
    sys.executable,
    "-c",
    "import ctypes, os; ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']).InitializeInjection();"
    "print('done')",
)


def warning(run):
    assert run.launch.stdout == "done\n"
    (line,) = warnings_of(run.launch)
    return line


def assert_only_cuda_is_missing(run, *words):
    line = warning(run)
    assert all(word in line for word in ("CUDA is not recorded", *words)), line
    assert run.summary["complete"] is True and run.rows("gpu-kernels") == []
    assert any("CUDA is not recorded" in note for note in run.view("summary")["notes"])


@pytest.mark.parametrize(
    "env, words",
    [
        ({"HPROF_CUPTI": "/no/libcupti.so"}, ["/no/libcupti.so", "set HPROF_CUPTI"]),
        ({"HPROF_CUPTI": ctypes.util.find_library("m")}, ["has no cupti", "set HPROF_CUPTI"]),
        (mock_faults(version=17), ["too old", "12.1"]),
        (mock_faults(subscribe_error=15), ["NOT_INITIALIZED", "no newer than"]),
        (mock_faults(subscribe_error=35), ["privileges", "administrator"]),
        (mock_faults(enable_error=33), ["VIRTUALIZED_DEVICE_NOT_SUPPORTED", "allow tracing"]),
    ],
    ids=["absent", "not-cupti", "too-old", "too-new", "no-privileges", "no-tracing"],
)
def test_unusable_cupti_is_explained(work, env, words):
    assert_only_cuda_is_missing(work.profile_serial(gpu_program(), "few", env=env), *words)


def test_the_search_finds_real_cupti_which_has_no_driver(work):
    toolkit()
    if Path("/proc/driver/nvidia").exists():
        skip_for_lack_of("a way to hide its CUDA driver")
    run = work.profile_serial(*BARE_DRIVER)
    assert_only_cuda_is_missing(run, "cannot attach to the driver")


def test_a_driver_of_cuda_12_is_not_offered_cupti_13(work):
    toolkit()
    driver = build("old_cuda.c", None, *LIBRARY, "-Wl,-soname,libcuda.so.1")
    python, option, code = BARE_DRIVER
    run = work.profile_serial(python, option, f"import ctypes; ctypes.CDLL('{driver}');" + code)
    assert_only_cuda_is_missing(run, "libcupti.so.12")


def test_a_missing_libcupti_is_explained(work):
    library = toolkit().real_cupti
    require_test_bed()
    cached = re.findall(r"libcupti.* => (.*)", execute(["/sbin/ldconfig", "-p"]).stdout)
    copies = [library, *cached, *Path("/usr/local/cuda").glob("**/lib64/libcupti.so*")]
    files = {Path(copy).resolve() for copy in copies if Path(copy).exists()}
    # In a mount namespace of its own, every copy is an empty file.
    hide = [f"mount --bind /dev/null '{file}'" for file in files]
    script = work.script("hide.sh", "\n".join([*hide, 'exec "$@"']))
    env = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH"), "/no/toolkit")
    launch = work.execute("unshare", "--mount", script, HPROF_RUN, *BARE_DRIVER, env=env)
    assert_only_cuda_is_missing(work.only_run(launch), "was not found", "LD_LIBRARY_PATH")


def test_another_subscriber_keeps_its_callbacks(work):
    run = work.profile_serial(gpu_program(), "subscribed")
    assert_only_cuda_is_missing(run, "subscriber", "other profiler")


def test_the_whole_job_gets_one_warning(work):
    launch = work.launch(2, HPROF_RUN, gpu_program(), "few", env=mock_faults(subscribe_error=39))
    assert launch.stdout == "done\n" * 2 and launch.stderr.count("CUDA is not recorded") == 1


def test_ranks_without_whole_gpu_records_are_not_compared(work):
    script = work.script(
        "ranks.sh",
        """case $OMPI_COMM_WORLD_RANK in
           0) MOCK_SUBSCRIBE_ERROR=39 exec "$@" few ;;
           1) exec "$@" takes_over ;;
           *) exec "$@" reset ;;
           esac""",
    )
    run = work.only_run(work.launch(4, script, HPROF_RUN, gpu_program()))
    row = run.row("imbalance", name="stencil")
    assert row["min_s"] == pytest.approx(150e-6, rel=1e-2) and row["min_rank"] >= 2
    assert row["slow_ranks"] is None
    assert any("leave out ranks 0-1" in note for note in run.view("imbalance")["notes"])
    assert "leave out ranks 0-1" in run.report("imbalance")


def test_a_range_that_cannot_be_seen_does_not_pause_the_run(work):
    arguments = "--capture-range", "cudaProfilerApi", gpu_program(), "inside_mpi"
    run = work.profile(1, *arguments, env=mock_faults(subscribe_error=39))
    assert "--capture-range is ignored" in warning(run)
    assert run.row("mpi", name="MPI_Allreduce")["calls"] == 1


@pytest.mark.parametrize("scenario", ["takes_over", "subscribes_late"])
def test_the_programs_own_profiler_takes_over(work, scenario):
    run = work.profile_serial(gpu_program(), scenario)
    assert "began to use CUPTI itself" in warning(run)
    assert totals(run, "gpu-kernels") == {"stencil": 10}


def test_a_flush_that_hangs_does_not_hang_the_exit(work):
    program, begin = gpu_program(), time.monotonic()
    launch = work.execute(HPROF_RUN, program, "few", env=mock_faults(hang=1))
    run = profile_to_the_end(work, launch)
    assert time.monotonic() - begin < 30
    assert "last GPU work is missing" in warning(run)
    assert len(RankFile(run).of(Kind.KERNEL)) + RankFile(run).lost == 10
    assert run.summary["complete"] is True


def test_an_invalid_record_is_reported(work):
    run = work.profile_serial(gpu_program(), "few", env=mock_faults(corrupt=4))
    assert "rest of a buffer" in warning(run)
    assert len(RankFile(run).of(Kind.KERNEL)) + RankFile(run).lost == 10


@pytest.mark.parametrize("scenario, lines", [("everything", 1), ("few", 0)])
def test_unified_memory_is_missed_only_by_programs_that_use_it(work, scenario, lines):
    run = work.profile_serial(gpu_program(), scenario, env=mock_faults(unified_error=28))
    assert run.launch.stderr.count("unified memory") == lines
    assert len(RankFile(run).of(Kind.MIGRATION)) == 0 < len(RankFile(run).of(Kind.KERNEL))


def test_a_capture_that_cannot_be_written_loses_no_kernel(work):
    run = work.profile_serial(gpu_program(), "few", env={"HPROF_CUPTI_CAPTURE": "no/such/folder"})
    assert "set HPROF_CUPTI_CAPTURE" in warning(run)
    assert totals(run, "gpu-kernels") == {"stencil": 10}


def test_nothing_shipped_needs_cuda_or_is_the_mock():
    toolkit()
    for name in "libhprof.so", "libhprof-cuda.so":
        assert "libcu" not in execute(["readelf", "-d", BUILD / "lib/hprof" / name]).stdout
    assert "file(INSTALL" not in (CUDA_MOCK / "cmake_install.cmake").read_text()
