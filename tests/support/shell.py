"""Running commands."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Settings from the user's shell, or from a job that the tests run in, must not reach the tests.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("HPROF_", "SLURM_", "PMI_", "PMIX_", "OMPI_", "DEBUGINFOD_"))
    and name not in ("RANK", "WORLD_SIZE")
} | {"LC_ALL": "C", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def start(command, cwd=None, env=None, stdin=subprocess.PIPE):
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env=ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    )


def finish(process, status=0, stdin="", timeout=120):
    """Wait for a started command, and fail unless it ends with `status`; None accepts any."""
    try:
        out, err = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        # Launchers end their ranks on SIGTERM, and would orphan them on SIGKILL.
        os.killpg(process.pid, signal.SIGTERM)
        try:
            out, err = process.communicate(timeout=15)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            out = err = ""
        pytest.fail(f"still running after {timeout} s: {' '.join(process.args)}\n{out}{err}")
    if status is not None and process.returncode != status:
        pytest.fail(
            f"exit {process.returncode}, not {status}: {' '.join(process.args)}\n{out}{err}"
        )
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def execute(command, cwd=None, env=None, **expectations):
    return finish(start(command, cwd, env), **expectations)


def require(command, package):
    """Skip the test unless `command` is installed."""
    if not shutil.which(command, path=f"{os.environ['PATH']}:/usr/sbin"):
        pytest.skip(f"{command} is not installed; it comes with {package}")


def after_shell(statement):
    """The words that run a command after a shell statement, such as "ulimit -n 32"."""
    return "bash", "-c", f'{statement} && exec "$@"', "bash"


def only_line(text):
    lines = text.splitlines()
    assert len(lines) == 1, text
    return lines[0]


def lines_with(word, text):
    return [line for line in text.splitlines() if word in line]


def only_line_with(word, text):
    lines = lines_with(word, text)
    assert len(lines) == 1, text
    return lines[0]


def unwrapped(text):
    """On one line, with single spaces."""
    return " ".join(text.split())


def peak_megabytes(*command):
    watcher = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    watcher += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return int(execute([sys.executable, "-S", "-c", watcher, *command]).stdout.split()[-1]) / 1024
