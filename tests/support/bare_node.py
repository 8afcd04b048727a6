"""A node with next to nothing on it: a chroot in namespaces of its own, for the user nobody."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .mpi import ONE_MACHINE
from .shell import execute
from .testbed import require_test_bed

NOBODY = 65534
HOME = "/home/nobody"
# The mounts end with the namespace, and so does every process.
ENTER = """
root=$1
shift
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
mount -t tmpfs tmpfs "$root/dev/shm"
ip link set lo up
setpriv --no-new-privs unshare --root "$root" --wd {home} --setuid {user} --setgid {user} "$@"
""".format(
    home=HOME, user=NOBODY
)


def listed_files(*packages):
    names = execute(["dpkg-query", "--listfiles", *packages]).stdout.splitlines()
    return [Path(name) for name in names if Path(name).is_file() and "/share/doc/" not in name]


@dataclass
class BareNode:
    root: Path

    def __post_init__(self):
        require_test_bed()
        for folder in "proc", "sys", "dev", "etc", "opt", "tmp", HOME:
            self.path(folder).mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o755)
        self.path("tmp").chmod(0o1777)
        os.chown(self.path(HOME), NOBODY, NOBODY)
        self.path("etc/passwd").write_text(f"nobody:x:{NOBODY}:{NOBODY}::{HOME}:/bin/sh\n")
        self.path("etc/hosts").write_text("127.0.0.1 localhost\n")

    def path(self, name):
        return self.root / str(name).lstrip("/")

    def add(self, *files):
        """Copy files of this machine to the same places, with the libraries that they need."""
        needed = re.findall(r"(/\S+) \(0x", execute(["ldd", *files], status=None).stdout)
        for file in {*map(str, files), *needed}:
            self.path(file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self.path(file))

    def add_mpis(self):
        """Both of Debian's, with those of Open MPI's plug-ins that serve on one machine."""
        self.add(*(file for file in listed_files("libc6") if "gconv" not in file.parts))
        files = listed_files("libopenmpi3", "openmpi-common", "libpmix2")
        networks = re.compile(r"mca_(\w+_(ofi|ucx|uct|openib|psm2?|usnic|verbs)|io_romio)|oshmem")
        self.add(*(file for file in files if not networks.search(file.name)))
        commands = "mpirun.openmpi", "orted", "mpirun.mpich", "hydra_pmi_proxy", "env", "false"
        self.add(*(f"/usr/bin/{command}" for command in commands), *listed_files("libmpich12"))

    def command(self, *words):
        namespaces = "--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child"
        return ["unshare", *namespaces, "sh", "-ec", ENTER, "-", self.root, *words]

    def execute(self, *words, env=None, **expectations):
        settings = {"HOME": HOME, "TMPDIR": "/tmp", "OMPI_MCA_plm_rsh_agent": "/usr/bin/false"}
        settings |= {"PATH": "/usr/bin:/usr/sbin", "LD_LIBRARY_PATH": "", "HWLOC_PLUGINS_PATH": ""}
        return execute(
            self.command(*words), env=ONE_MACHINE | settings | (env or {}), **expectations
        )
