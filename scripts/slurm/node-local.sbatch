#!/bin/bash
# Profiles a program onto each node's own disk, then gathers the pieces here and merges them.
#   sbatch -N 2 -n 64 node-local.sbatch ./solver input
# Set NODE_SCRATCH if that disk is not $TMPDIR. Leave time for the gathering: what is on the nodes
# is lost if the job reaches its time limit first.
#SBATCH --job-name=hprof
set -u

run=hprof-$SLURM_JOB_ID${SLURM_RESTART_COUNT:+-$SLURM_RESTART_COUNT}
piece=${NODE_SCRATCH:-${TMPDIR:-/tmp}}/$run

srun hprof-run --output "$piece" "$@"
status=$?

# Several nodes have the same modules, so each copies to a folder of its own, then renames.
gather() {
    local piece=$1 run=$2 arrived part
    [[ -d $piece ]] || return 0 # no rank ran here
    arrived=$(mktemp -d "$run/arriving-XXXXXX")
    cp -a "$piece/." "$arrived"
    for part in ranks modules; do
        [[ ! -d $arrived/$part ]] ||
            find "$arrived/$part" -mindepth 1 -maxdepth 1 -exec mv -f -t "$run/$part" {} +
    done
    mv -fT "$arrived/launch" "$run/launch"
    rm -r "$arrived" "$piece"
}

mkdir -p "$run/ranks" "$run/modules" &&
    srun --mpi=none --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
        --ntasks-per-node=1 bash -ec "$(declare -f gather); gather \"\$@\"" gather "$piece" "$run" &&
    hprof-merge "$run" && exit "$status"
