#!/bin/bash
# Usage: scripts/fuzz.sh [SECONDS [TARGET...]]
# Builds the libFuzzer targets of tests/fuzz and runs each for SECONDS, 600 by default. A TARGET is
# block, options or rank_files. What they learn, and any input that fails, is kept in fuzz/ in the
# build folder; give such an input to its target to see the failure again.
# With FUZZ_RUNS set, a target starts from nothing with seed 1 and stops after that many inputs.
source "$(dirname "$0")/common.sh"

seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "'$seconds' is not a number of seconds"
targets=("${@:2}")
((${#targets[@]})) ||
    mapfile -t targets < <(basename -s .c "$root"/tests/fuzz/fuzz_*.c | sed 's/^fuzz_//')
for target in "${targets[@]}"; do
    [[ -f $root/tests/fuzz/fuzz_$target.c ]] || die "there is no tests/fuzz/fuzz_$target.c"
done

install_packages clang libclang-rt-dev
folder=$build/fuzz optimisation=-O1
# In a short run, optimising takes more time than it saves.
[[ -z ${FUZZ_RUNS-} ]] || folder=$build/fuzz-short optimisation=-O0
say "building in $folder"
mkdir -p "$folder"
{
    flock 9 # tests run this script side by side
    quietly cmake -S "$root/tests/fuzz" -B "$folder" -DCMAKE_C_COMPILER=clang \
        -DCMAKE_C_FLAGS_FUZZ="$optimisation"
    quietly cmake --build "$folder" --parallel "$(nproc)"
} 9>"$folder/lock"

# The merge syncs its output, which on a disk would take most of the time.
[[ ${TMPDIR-} || ! -w /dev/shm ]] || export TMPDIR=/dev/shm
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TMPDIR=$scratch
unset DEBUGINFOD_URLS "${!HPROF_@}"

failed=()
for target in "${targets[@]}"; do
    options=(-max_total_time="$seconds" -timeout=60 -max_len=1024 -len_control=0
        -artifact_prefix="$folder/$target-")
    [[ ! -f $root/tests/fuzz/$target.dict ]] || options+=(-dict="$root/tests/fuzz/$target.dict")
    if [[ ${FUZZ_RUNS-} ]]; then
        options+=(-seed=1 -runs="$FUZZ_RUNS")
    else
        mkdir -p "$folder/corpus/$target"
        options+=("$folder/corpus/$target")
    fi
    if (cd "$scratch" && "$folder/fuzz_$target" "${options[@]}" 2>"$folder/$target.log"); then
        echo "$target: no finding; $(grep '^Done ' "$folder/$target.log")"
    else
        grep -v '^#[0-9]' "$folder/$target.log" | tail -n 60 >&2
        failed+=("$target")
    fi
done
((${#failed[@]} == 0)) || die "findings from: ${failed[*]}"
