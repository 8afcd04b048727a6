#!/bin/bash
# Usage: scripts/bench.sh [SECTION...] [--iterations N] [--repeats N] [--release COMMIT]
# Measures what hprof costs, each figure beside a peer's in the same run. Use an idle machine.
#   --iterations N   of the loop, with which the other sizes scale (default 3000000)
#   --repeats N      of which medians are taken (default 5)
#   --release COMMIT whose merge is timed beside this one (default 6a28af1)
# A section is a file in scripts/bench. All run by default, apart from those in scripts/bench/long.
source "$(dirname "$0")/common.sh"

folder=$root/scripts/bench
declare -A files
usual=() chosen=()
for file in "$folder"/*.py "$folder"/long/*.py; do
    name=$(basename "$file" .py)
    [[ $name != harness ]] || continue
    files[$name]=$file
    [[ $file == "$folder"/long/* ]] || usual+=("$name")
done

print_help() {
    sed -n '2,/^source/s/^# //p' "$0"
    for name in $(printf '%s\n' "${!files[@]}" | sort); do
        printf '  %-14s %s\n' "$name" "$(sed -n '1s/"""//gp' "${files[$name]}")"
    done
}

release=6a28af1
export BENCH_ITERATIONS=3000000 BENCH_REPEATS=5 BENCH_MPIRUN="${mpirun[*]}"
while (($#)); do
    case $1 in
    -h | --help) print_help && exit ;;
    --iterations=* | --repeats=* | --release=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --release) release=${2-} && shift ;;
    --iterations | --repeats)
        [[ ${2-} =~ ^[1-9][0-9]*$ ]] || die "$1 takes a positive number"
        option=${1#--}
        export "BENCH_${option^^}=$2"
        shift
        ;;
    *)
        [[ $1 && ${files[$1]-} ]] || die "no section '$1'; --help lists them"
        chosen+=("$1")
        ;;
    esac
    shift
done
((${#chosen[@]})) || chosen=("${usual[@]}")

install_packages eztrace libeztrace0 otf2-tools lammps lammps-examples hpcc python3-h5py iproute2
[[ " ${chosen[*]} " != *" viewer "* ]] ||
    install_packages python3-selenium chromium chromium-driver libmicrohttpd-dev
build_hprof "$build" -DHPROF_TESTS=ON
if [[ " ${chosen[*]} " =~ \ (merge|ranks|threads)\  ]]; then
    commit=$(git -C "$root" rev-parse --quiet --verify "$release^{commit}") ||
        die "this clone has no commit '$release'; fetch its history, or name another with --release"
    sources=$build/release/$commit
    say "building $release in $sources"
    mkdir -p "$sources"
    git -C "$root" archive "$commit" | tar -x -C "$sources"
    quietly cmake -S "$sources" -B "$sources/build"
    quietly cmake --build "$sources/build" --parallel "$(nproc)" --target hprof-merge
    export BENCH_RELEASE=$sources/build/bin
fi
echo "$(nproc) cores of $(sed -n '0,/^model name/s/^model name.*: //p' /proc/cpuinfo | grep . || uname -m)"
export PYTHONPATH=$folder OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
failed=()
for name in "${chosen[@]}"; do
    printf '\n== %s (after %d s)\n' "$name" "$SECONDS"
    "$python" "${files[$name]}" "$build/bin" || failed+=("$name")
done
((${#failed[@]} == 0)) || die "these sections failed: ${failed[*]}"
