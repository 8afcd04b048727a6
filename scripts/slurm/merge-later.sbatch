#!/bin/bash
# Profiles a program, and leaves the merge to a small job of its own. The nodes are free sooner, and
# the run is merged even if this job reaches its time limit.
#   sbatch -N 2 -n 64 merge-later.sbatch ./solver input
#SBATCH --job-name=hprof
set -u

run=hprof-$SLURM_JOB_ID${SLURM_RESTART_COUNT:+-$SLURM_RESTART_COUNT}

sbatch --job-name=hprof-merge --dependency="afterany:$SLURM_JOB_ID" --output="$run.out" \
    --nodes=1 --ntasks=1 --cpus-per-task=4 --wrap="hprof-merge $run"

srun hprof-run --output "$run" "$@"
