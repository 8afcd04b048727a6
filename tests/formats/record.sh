#!/bin/bash
# Usage: tests/formats/record.sh FOLDER SAMPLE...
# Records those of the samples below into tests/formats/FOLDER, with what this build reports.
# A sample never changes once it exists: tests/e2e/storage/test_formats.py holds every later build
# to it. So a release that writes anything new gets a folder of its own. The recording runs on the
# test bed, whose host names and /run say nothing about this machine.
#
#   v1           written by commit 6a28af1
#   v1-checks    rank files with the table `checks`, copied while they were being written
#   v1-messages  analysis version 2, whose merged.h5 stores messages, waits and the critical path
#   v1-steps     analysis version 3, which adds steps, helper threads and predictions
#   v1-polls     analysis version 4, which adds the polling loops that a run ends in
#   v1-resume    the same, with the optional checkpoints of steps
source "$(dirname "$0")/../../scripts/common.sh"

if [[ ${1-} != --inside ]]; then
    [[ ${1-} =~ ^v[0-9] && $# -gt 1 ]] || die "name a folder and its samples, such as: v2 traced gpu"
    target=$root/tests/formats/$1
    build_hprof "$build" -DHPROF_TESTS=ON
    mkdir -p "$target"
    BUILD_DIR=$build exec "$root/tests/testbed/cluster" -N 2 --offsets 0,1000 --exec -- \
        "$(realpath "$0")" --inside "$target" "${@:2}"
fi

target=$2
samples=("${@:3}")
mkdir /run/sample
cd /run/sample
cp -r "$build/bin" "$build/lib" "$root"/tests/{programs,mocks} .
PATH=$PWD/bin:$PATH
launch=(mpirun.openmpi --mca pml ob1 -n 2 hprof-run)
mpi_views=(ranks flat mpi mpi-sites messages message-sizes communicators hangs clocks)

compile() { mpicc.openmpi -O1 -g -D_GNU_SOURCE -o "$1" programs/*/"$1.c" "${@:2}"; }

# keep RUN VIEW...: a VIEW may be followed by options, within the same argument.
keep() {
    hprof-merge "$1" >/dev/null
    rm "$1/report.html"
    # The images of system libraries are large, and not ours to pass on.
    grep -L /run/sample "$1"/modules/* | xargs rm
    rm -f "$1"/modules/more*.a
    "$python" -c '
import json, subprocess, sys
lists = []
for view in sys.argv[2:]:
    text = subprocess.check_output(["hprof-report", *view.split(), sys.argv[1], "--format=json"])
    rows = ",".join("\n  " + json.dumps(row) for row in json.loads(text)["rows"])
    lists.append(f"{json.dumps(view)}: [{rows}]")
print("{" + ",\n".join(lists) + "}")' "$1" summary "${@:2}" >"$target/$1.json"
    tar --create --xz --owner 0 --group 0 --numeric-owner --file "$target/$1.tar.xz" "$1"
}

# compile_for_gpu PROGRAM [FLAG...]: against the mock of CUDA.
compile_for_gpu() {
    local headers
    cp -rT "$build/tests/mocks/cuda" mock
    strip --strip-debug mock/*.so* # it holds the paths of this checkout
    mapfile -t headers < <(sed '1d; s/^/-I/' mock/toolkit.txt)
    compile "$@" "${headers[@]}" -Lmock -Wl,--no-as-needed -lcudart -lcupti \
        "-Wl,--disable-new-dtags,-rpath,$PWD/mock"
}

lacks() { [[ " ${samples[*]} " == *" $1 "* && ! -e $target/$1.tar.xz ]]; }

if lacks traced; then
    compile flood
    "${launch[@]}" -o traced ./flood messages 20 polls 50 threads 2 computes 1
    keep traced "${mpi_views[@]}" waits "messages --from=0.09 --to=0.0995" \
        "mpi-sites --from=0.099 --to=0.2" "waits --from=0.12"
fi
if lacks crashed; then
    compile endings
    "${launch[@]}" -o crashed --mode profile ./endings crash 7 || sleep 1
    keep crashed "${mpi_views[@]}"
fi
if lacks limited; then
    compile flood
    # A copy of a run that is under way has collector rows that are still being summed.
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
    compile_for_gpu gpu_metrics
    hprof-run -o gpu --gpu-metrics full ./gpu_metrics solver |& cat
    keep gpu flat gpu-api gpu-kernels gpu-occupancy gpu-metrics gpu-roofline gpu-stalls
fi
if lacks patterns; then
    sed -i 's/LATE ? 0.12/LATE ? 0.02/' programs/diagnosis/waits.c # for fewer polls
    compile waits
    # On one host, no wait depends on how the clocks are fitted.
    mpirun.openmpi --mca pml ob1 --host node0:3 -n 3 hprof-run -o patterns ./waits |& cat
    keep patterns flat messages waits efficiency "waits --from=0.5 --to=0.9" \
        "efficiency --from=0.5 --to=0.9"
fi
if lacks ranges; then
    compile_for_gpu regions -g1
    hprof-run -o ranges ./regions every_form |& cat
    keep ranges flat regions "regions --from=0.3"
fi
if lacks leaks; then
    compile_for_gpu gpu -g1
    hprof-run -o leaks --cuda-memory-usage ./gpu everything |& cat
    keep leaks flat gpu-kernels gpu-memory "gpu-memory --from=1ms" "gpu-idle --from=1ms"
fi
if lacks helped; then
    compile helped_steps -pthread
    mpirun.openmpi --mca pml ob1 --host node0:2 -n 2 hprof-run -o helped ./helped_steps |& cat
    keep helped flat messages waits steps
fi
if lacks polling; then
    compile deadlock -pthread
    timeout 4 mpirun.openmpi --mca pml ob1 --mca mpi_yield_when_idle 1 --host node0:4 -n 4 \
        hprof-run -o polling ./deadlock chain |& cat || sleep 2
    keep polling flat hangs
fi
if lacks drifting; then
    sed -i 's/STEPS = 100/STEPS = 500/' programs/diagnosis/steps.c # for enough blocks
    compile steps
    mpirun.openmpi --mca pml ob1 --host node0:2 -n 2 hprof-run -o drifting ./steps drift |& cat
    keep drifting flat "steps --from=12 --to=13"
fi
for sample in "${samples[@]}"; do
    ! lacks "$sample" || die "no sample is named $sample"
done
