#!/bin/bash
# Builds hprof, profiles docs/examples/heat.c on four ranks and prints the answer.
source "$(dirname "$0")/common.sh"

# shellcheck disable=SC2119 # the demo needs nothing beyond the build
install_packages
build_hprof "$build"

rm -rf "$build/demo"
mkdir "$build/demo"
cd "$build/demo"
mpicc.openmpi -O2 -g -o heat "$root/docs/examples/heat.c" -lm

say "mpirun -n 4 hprof-run -o run ./heat"
"${mpirun[@]}" -n 4 "$build/bin/hprof-run" -o run ./heat
say "hprof-merge run"
"$build/bin/hprof-merge" run
say "for more, try: $build/bin/hprof-report tree $PWD/run"
