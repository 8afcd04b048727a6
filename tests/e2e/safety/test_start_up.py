"""The start of a rank: what it does to the run's folder, and what happens when it cannot record."""

import os
import random
import re
import shutil

import pytest

from mocks.launchers import srun
from support import ring
from support.hprof import BUILD, HPROF_RUN, Run
from support.mpi import OPENMPI
from support.programs import build
from support.shell import after_shell, finish, lines_with, only_line, require, start
from support.testbed import cluster

CHANGES = "mkdir mkdirat symlink symlinkat link linkat rename renameat renameat2 unlink unlinkat"
CHANGES = [*CHANGES.split(), "rmdir", "mknod", "mknodat", "creat"]
AS_NOBODY = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"


def task(rank, size, step=0, hosts=1):
    return srun(rank, size, step) | {"SLURM_STEP_NUM_NODES": hosts}


def strace(*options):
    require("strace", "strace")
    return "strace", "--follow-forks", "--quiet=all", "--signal=none", *options


def changes_to(folder, logs):
    """The calls in these logs of strace that try to change a folder at or below `folder`."""
    lines = [line for log in logs for line in log.read_text().splitlines() if str(folder) in line]
    return [line for line in lines if re.match(r"\w+", line)[0] in CHANGES or "O_CREAT" in line]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_rank_makes_at_most_three_changes_to_folders(work, nodes):
    calls = ",".join(f"?{name}" for name in [*CHANGES, "open", "openat", "openat2"])
    options = "--seccomp-bpf", f"--trace={calls}", "--decode-fds=path", "--output-separately"
    folder, ranks = work.folder / "run", 8 * nodes
    command = *strace(*options, "--output=log-$PMIX_RANK"), HPROF_RUN, "-o", folder
    traced = work.script("traced.sh", f'exec {" ".join(map(str, command))} "$@"')
    cluster(work, f"-N {nodes} --slots 8", "-n", ranks, traced, build("ring.c", OPENMPI))
    changes = changes_to(folder, work.folder.glob("log-*"))
    ring.assert_recorded(work.only_run(), ranks)
    assert ranks < len(changes) <= 3 * ranks, "\n".join(changes)


def test_ordinary_tools_copy_a_run_and_the_copy_counts_as_taken(work, planted):
    assert not [path for path in planted.folder.rglob("*") if path.is_symlink()]
    unmerged = shutil.ignore_patterns("merged.h5")
    copy = shutil.copytree(planted.folder, work.folder / "copy", ignore=unmerged)
    work.execute(HPROF_RUN, "-o", copy, "true")
    assert [folder.name for folder in work.run_folders()] == ["copy", "copy-2"]
    assert Run(copy).calls() == planted.calls()


def test_launches_that_race_for_one_name_each_get_a_whole_folder(work):
    tasks = [task(rank, 3, step) for rank in range(3) for step in range(4)]
    random.Random(1).shuffle(tasks)
    for process in [start([HPROF_RUN, "-o", "a/b", "true"], work.folder, env) for env in tasks]:
        finish(process)
    runs = [Run(folder) for folder in work.folder.glob("a/*")]
    assert sorted(run.summary["launch"] for run in runs) == [f"77.{step}:3" for step in range(4)]
    assert all(run.summary["ranks"] == 3 and run.summary["complete"] for run in runs)


def test_claim_that_its_maker_left_empty_is_taken_over(work):
    (work.folder / "run").mkdir()
    (work.folder / "run/launch").touch()
    assert work.profile_serial("-o", "run", "true").folder.name == "run"


@pytest.mark.parametrize("error", ["EIO", "ESTALE", "ENOENT", "ENOTDIR", "EACCES", "EROFS"])
def test_transient_error_loses_nothing(work, error):
    inject = f"--inject=?mkdir,?mkdirat:error={error}:when=1..2"
    launch = work.execute(*strace("-o", "log", inject), HPROF_RUN, "-o", "run", "true")
    assert "INJECTED" in (work.folder / "log").read_text()
    assert "recording to run" in only_line(launch.stderr)
    work.only_run().assert_whole(1, messages=0)


def run_ranks(work, *commands, hosts=1):
    """Start a task for each command, to run a program that exits 3. Returns what hprof said."""
    program = "sh", "-c", "echo result; exit 3"
    tasks = [
        start([*command, *program], work.folder, task(rank, len(commands), hosts=hosts))
        for rank, command in enumerate(commands)
    ]
    launches = [finish(process, status=3) for process in tasks]
    assert [launch.stdout for launch in launches] == ["result\n"] * len(commands)
    return "".join(launch.stderr for launch in launches)


def test_lasting_error_on_some_ranks_leaves_them_unrecorded_and_is_said_once(work):
    command = HPROF_RUN, "-o", work.folder / "run"
    files = [f"--trace-path={work.folder}/run/ranks/rank-00000{rank}.h5" for rank in (1, 2)]
    failing = *strace("-o", os.devnull, *files, "--inject=openat:error=EIO"), *command
    (line,) = lines_with("without a profile", run_ranks(work, command, failing, failing))
    assert "Input/output error" in line
    assert work.only_run().column("ranks", "rank") == [0]


@pytest.mark.parametrize("part", ["libhprof.so", "libhprof-unwind.so", "hprof-recorder"])
def test_ranks_that_lack_a_part_of_the_installation_run_unrecorded(work, part):
    (work.folder / "bin").mkdir()
    (work.folder / "lib/hprof").mkdir(parents=True)
    for path in (BUILD / "lib/hprof").iterdir():
        if path.name != part:
            (work.folder / "lib/hprof" / path.name).symlink_to(path)
    lacking = shutil.copy(HPROF_RUN, work.folder / "bin"), "-o", "run"
    said = run_ranks(work, (HPROF_RUN, "-o", "run"), lacking, lacking)
    (line,) = lines_with("without a profile", said)
    assert part in line and "install hprof again" in line
    assert work.only_run().column("ranks", "rank") == [0]


@pytest.mark.parametrize("kib", [32, 64])
def test_program_is_recorded_under_a_small_limit_on_stacks(work, kib):
    prefix = after_shell(f"ulimit -s {kib}")
    run = work.only_run(work.execute(*prefix, HPROF_RUN, build("main_leaves.c")))
    assert run.summary["complete"]
    assert run.total_s("take_turn") == pytest.approx(0.3, rel=0.25)


def test_claim_that_crashes_is_not_blamed_on_the_file_system(work):
    said = run_ranks(
        work, (*strace("-o", os.devnull, "--inject=?mkdir,mkdirat:signal=KILL"), HPROF_RUN)
    )
    assert "has died" in only_line(said)


def test_rank_that_cannot_start_a_recorder_runs_unrecorded(work):
    inject = "--inject=clone,?clone3,?fork:error=EAGAIN"
    said = run_ranks(work, (*strace("-o", os.devnull, inject), HPROF_RUN))
    assert "ulimit" in only_line(said)


@pytest.mark.parametrize("path", ["file/run", "file", "x" * 300], ids=["below", "file", "long"])
def test_impossible_folder_is_refused(work, path):
    (work.folder / "file").touch()
    result = work.execute(HPROF_RUN, "-o", path, "touch", "started", status=1)
    assert "-o DIR" in only_line(result.stderr) and os.listdir(work.folder) == ["file"]


@pytest.fixture
def unprivileged(work):
    """The command of hprof-run for a user who may not write to the workspace."""
    if os.geteuid() != 0:
        work.folder.chmod(0o555)
        yield (HPROF_RUN,)
        work.folder.chmod(0o755)
    else:
        require("setpriv", "util-linux")
        may_read = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        yield *AS_NOBODY, *may_read, "--securebits=+no_setuid_fixup", HPROF_RUN


def test_lack_of_permission_is_refused_only_for_a_named_folder_on_one_host(work, unprivileged):
    named = *unprivileged, "-o", "run"
    assert "Permission denied" in only_line(work.execute(*named, "true", status=1).stderr)
    for said in run_ranks(work, unprivileged), run_ranks(work, named, named, hosts=2):
        assert "without a profile" in only_line(said) and "Permission denied" in said
