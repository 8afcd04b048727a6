"""What the tests of crashes, kills, limits and full disks share."""

import os
import select
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from .hprof import HPROF_RUN, rank_file
from .machine import require_namespaces
from .mpi import MPICH, ONE_MACHINE
from .programs import build
from .shell import start

BURST = 100  # barriers between two lines of ticker.c's log


def flood(**steps):
    """The command for these steps of flood.c. Append "_" to name a step a second time.

    It is built with MPICH, which runs one rank without launcher or daemon.
    """
    words = [word for step, count in steps.items() for word in (step.rstrip("_"), count)]
    return [build("flood.c", MPICH), *words]


def await_value(read, what, timeout=60, pause=0.02):
    """The first true value that `read` returns."""
    deadline = time.monotonic() + timeout
    while not (value := read()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
    return value


@contextmanager
def started(work, *command, env=None):
    """A running command, which does not outlive the test even if that fails."""
    with start(command, work.folder, ONE_MACHINE | (env or {})) as process:
        try:
            yield process
        finally:
            # Launchers end their ranks on SIGTERM, and would orphan them on SIGKILL.
            for number in signal.SIGTERM, signal.SIGKILL:
                if process.poll() is None:
                    process.send_signal(number)
                    with suppress(Exception):
                        process.wait(10)


def open_files(process):
    for descriptor in process.glob("fd/*"):
        with suppress(OSError):  # it has been closed since
            yield os.readlink(descriptor)


def find_writer(path):
    """The id of the recorder that has this file open, or None."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_bytes() == b"hprof-recorder\n":
                if str(path.resolve()) in open_files(process):
                    return int(process.name)
    return None


def profile_to_the_end(work, launch):
    """The one run, once the recorders that outlive a killed program have closed their files."""
    files = list(work.folder.glob("*/ranks/*.h5"))
    await_value(lambda: all(file.stat().st_size for file in files), "the recorders to begin")
    await_value(lambda: not any(map(find_writer, files)), "the recorders to end")
    return work.only_run(launch)


class Recorder:
    """A recorder of the workspace's one run, once that is being written."""

    def __init__(self, work, rank=0):
        (modules,) = await_value(lambda: list(work.folder.glob("*/modules")), "a recorder")
        self.file = rank_file(modules.parent, rank)
        self.pid = await_value(lambda: find_writer(self.file), f"a writer of {self.file}")
        self._handle = os.pidfd_open(
            self.pid
        )  # so that no signal reaches a later process with this id

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(ProcessLookupError):
            self.send(signal.SIGCONT)
        os.close(self._handle)

    def send(self, number):
        signal.pidfd_send_signal(self._handle, number)

    def await_end(self):
        assert select.select([self._handle], [], [], 60)[0], "the recorder does not end"


def assert_last_seconds_at_most_are_lost(run, work, rank, killed=None):
    """The run has what ticker.c had logged two seconds before the kill, and invents nothing."""
    lines = (work.folder / f"ticks-{rank}").read_text().splitlines()
    ticks = [(int(count), float(when)) for count, when in map(str.split, lines)]
    killed = killed or ticks[-1][1]
    least = max((count for count, when in ticks if when < killed - 2), default=0)
    most = (ticks[-1][0] if ticks else 0) + BURST
    recorded = run.calls(rank).get("MPI_Barrier", (0,))[0]
    assert least <= recorded <= most, f"{recorded} barriers, not {least} to {most}"
    return least


UNSHARE = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
NEW_PROCESS_IDS = ["--pid", "--fork", "--kill-child", "--mount-proc"]


def with_private_mounts(work, script, *arguments, namespaces=(), **options):
    """Run shell commands, with hprof on PATH, whose mounts nothing else sees."""
    require_namespaces(*UNSHARE[1:], *NEW_PROCESS_IDS)
    path = {"PATH": f"{HPROF_RUN.parent}:{os.environ['PATH']}"}
    command = [*UNSHARE, *namespaces, work.script("private.sh", script), *arguments]
    return work.execute(*command, env=path, **options)


def on_small_disk(work, size, script, *arguments):
    """Run shell commands in `disk`, a file system of that size that ends with them."""
    mount = f"mkdir disk\nmount -t tmpfs -o size={size} none disk\ncd disk\n"
    return with_private_mounts(work, mount + script, *arguments)
