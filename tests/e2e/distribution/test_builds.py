"""A build as a cluster may have it: clang, a parallel HDF5, and an installation that is moved.

scripts/test-builds.sh does more, and takes longer.
"""

import shutil
from pathlib import Path

import pytest

from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build
from support.shell import ROOT, execute, lines_with, require


def install(folder, *options):
    checkout, prefix = folder / "checkout", folder / "prefix"
    checkout.mkdir()
    shutil.copy(ROOT / "CMakeLists.txt", checkout)
    for part in ("runtime", "mpiwrap", "merge", "analysis", "scripts", "docs"):
        shutil.copytree(ROOT / part, checkout / part)
    # No optimisation, which only takes time here.
    options = "-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_INSTALL_PREFIX={prefix}", *options
    execute(["cmake", "-B", "build", "-DHPROF_WERROR=ON", *options], checkout)
    execute(["cmake", "--build", "build", "-j2", "--target", "install"], checkout, timeout=900)
    shutil.rmtree(checkout)
    return prefix.rename(folder / "moved here")


def test_a_build_with_clang_and_a_parallel_hdf5_serves_both_mpis(work):
    require("clang", "clang")
    roots = list(Path("/usr/lib").glob("*/hdf5/openmpi"))
    if not roots or not (roots[0] / "libhdf5.so").exists():
        pytest.skip("Open MPI's HDF5 is not installed; it comes with libhdf5-openmpi-dev")
    mpiccs = f"-DHPROF_MPICC={OPENMPI.command('mpicc')};{MPICH.command('mpicc')}"
    prefix = install(work.folder, "-DCMAKE_C_COMPILER=clang", f"-DHDF5_ROOT={roots[0]}", mpiccs)
    assert "libhdf5_openmpi" in execute(["ldd", prefix / "lib/hprof/hprof-recorder"]).stdout
    run, merge, merge_mpi, report = (
        prefix / f"bin/hprof-{name}" for name in ("run", "merge", "merge-mpi", "report")
    )

    # Every process but the solver's ends at once if it starts MPI.
    guard = {"LD_PRELOAD": build("forbids_mpi_init.c", None, *LIBRARY)}
    for mpi in OPENMPI, MPICH:
        folder = work.folder / mpi.name
        solver = build("planted.c", mpi)
        work.launch(4, run, "-o", folder, solver, 2, 0.3, mpi=mpi, env=guard)
        assert "slow_function" in work.execute(merge, folder, env=guard).stdout
        sends = lines_with("MPI_Send", work.execute(report, "mpi", folder, env=guard).stdout)
        assert "40" in sends[0].split()

        (folder / "merged.h5").unlink()
        assert "slow_function" in work.launch(2, merge_mpi, folder, mpi=mpi).stdout
    for each in work.runs():
        each.assert_whole(4, messages=40)
