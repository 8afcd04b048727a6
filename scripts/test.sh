#!/bin/bash
# Usage: scripts/test.sh [PYTEST-ARGUMENT...]
# Installs what is missing, builds, lints and runs every test. Arguments select end-to-end tests,
# as in "-k clocks" or "tests/e2e/gpu"; the linters and the unit tests are then left out.
source "$(dirname "$0")/common.sh"

packages=(python3-pytest python3-pytest-xdist python3-h5py python3-mpi4py gfortran mpich libmpich-dev lammps
    lammps-examples hpcc numactl clang libclang-rt-dev locales procps groff-base
    otf2-tools sqlite3 libpapi-dev libomp-dev chromium chromium-driver python3-selenium
    libfuse3-dev fuse3 musl-tools strace linux-perf gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    "${lint_packages[@]}" "${package_packages[@]}")
# Only root can use the test bed, so nobody else has a reason to install its daemons.
((EUID != 0)) || packages+=(iproute2 slurmctld slurmd slurm-client munge)
install_packages "${packages[@]}"

# from_conda FOLDER PACKAGE...: make that environment unless it is there.
from_conda() {
    [[ ! -e $1 ]] && command -v micromamba >/dev/null || return 0
    say "installing from conda-forge into $1: ${*:2}"
    (conda_environment "$@") || say "the tests that need it will be skipped"
}

if ! command -v gprof2dot >/dev/null; then
    from_conda "$build/gprof2dot" gprof2dot
    PATH=$PATH:$build/gprof2dot/bin
fi
# Debian's PAPI counts no perf events on a processor that it does not know.
export PAPI_PREFIX=${PAPI_PREFIX:-$build/papi}
from_conda "$PAPI_PREFIX" papi
# The C libraries of older containers.
from_conda "$build/glibc-2.17" sysroot_linux-64=2.17
from_conda "$build/glibc-2.28" sysroot_linux-64=2.28
# An mpi4py that looks for MPI 4's functions, on libraries that lack them.
from_conda "$build/mpi4py/openmpi" openmpi=4.1 mpi4py=4.1
from_conda "$build/mpi4py/mpich" mpich=3.4 mpi4py=4.1

# has_cuda FOLDER: whether that is a toolkit with nvcc, NVTX 3.1 and CUPTI 12.6 or later.
has_cuda() {
    local header
    [[ -x $1/bin/nvcc ]] || return
    for header in cupti_range_profiler.h nvToolsExtPayload.h; do
        [[ $(find -L "$1" -maxdepth 5 -name "$header" -print -quit) ]] || return
    done
}

# The GPU tests need a toolkit, though no GPU. Debian 12 has CUDA 11.8, which is too old.
toolkit=${CUDAToolkit_ROOT:-${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}}
if ! has_cuda "$toolkit"; then
    # The mock calls into the real libcupti, and that of 13.2 crashes where there is no driver.
    from_conda "$build/cuda" cuda-version=13.1 cuda-{cupti-dev,cudart-dev,nvtx-dev} \
        cuda-{profiler-api,nvcc-impl}
    [[ ! -e $build/cuda ]] || toolkit=$build/cuda
fi
export CUDAToolkit_ROOT=$toolkit CUDA_HOME=$toolkit

build_hprof "$build" -DHPROF_WERROR=ON -DHPROF_TESTS=ON -DHPROF_PACKAGE=ON
# With the sanitizers, -O2 takes more than twice as long to compile, and the tests gain less.
build_hprof "$build/sanitized" -DHPROF_TESTS=ON -DHPROF_SANITIZE=ON \
    -DCMAKE_C_FLAGS_RELWITHDEBINFO="-Og -g1"
if (($# == 0)); then
    "$root/scripts/lint.sh"
    for folder in "$build" "$build/sanitized"; do
        say "unit tests in $folder"
        (cd "$folder" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)")
    done
fi

say "end-to-end tests; every merge and report is repeated under ASan and UBSan"
cd "$root"
export BUILD_DIR=$build SANITIZED_BUILD_DIR=$build/sanitized
pytest=("$python" -m pytest -c .pytest.ini)
(($# == 0)) || exec "${pytest[@]}" "$@"
"${pytest[@]}" -m alone
# Most tests spend their time waiting for a launcher, so three at once suit even two cores.
# A file stays in one process, so that the runs which its tests share are recorded once.
exec "${pytest[@]}" -m "not alone" --numprocesses 3 --dist loadfile
