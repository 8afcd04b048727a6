"""hprof-merge-mpi writes what hprof-merge does, and fails as clearly."""

import os
import shutil

import h5py
import pytest

from support.generated import assert_same_merge, generate
from support.gpu import gpu_program
from support.hprof import BUILD, HPROF_MERGE, unpack_sample_run
from support.mpi import MPICH, OPENMPI
from support.programs import LIBRARY, build
from support.shell import execute, lines_with, only_line
from support.testbed import cluster, slurm

HPROF_MERGE_MPI = BUILD / "bin/hprof-merge-mpi"


class Reference:
    """A run, and what hprof-merge makes of it on one thread."""

    def __init__(self, run):
        self.run, self.merged = run, run.with_name(f"{run.name}-merged")
        self.result = execute([HPROF_MERGE, run, "-o", self.merged, "--threads", 1])

    def assert_matches(self, folder, result):
        assert_same_merge(self.merged, folder)
        assert sorted(os.listdir(folder)) == sorted(os.listdir(self.merged))
        assert words_of(result.stdout, folder) == words_of(self.result.stdout, self.merged)
        assert len(hprof_lines(result)) == len(hprof_lines(self.result))

    def check(self, work, processes, *options, **launch):
        folder = work.folder / f"merged-by-{processes}"
        arguments = self.run, "-o", folder, *options
        self.assert_matches(folder, work.launch(processes, HPROF_MERGE_MPI, *arguments, **launch))


def words_of(report, folder):
    return report.replace(str(folder), "FOLDER").split()


def hprof_lines(result):
    """hprof's own lines, without the launcher's."""
    return [line for line in result.stderr.splitlines() if line.startswith("hprof")]


@pytest.fixture(scope="module")
def halo(tmp_path_factory):
    """Without ping-pongs, the clocks are fitted and repaired from every process's messages."""
    run = tmp_path_factory.mktemp("halo") / "run"
    generate(run, "-n", 27, "--ranks-per-host", 2, "--clock-sync", "off", "--calls", 60000)
    return Reference(run)


@pytest.mark.parametrize("processes", [1, 2, 8])
def test_any_number_of_processes_merge_alike(work, halo, processes):
    halo.check(work, processes)


def test_processes_with_threads_of_their_own_merge_alike(work, halo, mpi):
    halo.check(work, 3, "--threads", 2, mpi=mpi)


def test_it_needs_no_launcher(work, halo):
    out = work.folder / "out"
    halo.assert_matches(out, work.execute(HPROF_MERGE_MPI, halo.run, "-o", out))


def test_each_process_decodes_only_its_share(work, halo):
    counter = "env", f"LD_PRELOAD={build('count_inflations.c', None, *LIBRARY)}"

    def inflations(result):
        return [int(line.split()[1]) for line in lines_with("inflations", result.stderr)]

    (alone,) = inflations(work.execute(*counter, HPROF_MERGE, halo.run, "-o", "out"))
    shares = inflations(work.launch(3, *counter, HPROF_MERGE_MPI, halo.run, "-o", "out"))
    # The first process then draws report.html, which holds so small a run whole.
    second, third, first = sorted(shares)
    scans, chunks = 2, 27  # one for each rank
    assert second == third == scans * chunks / 3
    assert first + second + third == alone


def test_more_processes_than_files_merge_alike(work):
    run = work.profile(3, "--counters", "os", build("planted.c", OPENMPI), 2, 0.1)
    assert run.rows("counters")
    Reference(run.folder).check(work, 5)


def test_gpu_work_of_ranks_that_share_a_device_merges_alike(work):
    run = work.profile(3, gpu_program(), "solver")
    assert run.rows("gpu-kernels")
    Reference(run.folder).check(work, 2)


@pytest.mark.parametrize("scenario", ["wildcards", "cancel"])
def test_wildcards_and_cancelled_requests_merge_alike(work, scenario):
    run = work.profile(2, build("point_to_point.c", MPICH), scenario, mpi=MPICH)
    Reference(run.folder).check(work, 2)


def test_wildcards_among_many_ranks_merge_alike(work):
    ranks, steps = 20, 5
    run = work.profile(ranks, build("many_wildcards.c", OPENMPI), steps)
    pairs = [(a, b) for a in range(ranks) for b in range(ranks) if a != b]
    run.assert_whole(ranks, steps * len(pairs))
    assert run.matrix() == {(a, b): (steps, 4 * (a + 1) * steps) for a, b in pairs}
    Reference(run.folder).check(work, 2)


@pytest.mark.parametrize("name", ["traced", "crashed"])
def test_released_runs_merge_alike(work, name):
    Reference(unpack_sample_run(name, work.folder)).check(work, 2)


def test_missing_damaged_and_doubled_files_merge_alike(work, halo):
    run = work.folder / "run"
    shutil.copytree(halo.run, run, symlinks=True)
    (run / "ranks/rank-000001.h5").unlink()
    (run / "ranks/rank-000005.h5").write_text("not HDF5")
    shutil.copy(run / "ranks/rank-000008.h5", run / "ranks/rank-000008-again.h5")
    with h5py.File(run / "ranks/rank-000012.h5", "r+") as file:
        file["events"].id.write_direct_chunk((0,), b"not deflated")
    reference = Reference(run)
    assert len(lines_with("Skipped", reference.result.stderr)) == 2
    assert lines_with("Rank 12", reference.result.stderr)
    reference.check(work, 3)


def test_two_nodes_merge_alike(work, halo):
    out = work.folder / "out"
    result = cluster(work, "-N 2 --slots 2", "-n", 4, HPROF_MERGE_MPI, halo.run, "-o", out)
    halo.assert_matches(out, result)


def test_it_runs_under_srun(work, halo):
    out = work.folder / "out"
    halo.assert_matches(out, slurm(work, f"srun -N2 -n2 hprof-merge-mpi {halo.run} -o {out}"))


def test_only_one_process_answers(work):
    assert work.launch(3, HPROF_MERGE_MPI, "--help").stdout.count("--debug-path") == 1
    (line,) = hprof_lines(work.launch(3, HPROF_MERGE_MPI, "--fast", status=2))
    assert "--fast" in line
    (line,) = hprof_lines(work.launch(3, HPROF_MERGE_MPI, "nowhere", status=1))
    assert "no run at nowhere" in line


def launch_with_a_faulty_process(work, halo, change):
    """Merge with three processes, of which the last runs the shell command `change` first."""
    fault = f"if [[ $OMPI_COMM_WORLD_RANK == 2 ]]; then {change}; fi"
    script = work.script("merge.sh", f"{fault}\nexec {HPROF_MERGE_MPI} {halo.run} -o out")
    result = work.launch(3, script, status=1, timeout=60)
    assert os.listdir(work.folder / "out") == []
    return only_line("\n".join(hprof_lines(result)))


def test_a_process_that_sees_another_folder_is_named(work, halo):
    line = launch_with_a_faulty_process(work, halo, "mkdir -p elsewhere/out; cd elsewhere")
    assert "process 2 on" in line and "all nodes share" in line


def test_a_process_that_cannot_write_is_named(work, halo):
    library = build("full_disk.c", None, *LIBRARY)
    line = launch_with_a_faulty_process(work, halo, f"export LD_PRELOAD={library}")
    assert "process 2 on" in line and "No space left" in line


def test_a_process_that_runs_out_of_memory_ends_the_merge(work, halo):
    library = build("full_disk.c", None, *LIBRARY, "-DTHEN_NO_MEMORY")
    assert "out of memory" in launch_with_a_faulty_process(
        work, halo, f"export LD_PRELOAD={library}"
    )


def test_the_launcher_of_another_mpi_is_refused(work, halo):
    MPICH.command("mpirun")  # skips the test without MPICH
    arguments = HPROF_MERGE_MPI, halo.run, "-o", "out"
    (line,) = hprof_lines(work.launch(2, *arguments, env={"HPROF_MPI": "mpich"}, status=1))
    assert "did not find each other" in line and not (work.folder / "out").exists()


def test_hprof_merge_itself_has_no_mpi():
    def needed_by(path):
        return execute(["ldd", path]).stdout

    libraries = needed_by(HPROF_MERGE)
    (hdf5,) = (line.split()[2] for line in libraries.splitlines() if "libhdf5" in line)
    # A parallel HDF5 brings its own.
    assert ("libmpi" in libraries) == ("libmpi" in needed_by(hdf5))
