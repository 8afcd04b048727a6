"""Ranks of one launch form one run, whatever started them, and launches never mix."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mocks.launchers import alps, flux, intel_hydra, jsrun, mpirun_rsh, pals, srun, torchrun
from support import ring
from support.failures import NEW_PROCESS_IDS, await_value, with_private_mounts
from support.hprof import HPROF_RUN, assert_clock_offset
from support.machine import skip_for_lack_of
from support.mpi import MPICH, ONE_MACHINE, OPENMPI
from support.programs import LIBRARY, build
from support.shell import finish, only_line, only_line_with, start
from support.testbed import cluster


def launch(work, variables, size, step):
    command = HPROF_RUN, build("serial.c"), "brief"
    ranks = [start(command, work.folder, variables(rank, size, step)) for rank in range(size)]
    for process in ranks:
        finish(process)


@pytest.mark.parametrize("variables", [srun, torchrun])
def test_ranks_without_mpi_come_from_the_launchers_variables(work, variables):
    launch(work, variables, 3, step=0)
    launch(work, variables, 2, step=1)
    runs = sorted(work.runs(), key=lambda run: run.summary["ranks"])
    assert [run.column("ranks", "rank") for run in runs] == [[0, 1], [0, 1, 2]]
    for size, run in enumerate(runs, 2):
        run.assert_whole(size, messages=0)
        assert run.total_s("arithmetic") == pytest.approx(0.3 * size, rel=0.1)


@pytest.mark.parametrize("size", [2, 3], ids=["same-size", "larger"])
def test_launch_id_that_recurs_makes_a_new_run(work, size):
    launch(work, srun, 2, step=0)
    # The last rank comes first. In a larger launch, it finds its place in the old folder free.
    for rank in reversed(range(size)):
        work.execute(HPROF_RUN, build("serial.c"), "brief", env=srun(rank, size, step=0))
    runs = work.runs()
    assert sorted(run.summary["ranks"] for run in runs) == [2, size]
    for run in runs:
        assert run.summary["complete"]


def start_together(work, *launches):
    """Start `true` under each of these environments at once."""
    for process in [start([HPROF_RUN, "true"], work.folder, env) for env in launches]:
        finish(process)


@pytest.mark.parametrize("variables", [flux, pals, alps, mpirun_rsh, jsrun, intel_hydra])
def test_two_launches_at_once_are_two_runs(work, variables):
    start_together(work, *(variables(rank, 2, step) for rank in (0, 1) for step in (0, 1)))
    runs = work.runs()
    assert [run.column("ranks", "rank") for run in runs] == [[0, 1], [0, 1]]
    assert runs[0].summary["launch"] != runs[1].summary["launch"]


@pytest.mark.parametrize(
    "outer, inner", [(srun, flux), (flux, srun), (intel_hydra, pals), (torchrun, mpirun_rsh)]
)
def test_inherited_variables_of_an_outer_launcher_are_ignored(work, outer, inner):
    settings = (" ".join(f"{k}={v}" for k, v in inner(rank, 3, 0).items()) for rank in range(3))
    script = work.script("inner.sh", "\n".join(f"{s} {HPROF_RUN} true" for s in settings))
    work.execute(script, env=outer(1, 2, 5))
    assert work.only_run().column("ranks", "rank") == [0, 1, 2]


def test_hydra_inside_open_mpi_numbers_the_ranks(work):
    inner = *MPICH.launcher(), "-n", 3, HPROF_RUN, build("ring.c", MPICH)
    ring.assert_recorded(work.only_run(work.launch(1, *inner, mpi=OPENMPI)), 3)


def test_rank_without_mpi_that_ends_first_does_not_end_the_job(work, mpi):
    script = work.script("uneven.sh", "mkdir first 2>/dev/null || sleep 1\necho done")
    assert work.profile(2, script, mpi=mpi).launch.stdout == "done\ndone\n"


def test_intel_mpi_jobs_with_equal_process_ids_stay_apart(work):
    mpiexec = Path(os.environ.get("INTEL_MPI_PREFIX", "/nonexistent")) / "bin/mpiexec.hydra"
    if not mpiexec.exists():
        skip_for_lack_of("Intel MPI in INTEL_MPI_PREFIX; conda-forge has it as impi_rt")
    # The second job's only profiled rank would find its place in the first one's folder free.
    for ranks in "hprof-run true : -n 1 true", "true : -n 1 hprof-run true":
        script = f"PATH={mpiexec.parent}:$PATH\n{mpiexec} -hosts 127.0.0.1 -iface lo -n 1 {ranks}"
        with_private_mounts(work, script, namespaces=NEW_PROCESS_IDS)
    assert sorted(run.column("ranks", "rank") for run in work.runs()) == [[0], [1]]


@pytest.mark.parametrize("words", [["flux", "run"], ["jsrun"], ["mpirun_rsh"]], ids=str)
def test_launcher_after_hprof_run_is_refused(work, words):
    line = only_line(work.execute(HPROF_RUN, *words, "true", status=2).stderr)
    assert "goes after the launcher" in line


def hidden(work, *options):
    """Words that hide the launcher's variables from hprof-run, and restore them for the program."""
    hide = """
        names=$(compgen -e | grep -E '^(OMPI_|PMIX?_|MPI_LOCAL)')
        export HIDDEN=$(for name in $names; do echo "$name=${!name}"; done)
        unset $names
        exec "$@\""""
    if not (work.folder / "hide.sh").exists():
        work.script("hide.sh", hide)
        work.script("restore.sh", 'mapfile -t kept <<<"$HIDDEN"\nexec env "${kept[@]}" "$@"')
    return work.folder / "hide.sh", HPROF_RUN, *options, work.folder / "restore.sh"


def folders(work):
    return sorted(path.name for path in work.folder.iterdir() if path.is_dir())


@pytest.mark.parametrize("options", [(), ("-o", "run")], ids=["default", "named"])
def test_hidden_launcher_gives_one_run(work, mpi, options):
    program = shutil.copy(build("ring.c", mpi), work.folder)
    launch = work.launch(3, *hidden(work, *options), program, mpi=mpi)
    os.unlink(program)  # so that its names come from the modules that have moved
    run = work.only_run(launch)
    ring.assert_recorded(run, 3)
    assert "ring" in run.column("flat", "name")
    assert folders(work) == ["run" if options else run.folder.name]
    assert only_line_with("moved to", launch.stderr).endswith(str(run.folder))


def test_hidden_launcher_keeps_the_modules_of_every_rank(work):
    # Before MPI_Init, each rank uses plug-ins of its own, too many for a file each.
    plugin = build("plugin.c", None, *LIBRARY, "-Wl,--build-id=none")
    source = work.folder / "early.c"
    source.write_text(
        """#include <dlfcn.h>\n#include <mpi.h>\n#include <unistd.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++)
                ((long (*)(double))dlsym(dlopen(argv[i], RTLD_NOW), "enter_plugin"))(0.015);
            usleep(500000); MPI_Init(0, 0); return MPI_Finalize(); }"""
    )
    plugins = [shutil.copy(plugin, work.folder / f"plugin-{i}.so") for i in range(28)]
    command = *hidden(work, "-o", "run"), build(source, MPICH, "-ldl")
    launch = work.launch(
        1, *command, *plugins[:14], ":", "-n", 1, *command, *plugins[14:], mpi=MPICH
    )
    for path in plugins:
        os.unlink(path)
    rows = [row for row in work.only_run(launch).rows("flat") if row["name"] == "in_plugin"]
    assert len({row["module"] for row in rows}) == 28 and folders(work) == ["run"]


def test_hidden_launcher_works_with_chosen_ranks_and_stats(work):
    command = *hidden(work, "--ranks", "1-2", "--stats"), build("ring.c", MPICH)
    launch = work.launch(3, *command, mpi=MPICH)
    assert launch.stdout.count("Flat profile") == 1
    assert work.only_run().column("ranks", "rank") == [1, 2] and len(folders(work)) == 1


@pytest.mark.parametrize("how", ["hidden", "pmi-port"])
def test_jobs_of_an_unusual_launcher_in_one_folder_stay_apart(work, how):
    words = hidden(work, "-o", "run") if how == "hidden" else (HPROF_RUN, "-o", "run")
    launcher = *MPICH.launcher(), *["-pmi-port"] * (how == "pmi-port"), "-n", 3

    def start_job(steps):
        # Hydra fails if its input ends just as the job does, which a pipe's would in finish().
        command = [*launcher, *words, build("ring.c", MPICH), steps]
        return start(command, work.folder, ONE_MACHINE, stdin=subprocess.DEVNULL)

    for job in [start_job(3), start_job(4)]:
        finish(job)
    finish(start_job(5))
    assert len(folders(work)) == 3
    for steps, run in enumerate(sorted(work.runs(), key=lambda run: run.summary["mpi_calls"]), 3):
        ring.assert_recorded(run, 3, steps)


def test_hidden_launcher_gets_its_clocks_measured(work):
    command = *hidden(work), build("ring.c", OPENMPI)
    run = work.only_run(cluster(work, "-N 2 --offsets 0,300 --slots 2", "-n", 3, *command))
    ring.assert_recorded(run, 3)
    assert_clock_offset(run.row("clocks", host="node1"), 300)
    assert len(folders(work)) == 1


def anonymous_job(work, steps, gate):
    """A job that hprof can learn nothing about but from MPI. It starts MPI once `gate` exists."""
    program = build("anonymous.c", OPENMPI)
    command = *OPENMPI.launcher(), "-n", 2, *hidden(work, "-o", "run")[:-1], program, steps, gate
    return start(command, work.folder, ONE_MACHINE)


def test_jobs_without_an_identity_stay_apart_one_after_the_other(work):
    for steps in 3, 4:
        finish(anonymous_job(work, steps, "."))
    assert folders(work) == ["run", "run-2"]
    for steps, run in enumerate(work.runs(), 3):
        run.assert_whole(2, messages=0)
        assert run.calls() == {"MPI_Barrier": (2 * steps, 0, 0)}


def test_jobs_without_an_identity_at_the_same_time_are_flagged(work):
    jobs = [anonymous_job(work, steps, "gate") for steps in (3, 4)]
    await_value(lambda: len(folders(work)) == 4, "four ranks to start")
    (work.folder / "gate").touch()
    for job in jobs:
        finish(job)
    runs = work.runs()
    assert sum(run.summary["ranks"] for run in runs) == 4
    for run in runs:
        assert "may mix" in run.said and run.summary["complete"] is False
