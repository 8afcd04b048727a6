"""Real Slurm on two nodes, and the job templates of scripts/slurm."""

import re

import pytest

from support import ring
from support.hprof import HPROF_RUN
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build
from support.shell import ROOT, lines_with
from support.testbed import assert_slurm_clocks, slurm

TEMPLATES = ROOT / "scripts/slurm"


@pytest.fixture
def solver():
    return build("ring.c", OPENMPI)


def assert_rings(runs, steps):
    """There is one whole run on two nodes for each of these step counts."""
    runs = sorted(runs, key=lambda run: run.summary["mpi_calls"])
    assert len(runs) == len(steps)
    for run, count in zip(runs, steps):
        ring.assert_recorded(run, 4, count)
        assert run.summary["hosts"] == 2
        assert_slurm_clocks(run)


def sbatch(work, arguments, status=0):
    """Submit a job, check how it and any that it submits end, and return what they printed."""
    # Polling, since sbatch --wait sleeps for many seconds at a time.
    wait = "while [[ $(squeue -h) ]]; do sleep 0.1; done"
    jobs = slurm(work, f"sbatch --quiet {arguments}\n{wait}\nscontrol show jobs").stdout
    output = "".join(path.read_text() for path in sorted(work.folder.glob("*.out")))
    assert set(re.findall(r"\bExitCode=(\S+)", jobs)) == {f"{status}:0"}, output
    return output


def test_two_steps_of_one_job_are_two_runs(work, solver):
    work.script("job.sh", f"srun hprof-run {solver} 5\nsrun hprof-run {solver} 7")
    sbatch(work, "-N2 -n4 job.sh")
    assert_rings(work.runs(), [5, 7])


def test_array_tasks_are_separate_runs(work, solver):
    work.script("job.sh", f"srun hprof-run {solver} $SLURM_ARRAY_TASK_ID")
    sbatch(work, "-N2 -n4 --array 5,7 job.sh")
    assert_rings(work.runs(), [5, 7])


def test_two_mpiruns_in_one_job_are_two_runs(work, solver):
    work.script("job.sh", "\n".join(f"mpirun.openmpi hprof-run {solver} {n}" for n in (5, 7)))
    sbatch(work, "-N2 -n4 --ntasks-per-node 2 job.sh")
    assert_rings(work.runs(), [5, 7])


def test_mpich_is_recorded_under_srun_and_under_its_own_mpirun(work):
    solver = build("ring.c", MPICH)
    steps = f"srun --mpi=pmi2 hprof-run {solver} 5", f"mpirun.mpich -n 3 hprof-run {solver} 7"
    work.script("job.sh", "\n".join(steps))
    sbatch(work, "-N1 -n3 job.sh")
    first, second = sorted(work.runs(), key=lambda run: run.summary["mpi_calls"])
    ring.assert_recorded(first, 3, steps=5)
    ring.assert_recorded(second, 3, steps=7)


def test_singletons_get_one_warning_that_names_the_fix(work):
    launch = slurm(work, f"srun --mpi=none -N2 -n4 hprof-run {build('ring.c', MPICH)}")
    assert launch.stdout == 4 * ring.output(1)
    assert len(lines_with("--mpi=", launch.stderr)) == 1, launch.stderr


def test_program_without_mpi_is_one_run(work):
    slurm(work, f"srun --mpi=none -N2 -n4 hprof-run {build('serial.c')} brief")
    run = work.only_run()
    run.assert_whole(4, messages=0)
    assert run.summary["hosts"] == 2


def kill_a_launch(work, moment):
    """Leave what a power cut would: the cluster ends with the script, killing every process."""
    launch = f"srun -N2 -n4 hprof-run -o run {build('stuck.c', OPENMPI)} {moment}"
    wait = "until [[ $(wc -l <stuck) == 4 ]]; do sleep 0.1; done"
    slurm(work, f"touch stuck\n{launch} &\n{wait}")


def test_launch_with_the_id_of_a_killed_one_gets_its_own_folder(work, solver):
    kill_a_launch(work, "after")
    # A new cluster numbers its jobs from 1 again.
    slurm(work, f"srun -N2 -n4 hprof-run -o run {solver} 5")
    killed, again = work.runs()
    assert killed.summary["complete"] is False
    assert killed.calls() == {"MPI_Barrier": (4 * 7, 0, 0)}
    assert_rings([again], [5])


def test_leftovers_do_not_make_ranks_wait_for_unprofiled_ones(work, solver):
    kill_a_launch(work, "before")
    profile_even = f"((SLURM_PROCID % 2)) || exec hprof-run -o run {solver}\nexec {solver}"
    work.script("rank.sh", profile_even)
    assert slurm(work, "srun -N2 -n4 rank.sh").stdout == ring.output(4)
    killed, again = work.runs()
    assert killed.calls() == {}
    assert again.column("ranks", "rank") == [0, 2]
    assert again.calls(2) == ring.calls(2)


@pytest.mark.parametrize("template", ["profile-and-merge", "merge-later", "node-local"])
def test_template_records_and_merges(work, solver, template):
    output = sbatch(work, f"-N2 -n4 {TEMPLATES}/{template}.sbatch {solver} 5")
    assert ring.output(4) in output and output.count("Flat profile") == 1, output
    assert len(list(work.folder.glob("*/merged.h5"))) == 1
    assert_rings(work.runs(), [5])


@pytest.mark.parametrize("template", ["profile-and-merge", "node-local"])
def test_template_merges_a_failed_program_and_keeps_its_status(work, template):
    output = sbatch(work, f"-N2 -n4 {TEMPLATES}/{template}.sbatch sh -c 'exit 3'", status=3)
    assert len(list(work.folder.glob("*/merged.h5"))) == 1, output
    assert work.only_run().summary["ranks"] == 4


def test_node_local_template_gathers_nodes_that_share_a_sub_folder(work):
    # Four tasks pose as ranks 999 to 1002, so both nodes have files in ranks/001000.
    renumber = "export SLURM_PROCID=$((SLURM_PROCID + 999)) SLURM_STEP_NUM_TASKS=1003"
    work.script("hprof-run", f'{renumber}\nexec {HPROF_RUN} "$@"')
    template = f"{TEMPLATES}/node-local.sbatch --ranks 999-1002 {build('serial.c')} brief"
    work.script("job.sh", f"PATH=$PWD:$PATH SLURM_MPI_TYPE=none exec bash {template}")
    sbatch(work, "-N2 -n4 --ntasks-per-node 2 job.sh")
    run = work.only_run()
    assert run.column("ranks", "rank") == [999, 1000, 1001, 1002]
    assert run.summary["hosts"] == 2
    assert not list(run.folder.rglob("*arriving*"))


def test_node_local_template_keeps_the_modules_of_every_node(work):
    # Each rank has plug-ins of its own, too many for a file each, and deletes them at its end.
    plugin = build("plugin.c", None, *LIBRARY, "-Wl,--build-id=none")
    work.script(
        "rank.sh",
        f"""mkdir $SLURM_PROCID; cd $SLURM_PROCID
        for i in $(seq 14); do cp {plugin} plugin-$i.so
            touch -d @$SLURM_PROCID$i plugin-$i.so; done
        {build("flood.c", OPENMPI)} libraries 14 idles 15; rm *.so""",
    )
    sbatch(work, f"-N2 -n2 {TEMPLATES}/node-local.sbatch ./rank.sh")
    run = work.only_run()
    for rank in 0, 1:
        rows = [row for row in run.rows("flat", rank) if row["name"] == "in_plugin"]
        assert len({row["module"] for row in rows}) == 14
    assert not [*run.folder.rglob(".*"), *run.folder.rglob("*arriving*")]


def test_innermost_of_nested_launchers_numbers_the_ranks(work):
    # The outer mpirun's variables, which say rank 0 of 1, reach every task of the inner srun.
    inner = f"srun --overlap --mpi=none -N2 -n4 hprof-run {build('serial.c')} brief"
    work.script("job.sh", f"mpirun.openmpi -n 1 {inner}")
    sbatch(work, "-N2 -n4 job.sh")
    work.only_run().assert_whole(4, messages=0)
