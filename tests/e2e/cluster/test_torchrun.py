"""`hprof-run torchrun` makes each worker a rank, and the launcher none."""

import socket
import sys

import pytest

from support.hprof import HPROF_RUN
from support.programs import build
from support.shell import require

# What torchrun does with its arguments, without the seconds that it takes to import PyTorch.
LAUNCHER = """
import argparse, os, subprocess, sys
parser = argparse.ArgumentParser()
parser.add_argument("--nproc-per-node", type=int)
parser.add_argument("--max-restarts", type=int, default=0)
parser.add_argument("--standalone", action="store_true")
parser.add_argument("--no-python", action="store_true")
parser.add_argument("command", nargs=argparse.REMAINDER)
options = parser.parse_args()
python = [] if options.no_python else [os.getenv("PYTHON_EXEC", sys.executable), "-u"]
for restart in range(options.max_restarts + 1):
    job = dict(WORLD_SIZE=str(options.nproc_per_node), TORCHELASTIC_RUN_ID="none")
    job.update(os.environ, TORCHELASTIC_RESTART_COUNT=str(restart))
    workers = [
        subprocess.Popen([*python, *options.command], env=dict(job, RANK=str(rank)))
        for rank in range(options.nproc_per_node)
    ]
    if not any([worker.wait() for worker in workers]):
        break
"""
WORKER = """
import os, sys
assert "PYTHON_EXEC" not in os.environ and sys.argv[1:] == ["a b"]
open("python-" + os.environ["RANK"], "w").write(sys.executable)
sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] != os.environ["GOOD_ATTEMPT"])
"""


@pytest.fixture
def launcher(work):
    """A module and a command, whose Python has a path of its own, as in a virtual environment."""
    python = work.folder / "python3"
    python.symlink_to(sys.executable)
    (work.folder / "torch/distributed").mkdir(parents=True)
    for path in "torchrun", "torch/__init__.py", "torch/distributed/run.py":
        (work.folder / path).write_text("" if "init" in path else f"#!{python}\n{LAUNCHER}")
        (work.folder / path).chmod(0o755)
    (work.folder / "train.py").write_text(WORKER)
    return python


@pytest.mark.parametrize("how", ["./torchrun", "env A=b {} -m torch.distributed.run"])
def test_each_attempt_is_a_run_of_its_workers(work, launcher, how):
    command = *how.format(launcher).split(), "--nproc-per-node=2", "--max-restarts", 1
    work.execute(
        HPROF_RUN, "-o", "run", "--ranks=0-1", *command, "train.py", "a b", env={"GOOD_ATTEMPT": 1}
    )
    endings = [run.column("ranks", "ended") for run in work.runs()]
    assert endings == [["exit 1"] * 2, ["exit 0"] * 2] and work.run_folders()[0].name == "run"
    assert (work.folder / "python-1").read_text() == str(launcher)


@pytest.mark.parametrize("inner", [[], [HPROF_RUN]], ids=["plain", "twice"])
def test_workers_that_are_not_python_are_ranks_too(work, launcher, inner):
    options = "--nproc-per-node", 2, "--no-python", "--standalone"
    run = work.profile_serial("./torchrun", *options, *inner, build("serial.c"), "brief")
    assert run.summary["program"] == "serial" and run.column("ranks", "rank") == [0, 1]


def test_real_torchrun(work):
    require("torchrun", "python3-torch")
    (work.folder / "train.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    options = f"--nproc_per_node 2 --master_addr 127.0.0.1 --master_port {port} -r 1 -t 1"
    command = "torchrun", *options.split(), "--monitor_interval=1", "train.py", "a b"
    run = work.profile_serial(*command, env={"GOOD_ATTEMPT": 0, "TMPDIR": work.folder})
    assert run.summary["program"] == "train.py" and run.column("ranks", "ended") == ["exit 0"] * 2
