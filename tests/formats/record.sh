#!/bin/bash
# Usage: tests/formats/record.sh VERSION
# Records the sample runs of a new format version into tests/formats/vVERSION, with what this build
# reports about them. Those of a released version never change: test_formats.py holds every later
# build to them. It runs on the test bed, whose host names and /run say nothing about this machine.
source "$(dirname "$0")/../../scripts/common.sh"

if [[ ${1-} != --inside ]]; then
    [[ ${1-} =~ ^[0-9]+$ ]] || die "give the format's version, such as 2"
    target=$root/tests/formats/v$1
    [[ ! -e $target ]] || die "$target exists, and must stay as it is"
    build_hprof "$build"
    mkdir "$target"
    BUILD_DIR=$build exec "$root/tests/testbed/cluster" -N 2 --offsets 0,1000 --exec -- \
        "$(realpath "$0")" --inside "$target"
fi

target=$2
mkdir /run/sample
cd /run/sample
cp -r "$build/bin" "$build/lib" "$root"/tests/programs/{common.h,common_mpi.h,flood.c,endings.c} .
PATH=$PWD/bin:$PATH
for program in flood endings; do
    mpicc.openmpi -O1 -g -D_GNU_SOURCE -o $program $program.c
done
launch=(mpirun.openmpi --mca pml ob1 -n 2 hprof-run)
"${launch[@]}" -o traced ./flood messages 20 polls 50 threads 2 computes 1
"${launch[@]}" -o crashed --mode profile ./endings crash 7 || sleep 1

for run in traced crashed; do
    hprof-merge $run >/dev/null
    # The images of system libraries are large, and not ours to pass on.
    grep -L /run/sample $run/modules/* | xargs rm
    for view in summary ranks flat mpi mpi-sites messages message-sizes communicators hangs clocks; do
        hprof-report $view $run --format json
    done | "$python" -c '
import json, re, sys
views = map(json.loads, re.split(r"^(?={\"view\")", sys.stdin.read(), flags=re.M)[1:])
lists = [json.dumps(view["view"]) + ": [" + ",".join("\n  " + json.dumps(row) for row in view["rows"])
         for view in views]
print("{" + "],\n".join(lists) + "]}")' >"$target/$run.json"
    tar --create --xz --owner 0 --group 0 --numeric-owner --file "$target/$run.tar.xz" $run
done
