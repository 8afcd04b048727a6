#!/bin/bash
# Usage: scripts/package.sh FOLDER
# Makes a .deb and a relocatable .tar.gz in FOLDER. Both need only glibc and an MPI where they run.
source "$(dirname "$0")/common.sh"

[[ $# == 1 && $1 != -* ]] || die "name the folder for the packages, as in: scripts/package.sh dist"
command -v dpkg-query >/dev/null ||
    die "the packages are made on Debian or Ubuntu, and then run on any Linux; see docs/guide/install.md"
{ mkdir -p "$1" 2>/dev/null && [[ -w $1 ]]; } || die "cannot write to the folder $1; name another"
folder=$(realpath "$1")

install_packages "${package_packages[@]}"
# Modules and conda environments must not take the place of the system's compiler and libraries.
export PATH=/usr/bin:/bin
unset CC CFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH CMAKE_PREFIX_PATH HDF5_ROOT HDF5_DIR
umask 022
work=$build/package
build_hprof "$work" -DHPROF_PACKAGE=ON -DCMAKE_C_FLAGS_RELWITHDEBINFO="-O2 -DNDEBUG" \
    -DHPROF_MPICC="mpicc.openmpi;mpicc.mpich" -DHPROF_CUPTI_FOLDER=/usr/local/cuda/lib64
[[ -e $work/lib/hprof/libhprof-cuda.so ]] ||
    say "the packages cannot record CUDA: for that, set CUDAToolkit_ROOT to a toolkit with CUPTI"

rm -rf "$work/packages"
quietly cpack --config "$work/CPackConfig.cmake" -B "$work/packages"
for package in "$work"/packages/hprof*; do
    cp "$package" "$folder"
    say "made $folder/${package##*/}"
done
