"""Several nodes, and Slurm, on this machine: the scripts of tests/testbed."""

import functools
import os

import pytest

from .hprof import BUILD
from .mpi import OPENMPI
from .shell import ROOT, execute, require


@functools.cache
def obstacle():
    if os.geteuid() != 0:
        return "the test bed needs root"
    require("ip", "iproute2")
    namespaces = ["--pid", "--fork", "--mount-proc", "--net", "--uts", "--ipc", "--time"]
    trial = execute(["unshare", *namespaces, "true"], status=None)
    return trial.returncode and f"the test bed needs namespaces: {trial.stderr.strip()}"


def _run(script, work, arguments, env, **expectations):
    if obstacle():
        pytest.skip(obstacle())
    settings = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}:/usr/sbin", "OMPI_MCA_pml": "ob1"}
    command = [ROOT / "tests/testbed" / script, "--timeout", 90, *arguments]
    return execute(command, work.folder, settings | env, **expectations)


def cluster(work, options, *arguments, mpi=OPENMPI, env=None, **expectations):
    """Run mpirun with these arguments on the cluster that `options` describe."""
    env = {"MPIRUN": mpi.command("mpirun")} | (env or {})
    return _run("cluster", work, [*options.split(), "--", *arguments], env, **expectations)


def slurm(work, script, **expectations):
    """Run shell commands on the first node of a new Slurm cluster of two, with hprof on PATH."""
    for daemon, package in ("slurmctld", "slurmctld"), ("slurmd", "slurmd"), ("munged", "munge"):
        require(daemon, package)
    arguments = ["-N", 2, "--offsets", "0,1000", "--", work.script("login.sh", script)]
    # MPICH over UCX's TCP transport can hang between nodes, even without hprof.
    env = {"SLURM_MPI_TYPE": "pmix", "UCX_TLS": "self,posix,sysv"}
    return _run("slurm-cluster", work, arguments, env, **expectations)
