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

# Nodes share the sub-folders of ranks/, but not the files in them. They do have the same modules,
# which are therefore copied under a name of their own and then renamed.
gather() {
    local piece=$1 run=$2 path arriving
    [[ -d $piece ]] || return 0 # no rank ran here
    shopt -s nullglob globstar
    cd "$piece" || return
    for path in ranks/**/*.h5; do
        [[ -d $run/${path%/*} ]] || mkdir -p "$run/${path%/*}"
        cp -p "$path" "$run/$path"
    done
    for path in launch modules/*; do
        [[ ! -e $run/$path ]] || continue
        arriving=$run/$path.arriving-$SLURM_NODEID
        cp -p "$path" "$arriving"
        mv -f "$arriving" "$run/$path"
    done
    cd "$OLDPWD" || return
    rm -r "$piece"
}

mkdir -p "$run/ranks" "$run/modules" &&
    srun --mpi=none --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
        --ntasks-per-node=1 bash -ec "$(declare -f gather); gather \"\$@\"" gather \
        "$piece" "$PWD/$run" &&
    hprof-merge "$run" && exit "$status"
