"""The Jacobi example and scripts/gpu-check.sh, with real nvcc and without a GPU."""

import pytest

from support.gpu import CUDA_MOCK, bounds_cubin, launch_paths, nvcc, require_gpu_metrics
from support.hprof import BUILD, Run
from support.mpi import OPENMPI
from support.shell import ROOT, lines_with


@pytest.fixture
def tools():
    mpi = {"MPICXX": OPENMPI.command("mpicxx"), "MPIRUN": OPENMPI.command("mpirun")}
    return {"NVCC": nvcc(), "CHECK_PREFIX": BUILD} | mpi


def check(work, env, status):
    return work.execute(ROOT / "scripts/gpu-check.sh", "check", env=env, status=status)


def test_the_check_says_that_there_is_no_gpu(work, tools):
    result = check(work, tools | {"CUDA_VISIBLE_DEVICES": ""}, status=1)
    assert "no GPU" in result.stderr and result.stdout == ""
    # That program has the real CUDA runtime, which finds no device and never loads the collector.
    run = work.profile_serial("check/launches", 1, env={"CUDA_VISIBLE_DEVICES": ""}, status=1)
    assert run.rows("gpu-kernels") == [] and run.summary["complete"] is True


def test_the_check_and_the_example_pass_on_the_mock(work, tools):
    require_gpu_metrics()
    linking = f"-cudart none -L{CUDA_MOCK} -lcudart -Xlinker --disable-new-dtags,-rpath={CUDA_MOCK}"
    # The comparison with events allows for a GPU's launch delay, not for a busy test machine's.
    # It answers in the form of "ncu --csv", with 80 for every metric.
    ncu = work.script("ncu", """echo '"0","triad","Section","'"${*: -2:1}"'","%","80.00"'""")
    env = {
        "NVCC_FLAGS": linking,
        "NCU": ncu,
        "MOCK_CUBIN": bounds_cubin()[0],
        "CHECK_LAUNCHES": 1000,
    }
    result = check(work, tools | env, status=None)
    verdicts = [line for line in result.stdout.splitlines() if ", expected " in line]
    # The mock runs no code, so its counts of bytes and operations are not the program's.
    excused = "seconds in", "bytes of triad", "flops of", "from ncu's", "names: blocks of"
    excused += "pc: waits of fma_chain", "device: active time", "device: time of", "device: bytes"
    failed = [
        line for line in lines_with("FAILED", result.stdout) if not any(w in line for w in excused)
    ]
    assert len(verdicts) == 69 and not failed, result.stdout + result.stderr
    against_ncu = [
        line.split(": ")[-1].split(",")[0] for line in lines_with("ncu's", result.stdout)
    ]
    assert against_ncu == ["-68", "0", "-8", "10", "-77", "-35"]
    assert result.returncode == ("FAILED" in result.stdout), result.stderr
    assert lines_with("us with hprof", result.stdout)
    assert len(list((work.folder / "check/capture").glob("*.cupti"))) == 1

    # The mock gives a kernel 1 us for each of its 32 blocks along x.
    (line,) = lines_with("seconds in relax_interior", result.stdout)
    assert float(line.split(": ")[-1].split(",")[0]) == pytest.approx(100 * 32e-6, rel=1e-3)

    run = Run(work.folder / "check/two-ranks")
    run.assert_whole(2, messages=200)
    paths = launch_paths(run)
    assert paths["main", "step", "relax_interior"] == paths["main", "step", "relax_edges"] == 200
    assert paths["main", "step", "cudaLaunchKernel"] == 400
