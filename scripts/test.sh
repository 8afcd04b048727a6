#!/bin/bash
# Usage: scripts/test.sh [PYTEST-ARGUMENT...]
# Installs what is missing, builds, lints and runs every test. Arguments select end-to-end tests,
# as in "-k clocks" or "tests/test_slurm.py"; the linters and the unit tests are then left out.
source "$(dirname "$0")/common.sh"

packages=(python3-pytest python3-pytest-xdist python3-h5py python3-mpi4py gfortran mpich libmpich-dev lammps
    lammps-examples hpcc numactl clang libclang-rt-dev locales procps groff-base
    otf2-tools sqlite3 libpapi-dev libomp-dev chromium chromium-driver python3-selenium
    libfuse3-dev fuse3 musl-tools linux-perf gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    "${lint_packages[@]}")
# Only root can use the test bed, so nobody else has a reason to install its daemons.
((EUID != 0)) || packages+=(iproute2 slurmctld slurmd slurm-client munge)
install_packages "${packages[@]}"

if ! command -v gprof2dot >/dev/null; then
    if [[ ! -x $build/gprof2dot/bin/gprof2dot ]] && command -v micromamba >/dev/null; then
        say "installing gprof2dot from conda-forge into $build/gprof2dot"
        (conda_environment "$build/gprof2dot" gprof2dot) || say "its test will be skipped"
    fi
    PATH=$PATH:$build/gprof2dot/bin
fi

# Debian's PAPI counts no perf events on a processor that it does not know.
export PAPI_PREFIX=${PAPI_PREFIX:-$build/papi}
if [[ ! -e $PAPI_PREFIX/lib/libpapi.so ]] && command -v micromamba >/dev/null; then
    say "installing PAPI from conda-forge into $PAPI_PREFIX"
    (conda_environment "$PAPI_PREFIX" papi) || say "its tests will be skipped"
fi

for version in 2.17 2.28; do
    if [[ ! -e $build/glibc-$version ]] && command -v micromamba >/dev/null; then
        say "installing glibc $version from conda-forge into $build/glibc-$version"
        (conda_environment "$build/glibc-$version" "sysroot_linux-64=$version") ||
            say "its tests will be skipped"
    fi
done

build_hprof "$build" -DHPROF_WERROR=ON -DHPROF_TESTS=ON
# With the sanitizers, -O2 takes more than twice as long to compile, which no test earns back.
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
exec "${pytest[@]}" -m "not alone" --numprocesses 3
