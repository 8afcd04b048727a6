#!/bin/bash
# Usage: scripts/bench.sh [--iterations N] [--repeats N]
# Measures what hprof adds to an MPI call, beside EZTrace in the same run. Use an idle machine.
source "$(dirname "$0")/common.sh"

install_packages eztrace libeztrace0 otf2-tools
build_hprof "$build"
mkdir -p "$build/bench"
mpicc.openmpi -O2 -g -o "$build/bench/loop" "$root/scripts/bench/loop.c"
"$python" "$root/scripts/bench/measure.py" "$@" "$build/bin" "$build/bench/loop" -- "${mpirun[@]}"
