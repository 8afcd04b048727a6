"""Mocks of launchers: the environment that each gives a rank. `step` tells launches apart."""


def srun(rank, size, step):
    return dict(SLURM_PROCID=rank, SLURM_NTASKS=size, SLURM_JOB_ID=77, SLURM_STEP_ID=step)


def torchrun(rank, size, step):
    return dict(RANK=rank, WORLD_SIZE=size, TORCHELASTIC_RUN_ID=f"training-{step}")


def flux(rank, size, step):
    # Nested instances can give equal job ids.
    job = dict(FLUX_JOB_ID="\u01922Ab", FLUX_JOB_ID_PATH=f"/\u0192{step}/\u01922Ab")
    return job | dict(FLUX_TASK_RANK=rank, FLUX_JOB_SIZE=size, PMI_RANK=rank, PMI_SIZE=size)


def pals(rank, size, step):
    return dict(PALS_RANKID=rank, PALS_APID=f"5f1c-{step}", PMIX_RANK=rank, PMIX_NAMESPACE=step)


def alps(rank, size, step):
    return dict(ALPS_APP_PE=rank, ALPS_APP_ID=9000 + step)


def mpirun_rsh(rank, size, step):
    job = dict(MV2_COMM_WORLD_SIZE=size, MPIRUN_ID=400 + step)
    return job | dict(MV2_COMM_WORLD_RANK=rank, PMI_ID=rank, PMI_PORT=f"node{rank}:1")


def jsrun(rank, size, step):
    job = dict(JSM_NAMESPACE_SIZE=size, PMIX_NAMESPACE=1, LSB_JOBID=step)
    return job | dict(JSM_NAMESPACE_RANK=rank, PMIX_RANK=rank)


def intel_hydra(rank, size, step):
    job = dict(PMI_SIZE=size, PMI_KVSNAME="kvs_2_0", I_MPI_HYDRA_UUID=f"02000000-{step}")
    return job | dict(PMI_RANK=rank, MPI_LOCALRANKID=rank)
