#!/bin/bash
# Usage: scripts/gpu-check.sh [FOLDER]
# On a machine with a GPU: profiles the Jacobi example, compares hprof's counts, call paths and
# kernel times with the program's own, does the same for graphs, unified memory and allocations,
# runs each mode of --gpu-metrics on a kernel bound by memory and one bound by arithmetic,
# measures the overhead of a launch, and saves a capture for the tests to replay.
# It installs nothing, and leaves all that it makes in FOLDER (default: build/gpu-check).
#   CHECK_PREFIX   an installed or built hprof to check, instead of building this one
#   CHECK_LAUNCHES how many launches the overhead is measured with (default: 100000)
#   NVCC, NVCC_FLAGS, MPICXX, MPIRUN, NCU   the tools, if they are not nvcc, mpicxx, mpirun and ncu
source "$(dirname "$0")/common.sh"

steps=100 launches=${CHECK_LAUNCHES:-100000} repeats=3 timeout_s=300
nvcc=${NVCC:-$(command -v nvcc || echo "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc")}
# Code for this GPU, since a driver that is older than nvcc cannot compile its PTX.
read -ra nvcc_flags <<<"-O2 -g ${NVCC_FLAGS:--arch=native}"
ncu=${NCU:-$(command -v ncu || echo "$(dirname "$nvcc")/ncu")}
prefix=$(realpath -m "${CHECK_PREFIX:-$build}")
folder=$(realpath -m "${1:-$build/gpu-check}")
python=$(python3 -c 'import sys; print(sys.executable)') # past any slow shim
failures=0

# Open MPI on this machine alone, as any user; other launchers ignore these.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 \
    OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none \
    OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_rmaps_base_oversubscribe=1
# Or the first launch would load its kernel between the two events that time it.
export CUDA_MODULE_LOADING=EAGER

# profile NAME RANKS: the run goes to NAME, and what the program printed to NAME.txt.
profile() {
    "${MPIRUN:-mpirun}" -n "$2" "$prefix/bin/hprof-run" -o "$1" ./jacobi "$steps" >"$1.txt"
    quietly "$prefix/bin/hprof-merge" "$1"
}

printed() { awk -v key="$2" '$1 == key { print $2; exit }' "$1.txt"; }

# rows RUN VIEW EXPRESSION: a Python expression over the view's `rows`, which are kept in
# RUN.VIEW.json.
rows() {
    [[ -e $1.$2.json ]] ||
        "$prefix/bin/hprof-report" "$2" "$1" --format json >"$1.$2.json" 2>>report.log
    "$python" -S -c '
import json, re, sys
rows = json.load(sys.stdin)["rows"]
print(eval(sys.argv[1]))' "$3" <"$1.$2.json"
}

# reported RUN VIEW WORD COLUMN: the sum of a column over the rows whose name contains WORD.
reported() { rows "$1" "$2" "sum(row['$4'] or 0 for row in rows if '$3' in row['name'])"; }

# launched RUN PATTERN: the calls on the paths that end as this regular expression says.
launched() { rows "$1" tree "sum(row['calls'] or 0 for row in rows if re.search('$2$', row['path']))"; }

# expect WHAT VALUE LOW [HIGH]
expect() {
    local verdict=ok
    if ! awk -v value="$2" -v low="$3" -v high="${4:-$3}" \
        'BEGIN { exit !(value != "" && low != "" && low <= value && value <= high) }'; then
        verdict=FAILED failures=$((failures + 1))
    fi
    printf '%-7s %s: %s, expected %s\n' "$verdict" "$1" "$2" "$3${4:+ to $4}"
}

check_counts() {
    local kernel
    for kernel in relax_interior relax_edges; do
        expect "$1: $kernel" "$(reported "$1" gpu-kernels $kernel calls)" "$(printed "$1" steps)"
    done
    expect "$1: launches" "$(reported "$1" gpu-api cudaLaunchKernel calls)" \
        $((2 * $(printed "$1" steps)))
    expect "$1: copies" "$(reported "$1" gpu-copies copy calls)" "$(printed "$1" copies)"
    expect "$1: bytes" "$(reported "$1" gpu-copies copy bytes)" "$(printed "$1" copied_bytes)"
    expect "$1: regions" "$(reported "$1" regions halo calls)" "$(printed "$1" steps)"
    expect "$1: kernels below main;step" "$(launched "$1" 'main;step;relax_(interior|edges)')" \
        $((2 * $(printed "$1" steps)))
    expect "$1: copies below exchange_halos" "$(launched "$1" 'exchange_halos;(copy_row;)?.copy.*')" \
        "$(printed "$1" copies)"
    expect "$1: records lost" "$(rows "$1" summary "rows[0]['gpu_records_lost']")" 0
}

# Two ranks that see one GPU must be found to share it, and under the driver's UUID.
check_sharing() {
    expect "$1: GPUs" "$(rows "$1" gpu-idle "len(rows)")" 1
    expect "$1: GPUs of ranks 0-1" "$(rows "$1" gpu-idle "sum(row['ranks'] == '0-1' for row in rows)")" 1
    if command -v nvidia-smi >/dev/null; then
        expect "$1: UUID known to nvidia-smi" \
            "$(nvidia-smi -L | tr -d - | grep -c "$(rows "$1" gpu-idle "rows[0]['uuid']")")" 1
    else
        say "without nvidia-smi, the UUID is not compared with the driver's"
    fi
}

check_features() {
    local managed
    "$prefix/bin/hprof-run" --cuda-memory-usage -o "$1" "./$1-program" >"$1.txt"
    quietly "$prefix/bin/hprof-merge" "$1"
    expect "$1: kernels of a graph" "$(launched "$1" 'main;run_graph;graph_node')" \
        "$(printed "$1" graph_kernels)"
    managed=$(printed "$1" managed_bytes)
    expect "$1: bytes migrated" "$(reported "$1" gpu-copies 'migrate host to device' bytes)" \
        "$managed" $((2 * managed))
    local column whole="row['memory'] == 'device' and row['name'] == '<all>'"
    for column in peak_bytes leaked_bytes; do
        expect "$1: $column" "$(rows "$1" gpu-memory "sum(row['$column'] for row in rows if $whole)")" \
            "$(printed "$1" $column)"
    done
}

# Events enclose the kernel and its launch, so they give a little more than CUPTI does.
check_times() {
    local low high
    read -r low high < <(awk -v events="$(printed "$1" interior_s)" -v steps="$steps" \
        'BEGIN { print 0.9 * events - steps * 50e-6, 1.01 * events }')
    expect "$1: seconds in relax_interior" "$(reported "$1" gpu-kernels relax_interior total_s)" \
        "$low" "$high"
}

# about WHAT VALUE TRUTH PERCENT
about() {
    local low high
    read -r low high < <(awk -v truth="$3" -v part="$4e-2" \
        'BEGIN { printf "%.10g %.10g\n", truth * (1 - part), truth * (1 + part) }')
    expect "$1" "$2" "$low" "$high"
}

# measure NAME [METRICS [RANKS]]: the run goes to metrics-NAME. False if the GPU's counters cannot be
# had, or the program fails.
measure() {
    local run=metrics-$1 ranks=${3:-1} launcher=() kernel status=0
    ((ranks == 1)) || launcher=("${MPIRUN:-mpirun}" -n "$ranks")
    timeout "$timeout_s" "${launcher[@]}" "$prefix/bin/hprof-run" --gpu-metrics "${2:-$1}" \
        -o "$run" ./bounds >"$run.txt" 2>"$run.log" || status=$?
    expect "$run: exit status" $status 0
    ((status == 0)) || return 1
    quietly "$prefix/bin/hprof-merge" "$run"
    for kernel in triad fma_chain; do
        expect "$run: launches of $kernel" "$(reported "$run" gpu-kernels $kernel calls)" \
            $((ranks * $(printed "$run" launches)))
    done
    if grep 'without GPU metrics' "$run.log" >&2; then
        expect "$run: refusals" 1 0
        return 1
    fi
}

# metric RUN KERNEL PATTERN: the sum of the metrics whose names match.
metric() {
    rows "$1" gpu-metrics \
        "sum(row['value'] for row in rows if row['name'] == '$2' and re.fullmatch('$3', row['metric']))"
}

check_bounds() {
    local pair
    for pair in triad:memory fma_chain:compute; do
        expect "$1: ${pair%:*} is bound by ${pair#*:}" "$(rows "$1" gpu-occupancy \
            "sum(row['name'] + ':' + str(row['bound']) == '$pair' for row in rows)")" 1
    done
    about "$1: bytes of triad" "$(metric "$1" triad 'dram__bytes_(op_)?(read|write).sum')" \
        "$(printed "$1" triad_bytes)" 15
}

compare_with_ncu() {
    local kernel name theirs
    for kernel in triad fma_chain; do
        for name in {sm__,gpu__compute_memory_}throughput.avg.pct_of_peak_sustained_elapsed \
            sm__warps_active.avg.pct_of_peak_sustained_active; do
            theirs=$("$ncu" --csv --clock-control none --kernel-name "$kernel" --launch-count 1 \
                --metrics "$name" ./bounds | awk -F '","' -v name="$name" \
                'index($0, name) { gsub(/[",]/, "", $NF); print $NF }') || :
            expect "$1: points from ncu's $name of $kernel" "$(awk -v theirs="$theirs" \
                -v ours="$(metric "$1" $kernel "$name")" \
                'BEGIN { if (theirs != "") print ours - theirs }')" -10 10
        done
    done
}

# stalled RUN KERNEL PATTERN: the percentage of its stalls whose reasons match.
stalled() {
    rows "$1" gpu-stalls \
        "round(sum(row['percent'] for row in rows if row['name'] == '$2' and re.fullmatch('$3', row['reason'])))"
}

check_stalls() {
    expect "$1: waits of triad for memory" "$(stalled "$1" triad long_scoreboard)" 50 100
    expect "$1: waits of fma_chain for arithmetic" \
        "$(stalled "$1" fma_chain 'math_pipe_throttle|(not_)?selected|wait|dispatch_stall')" 50 100
}

check_full() {
    check_bounds "$1"
    check_stalls "$1"
    about "$1: flops of fma_chain" "$(reported "$1" gpu-roofline fma_chain flops)" \
        "$(printed "$1" fma_chain_flops)" 2
    if command -v "$ncu" >/dev/null; then
        compare_with_ncu "$1"
    else
        say "without ncu, the metrics are not compared with Nsight Compute's"
    fi
}

# Two ranks share the GPU here, and only one may measure.
check_names() {
    local kernel
    for kernel in triad fma_chain; do
        expect "$1: blocks of $kernel" "$(metric "$1" $kernel sm__ctas_launched.sum)" \
            "$(printed "$1" ${kernel}_grid)"
        expect "$1: measured launches of $kernel" "$(rows "$1" gpu-metrics \
            "max([0] + [row['launches'] for row in rows if row['name'] == '$kernel'])")" 5
    done
}

check_pc() {
    local kernel
    check_stalls "$1"
    for kernel in triad fma_chain; do
        expect "$1: percent of $kernel with source lines" "$(rows "$1" gpu-lines \
            "round(sum(row['percent'] for row in rows if row['name'] == '$kernel' and row['line']))")" 90 100
    done
}

# amount RUN TRACK: its bytes, or 100 times its seconds at full use.
amount() {
    rows "$1" gpu-activity "sum(row['mean'] * row['sampled_s'] for row in rows if row['track'] == '$2')"
}

# Both kernels keep every multiprocessor active, only fma_chain issues at nearly every cycle, and
# only triad reads much.
check_device() {
    local kernels chain
    kernels=$(rows "$1" gpu-kernels "100 * sum(row['total_s'] for row in rows)")
    chain=$(rows "$1" gpu-kernels "100 * sum(row['total_s'] for row in rows if row['name'] == 'fma_chain')")
    about "$1: active time of multiprocessors" "$(amount "$1" 'SM active')" "$kernels" 20
    about "$1: time of issue" "$(amount "$1" 'SM issue')" "$chain" 40
    if (($(rows "$1" gpu-activity "sum(row['track'] == 'DRAM read' for row in rows)"))); then
        about "$1: bytes read from DRAM" "$(amount "$1" 'DRAM read')" \
            $(($(printed "$1" launches) * $(printed "$1" triad_bytes) * 2 / 3)) 20
    else
        say "this CUPTI does not sample DRAM, as 12.9 and later do"
    fi
}

check_metrics() {
    local kernel
    "$prefix/bin/hprof-run" -o occupancy ./bounds >occupancy.txt
    for kernel in triad fma_chain; do
        expect "occupancy: blocks of $kernel" "$(reported occupancy gpu-occupancy $kernel blocks_per_sm)" \
            "$(printed occupancy ${kernel}_blocks)"
    done
    if measure basic; then check_bounds metrics-basic; fi
    if measure full; then check_full metrics-full; fi
    if measure names sm__ctas_launched 2; then check_names metrics-names; fi
    if measure pc; then check_pc metrics-pc; fi
    if measure device; then check_device metrics-device; fi
}

# fastest [COMMAND...]: the least time for a launch, in microseconds, of a few runs.
fastest() {
    for ((i = 0; i < repeats; i++)); do
        rm -rf overhead
        "$@" ./launches "$launches" 2>>overhead.log
    done | sort -g | sed -n 1p
}

command -v "$nvcc" >/dev/null || die "nvcc was not found; load the CUDA toolkit, or set NVCC"
if [[ -d $folder && ! -e $folder/.gpu-check && -n $(ls -A "$folder") ]]; then
    die "$folder holds other files; name a new folder"
fi
mkdir -p "$folder"
cd "$folder"
touch .gpu-check
rm -rf one-rank two-ranks features occupancy metrics-* captured capture ./*.json ./*.log

quietly "$nvcc" -o launches "$root/tests/programs/gpu/gpu_launches.cu" "${nvcc_flags[@]}"
./launches 1 >/dev/null ||
    die "no GPU runs a kernel here, so nothing was checked; run this where nvidia-smi shows one"
if command -v nvidia-smi >/dev/null; then
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || :
fi

[[ -n ${CHECK_PREFIX:-} ]] || build_hprof "$build"
[[ -e $prefix/lib/hprof/libhprof-cuda.so ]] ||
    die "$prefix has no CUDA collector; set CUDAToolkit_ROOT and build again"
quietly "$nvcc" -ccbin "${MPICXX:-mpicxx}" -o jacobi "$root/docs/examples/jacobi.cu" \
    "${nvcc_flags[@]}"
quietly "$nvcc" -o features-program "$root/tests/programs/gpu/gpu_features.cu" "${nvcc_flags[@]}"
quietly "$nvcc" -lineinfo -o bounds "$root/tests/programs/gpu/gpu_bounds.cu" "${nvcc_flags[@]}"

profile one-rank 1
check_counts one-rank
check_times one-rank
# Ranks that share a GPU take turns on it, which events count and CUPTI may not.
first_device=${CUDA_VISIBLE_DEVICES:-0}
CUDA_VISIBLE_DEVICES=${first_device%%,*} profile two-ranks 2
check_counts two-ranks
check_sharing two-ranks
check_features features
check_metrics

plain=$(fastest)
profiled=$(fastest "$prefix/bin/hprof-run" -o overhead)
quietly "$prefix/bin/hprof-merge" overhead
expect "overhead: launches" "$(reported overhead gpu-api cudaLaunchKernel calls)" \
    $((launches + 999)) $((launches + 1000)) # the first is under way when CUPTI attaches
awk -v plain="$plain" -v profiled="$profiled" 'BEGIN {
    printf "a launch takes %s us, and %s us with hprof: %.2f us more\n", plain, profiled,
        profiled - plain }'

HPROF_CUPTI_CAPTURE=$folder/capture steps=20 profile captured 1
"$prefix/bin/hprof-report" gpu-kernels captured --format json >capture/gpu-kernels.json
say "to have the tests replay this GPU, copy $folder/capture to tests/captures/<name of the GPU>"

((failures == 0)) || die "$failures checks failed; the runs are in $folder"
say "all checks passed"
