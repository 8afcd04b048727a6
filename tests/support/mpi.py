"""The MPI libraries under test: Debian's two, or else the one in the folder MPI_PREFIX."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from .machine import skip_for_lack_of
from .shell import execute, require

# Shared memory and loopback only, with any number of ranks on a core.
ONE_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": 1,
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
    "OMPI_MCA_mpi_yield_when_idle": 1,
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "HYDRA_IFACE": "lo",
    "I_MPI_FABRICS": "shm",
    "I_MPI_HYDRA_IFACE": "lo",
    "UCX_TLS": "self,posix,sysv",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


@dataclass(frozen=True)
class Mpi:
    name: str
    pattern: str  # turns "mpicc" into this library's command
    python: str  # an interpreter with mpi4py for this library, or ""

    @classmethod
    def in_folder(cls, prefix):
        folder = Path(prefix) / "bin"
        name = "openmpi" if (folder / "ompi_info").exists() else "mpich"
        python = folder / "python3"
        return cls(name, f"{folder}/{{}}", str(python) if python.exists() else "")

    def command(self, tool):
        command = self.pattern.format(tool)
        require(command, self.name)
        return command

    def launcher(self):
        options = ["--oversubscribe", "--bind-to", "none"] if self.name == "openmpi" else []
        return [self.command("mpirun"), *options]

    @functools.cached_property
    def declared(self):
        """The functions of mpi.h."""
        header = execute([self.command("mpicc"), "-E", "-x", "c", "-"], stdin="#include <mpi.h>")
        return set(re.findall(r"\b(MPIX?_\w+)\s*\(", header.stdout))

    def require(self, function):
        if function not in self.declared:
            skip_for_lack_of(f"{function} in its {self.name}")


def find_libraries():
    if "MPI_PREFIX" in os.environ:
        return [Mpi.in_folder(os.environ["MPI_PREFIX"])]
    return [OPENMPI, MPICH]


OPENMPI = Mpi("openmpi", "{}.openmpi", "/usr/bin/python3")
MPICH = Mpi("mpich", "{}.mpich", "")
LIBRARIES = find_libraries()
