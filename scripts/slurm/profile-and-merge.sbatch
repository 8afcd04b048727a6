#!/bin/bash
# Profiles a program, then merges the run in the same job.
#   sbatch -N 2 -n 64 profile-and-merge.sbatch ./solver input
#SBATCH --job-name=hprof
set -u

run=hprof-$SLURM_JOB_ID${SLURM_RESTART_COUNT:+-$SLURM_RESTART_COUNT}

srun hprof-run --output "$run" "$@"
status=$?

# A program that failed still leaves a profile.
hprof-merge "$run" && exit "$status"
