#!/bin/bash
# Usage: tests/formats/record.sh VERSION
# Records the sample runs that tests/formats/vVERSION lacks, with what this build reports about them.
# A sample never changes once it exists: test_formats.py holds every later build to it. So a new
# table needs a new sample. It runs on the test bed, whose host names and /run say nothing about
# this machine.
source "$(dirname "$0")/../../scripts/common.sh"

if [[ ${1-} != --inside ]]; then
    [[ ${1-} =~ ^[0-9]+$ ]] || die "give the format's version, such as 2"
    target=$root/tests/formats/v$1
    build_hprof "$build" -DHPROF_TESTS=ON
    mkdir -p "$target"
    BUILD_DIR=$build exec "$root/tests/testbed/cluster" -N 2 --offsets 0,1000 --exec -- \
        "$(realpath "$0")" --inside "$target"
fi

target=$2
mkdir /run/sample
cd /run/sample
cp -r "$build/bin" "$build/lib" "$root"/tests/{programs,mocks} .
PATH=$PWD/bin:$PATH
launch=(mpirun.openmpi --mca pml ob1 -n 2 hprof-run)
mpi_views=(ranks flat mpi mpi-sites messages message-sizes communicators hangs clocks)

compile() { mpicc.openmpi -O1 -g -D_GNU_SOURCE -o "$1" programs/*/"$1.c" "${@:2}"; }

# keep RUN VIEW...
keep() {
    local view
    hprof-merge "$1" >/dev/null
    rm "$1/report.html"
    # The images of system libraries are large, and not ours to pass on.
    grep -L /run/sample "$1"/modules/* | xargs rm
    rm -f "$1"/modules/more*.a
    for view in summary "${@:2}"; do
        hprof-report "$view" "$1" --format json
    done | "$python" -c '
import json, re, sys
views = map(json.loads, re.split(r"^(?={\"view\")", sys.stdin.read(), flags=re.M)[1:])
lists = [json.dumps(view["view"]) + ": [" + ",".join("\n  " + json.dumps(row) for row in view["rows"])
         for view in views]
print("{" + "],\n".join(lists) + "]}")' >"$target/$1.json"
    tar --create --xz --owner 0 --group 0 --numeric-owner --file "$target/$1.tar.xz" "$1"
}

lacks() { [[ ! -e $target/$1.tar.xz ]]; }

if lacks traced; then
    compile flood
    "${launch[@]}" -o traced ./flood messages 20 polls 50 threads 2 computes 1
    keep traced "${mpi_views[@]}"
fi
if lacks crashed; then
    compile endings
    "${launch[@]}" -o crashed --mode profile ./endings crash 7 || sleep 1
    keep crashed "${mpi_views[@]}"
fi
if lacks limited; then
    compile flood
    # A copy of a run that is under way has side rows that are still being summed.
    (sleep 4 && cp -r running limited) | hprof-run -o running --max-size 128K \
        ./flood paths 3000 files 200 computes 1 waits 1 |& cat
    keep limited flat mpi mpi-sites osrt io threads
fi
if lacks threads; then
    compile openmp -fopenmp -pg
    hprof-run -o threads --counters os ./openmp planted |& cat # a file would leave its path in the run
    keep threads flat osrt openmp threads cores memory counter-ranks
fi
if lacks gpu; then
    cp -r "$build/tests/mocks/cuda" mock
    strip --strip-debug mock/*.so* # it holds the paths of this checkout
    mapfile -t headers < <(sed '1d; s/^/-I/' mock/toolkit.txt)
    compile gpu_metrics "${headers[@]}" -Lmock -Wl,--no-as-needed -lcudart -lcupti \
        "-Wl,--disable-new-dtags,-rpath,$PWD/mock"
    hprof-run -o gpu --gpu-metrics full ./gpu_metrics solver |& cat
    keep gpu flat gpu-api gpu-kernels gpu-occupancy gpu-metrics gpu-roofline gpu-stalls
fi
