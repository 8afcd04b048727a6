#!/bin/bash
# Usage: scripts/test-builds.sh [release|parallel-hdf5|clang|newest-gcc]...
# Builds everything as clusters may, with warnings as errors, and runs the unit tests and those of
# the main job on each build. The default is all four. newest-gcc needs micromamba.
source "$(dirname "$0")/common.sh"

variants=("$@")
(($#)) || variants=(release parallel-hdf5 clang newest-gcc)
install_packages python3-pytest python3-h5py mpich libmpich-dev

for variant in "${variants[@]}"; do
    case $variant in
    release) options=(-DCMAKE_BUILD_TYPE=Release) ;; # as Spack and EasyBuild build
    parallel-hdf5)
        install_packages libhdf5-openmpi-dev
        options=(-DHDF5_C_COMPILER_EXECUTABLE=/usr/bin/h5pcc.openmpi)
        ;;
    clang)
        install_packages clang
        options=(-DCMAKE_C_COMPILER=clang)
        ;;
    newest-gcc)
        command -v micromamba >/dev/null || die "micromamba is not on PATH; install it first"
        prefix=$build/variants/gcc
        [[ -e $prefix/bin ]] || conda_environment "$prefix" gcc
        # The compiler alone is conda-forge's; the headers and libraries are this machine's.
        multiarch=$(/usr/bin/gcc -print-multiarch)
        options=(-DCMAKE_C_COMPILER="$prefix/bin/$(uname -m)-conda-linux-gnu-gcc"
            -DCMAKE_C_FLAGS="--sysroot=/ -B/usr/lib/$multiarch -idirafter /usr/include/$multiarch"
            -DCMAKE_LIBRARY_PATH="/usr/lib/$multiarch"
            -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,/usr/lib/$multiarch")
        ;;
    *) die "there is no variant '$variant'; give release, parallel-hdf5, clang or newest-gcc" ;;
    esac

    folder=$build/variants/$variant
    build_hprof "$folder" -DHPROF_WERROR=ON -DHPROF_TESTS=ON "${options[@]}"
    (cd "$folder" && quietly ctest --output-on-failure --parallel "$(nproc)")
    (cd "$root" && BUILD_DIR=$folder "$python" -m pytest -c .pytest.ini -q \
        tests/e2e/{diagnosis/test_slow_rank,merge/test_parallel_merge,safety/test_containers}.py)
done
say "passed: ${variants[*]}"
