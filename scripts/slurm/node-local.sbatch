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

# Nodes share the sub-folders of ranks/, but not the files in them. They do have many of the same
# modules, which are therefore copied under a name of their own and then renamed. Their archives of
# modules may differ, so each is named after its whole members, and one of each kind is kept.
gather() {
    local piece=$1 run=$2 path target members arriving
    [[ -d $piece ]] || return 0 # no rank ran here
    shopt -s nullglob globstar
    cd "$piece" || return
    for path in ranks/**/*.h5; do
        [[ -d $run/${path%/*} ]] || mkdir -p "$run/${path%/*}"
        cp -p "$path" "$run/$path"
    done
    for path in launch modules/*; do
        target=$run/$path
        if [[ $path == modules/more*.a ]]; then
            members=$(LC_ALL=C grep -aozE '[0-9a-f]{15}/0 .{43}ELF' "$path" | sort -z | sha256sum)
            target=$run/modules/more-${members::16}.a
        elif [[ $path != launch ]] && ! head -c 4 "$path" | grep -q ELF; then
            continue # it was cut short, and another node's may be whole
        fi
        [[ ! -e $target ]] || continue
        arriving=$run/arriving-$SLURM_NODEID
        if ! cp -p "$path" "$arriving"; then
            rm -f "$arriving"
            return 1
        fi
        mv -f "$arriving" "$target"
    done
    cd "$OLDPWD" || return
    rm -r "$piece"
}

mkdir -p "$run/ranks" "$run/modules" &&
    srun --mpi=none --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" \
        --ntasks-per-node=1 bash -ec "$(declare -f gather); gather \"\$@\"" gather \
        "$piece" "$PWD/$run" &&
    hprof-merge "$run" && exit "$status"
