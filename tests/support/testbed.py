"""Several nodes, and Slurm, on this machine: the scripts of tests/testbed."""

import os

from .hprof import BUILD, assert_clock_offset
from .machine import require_namespaces, require_root
from .mpi import OPENMPI
from .shell import ROOT, execute, require

SLURM_OFFSET_S = 1000  # of the second node's clock


def require_test_bed():
    require_root("which the test bed needs")
    require("ip", "iproute2")
    require_namespaces("--pid", "--fork", "--mount-proc", "--net", "--uts", "--ipc", "--time")


def _run(script, work, arguments, env, **expectations):
    require_test_bed()
    settings = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}:/usr/sbin", "OMPI_MCA_pml": "ob1"}
    command = [ROOT / "tests/testbed" / script, "--timeout", 90, *arguments]
    return execute(command, work.folder, settings | env, **expectations)


def cluster(work, options, *arguments, mpi=OPENMPI, env=None, **expectations):
    """Run mpirun with these arguments on the cluster that `options` describe."""
    env = {"MPIRUN": mpi.command("mpirun")} | (env or {})
    return _run("cluster", work, [*options.split(), "--", *arguments], env, **expectations)


def assert_slurm_clocks(run):
    """Either node may be the reference."""
    (other,) = (row for row in run.rows("clocks") if row["offset_ns"])
    assert_clock_offset(other, SLURM_OFFSET_S if other["host"] == "node1" else -SLURM_OFFSET_S)


def slurm(work, script, **expectations):
    """Run shell commands on the first node of a new Slurm cluster of two, with hprof on PATH."""
    for daemon, package in ("slurmctld", "slurmctld"), ("slurmd", "slurmd"), ("munged", "munge"):
        require(daemon, package)
    arguments = ["-N", 2, "--offsets", f"0,{SLURM_OFFSET_S}", "--", work.script("login.sh", script)]
    # MPICH over UCX's TCP transport can hang between nodes, even without hprof.
    env = {"SLURM_MPI_TYPE": "pmix", "UCX_TLS": "self,posix,sysv"}
    return _run("slurm-cluster", work, arguments, env, **expectations)
