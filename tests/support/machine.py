"""What this machine can do, found out without hprof, and the skips that follow from it.

Skips are of two kinds. skip_for_lack_of() names something that scripts/test.sh cannot or does not
provide, such as root or hardware counters. Any other skip means that something was not installed
or built, and conftest.py makes that a failure in CI.
"""

import functools
import os
import shutil
from pathlib import Path

import pytest

from .shell import execute, require

EXPECTED_SKIP = "this machine lacks "


def skip_for_lack_of(what):
    __tracebackhide__ = True
    pytest.skip(EXPECTED_SKIP + what)


def require_root(purpose):
    if os.geteuid() != 0:
        skip_for_lack_of(f"root, {purpose}")


@functools.cache
def _try_unshare(*options):
    return execute(["unshare", *options, "true"], status=None)


def require_namespaces(*options):
    """Those that these options of `unshare` make."""
    trial = _try_unshare(*options)
    if trial.returncode != 0:
        skip_for_lack_of(f"namespaces: {trial.stderr.strip()}")


def skip_without_conda(what):
    """For something that is missing, and that scripts/test.sh installs from conda-forge."""
    if not shutil.which("micromamba"):
        skip_for_lack_of(f"micromamba, with which scripts/test.sh installs {what}")
    pytest.skip(f"{what} is missing; scripts/test.sh installs it")


@functools.cache
def _perf_counts(event):
    require("perf", "linux-perf")
    trial = execute(["perf", "stat", "-x,", "-e", f"{event}:u", "true"], status=None)
    return trial.returncode == 0 and trial.stderr[:1].isdigit()


def require_perf_event(event="task-clock"):
    if not _perf_counts(event):
        skip_for_lack_of(f"the perf event {event}, or kernel.perf_event_paranoid forbids it")


def require_second_core():
    if os.cpu_count() == 1:
        skip_for_lack_of("a second core")


def require_schedstat():
    if not Path("/proc/self/schedstat").exists():
        skip_for_lack_of("a kernel with /proc/PID/schedstat")


def newer_papi():
    """The folder of conda-forge's PAPI, which knows more processors than Debian's, or None."""
    prefix = os.environ.get("PAPI_PREFIX")
    return prefix if prefix and Path(prefix, "lib/libpapi.so").exists() else None


def nsys_export():
    """The SQLite export of Nsight Systems that NSYS_EXPORT names."""
    if not os.environ.get("NSYS_EXPORT"):
        skip_for_lack_of("an SQLite export of Nsight Systems, which NSYS_EXPORT would name")
    return Path(os.environ["NSYS_EXPORT"])
