"""A run can be passed on without passing on the environment that it was made in."""

import os

import h5py

from support.hprof import HPROF_RUN, rank_file, read_metadata
from support.mpi import OPENMPI
from support.programs import build

# As docs/reference/file-format.md lists them.
KNOWN_KEYS = """launch host boot_id command program directory started cpus label clock sample_rate
    options ranks hprof_version mpi_library note recorder_cpu_ns tick_read_ns
    cpu_clock_read_ns wrapper_ns sync_problem""".split()


def test_run_holds_only_the_listed_metadata_and_no_value_of_the_environment(work):
    secrets = {name: f"secret-of-{name}" for name in ("API_TOKEN", "SLURM_JOB_ACCOUNT", "HPROF_X")}
    secrets["OMPI_MCA_orte_precondition_transports"] = "0123456789abcdef-fedcba9876543210"
    setting = [f"{name}={value}" for name, value in secrets.items()]
    work.launch(2, "env", *setting, HPROF_RUN, "--label=shown", build("ring.c", OPENMPI))
    run = work.only_run()
    kept = b"".join(path.read_bytes() for path in run.folder.rglob("*") if not path.is_dir())
    kept += os.fsencode(run.folder.name)
    for path in run.folder.rglob("*.h5"):
        with h5py.File(path) as file:  # in case it is compressed
            kept += file["strings"][:].tobytes()
    assert b"shown" in kept
    assert not [value for value in secrets.values() if value[:16].encode() in kept]
    with h5py.File(rank_file(run.folder)) as file:
        keys = set(read_metadata(file))
    assert "command" in keys and keys <= set(KNOWN_KEYS)
