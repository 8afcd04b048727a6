#!/bin/bash
# Usage: scripts/test-conda-mpi.sh MPI [PYTEST-ARGUMENT...]
# Builds hprof against one of conda-forge's MPIs, and its HDF5, libunwind, libdw and libdeflate, then
# runs the tests that launch MPI programs with that MPI. Needs micromamba. MPI is one of:
#   openmpi    Open MPI 5
#   mpich      MPICH 5
#   standard   MPICH 5, through the standard ABI of MPI 5
#   mvapich    MVAPICH 4
#   intel      Intel MPI
#   openmpi-4  Open MPI 4.1, on which mpi4py 4.1 looks for functions that are not there
#   mpich-3    MPICH 3.4, likewise; Cray MPICH 8 descends from it
source "$(dirname "$0")/common.sh"

mpi=${1-}
case $mpi in
openmpi) packages=(openmpi=5 mpi4py) ;;
mpich) packages=(mpich=5 mpi4py) ;;
standard) packages=(mpich=5) ;;
mvapich) packages=(mvapich=4) ;;
intel) packages=(impi_rt mpi4py) ;;
openmpi-4) packages=(openmpi=4.1 mpi4py=4.1) ;;
mpich-3) packages=(mpich=3.4 mpi4py=4.1) ;;
*) die "name the MPI: openmpi, mpich, standard, mvapich, intel, openmpi-4 or mpich-3" ;;
esac
shift
work=$build/conda-$mpi
prefix=$work/environment
command -v micromamba >/dev/null || die "micromamba is not on PATH; install it first"

install_packages python3-pytest python3-h5py libmpich-dev
if [[ ! -x $prefix/bin/mpirun ]]; then
    say "installing ${packages[*]} and hprof's libraries from conda-forge into $prefix"
    # Fortran modules can be read only by the compiler that wrote them, hence conda-forge's.
    conda_environment "$prefix" "${packages[@]}" 'hdf5=*=nompi*' libunwind elfutils libdeflate \
        gcc_linux-64 gxx_linux-64 gfortran_linux-64 sysroot_linux-64=2.28
fi
# The MPI compiler wrappers look for conda-forge's compilers on PATH.
PATH=$PATH:$prefix/bin

# add_command NAME TEXT: makes a command for the tests, which look for mpicc and mpirun in one folder.
add_command() {
    commands=$work/commands
    mkdir -p "$commands/bin"
    printf '#!/bin/sh\nexec %s\n' "$2" >"$commands/bin/$1"
    chmod +x "$commands/bin/$1"
}

commands=$prefix
mpicc=$prefix/bin/mpicc
if [[ $mpi == standard ]]; then
    add_command mpicc "'$prefix/bin/mpicc_abi' \"\$@\""
    add_command mpicxx "'$prefix/bin/mpicxx_abi' \"\$@\""
    add_command mpirun "'$prefix/bin/mpirun' \"\$@\""
    mpicc=$prefix/bin/mpicc_abi
elif [[ $mpi == intel ]]; then
    # conda-forge has only its run-time files, so the header is MPICH's, whose ABI it has.
    header=$(mpicc.mpich -show | grep -oE -- '-I[^ ]+')
    library="-L'$prefix/lib' -Wl,-rpath,'$prefix/lib' -lmpi"
    add_command mpicc "gcc $header \"\$@\" $library"
    add_command mpicxx "g++ -DMPICH_SKIP_MPICXX $header \"\$@\" $library"
    add_command mpirun "'$prefix/bin/mpirun' \"\$@\""
    add_command python3 "'$prefix/bin/python3' \"\$@\""
    mpicc=$commands/bin/mpicc
    # That header lacks its newest functions. And it often hangs in one program, without hprof too.
    tests=tests/e2e/mpi/test_all_of_mpi.py
    set -- --deselect "$tests::test_every_function_is_wrapped_or_excused" \
        --deselect "$tests::test_random_program_has_the_predicted_matrix[mpich-4-4-2]" "$@"
elif [[ $mpi == mpich-3 ]]; then
    set -- -k "symbol_resolution or languages" "$@" # other tests' programs need MPI 4
fi

# Beside Debian's two, so that libhprof has functions that this MPI lacks.
build_hprof "$work/build" -DCMAKE_PREFIX_PATH="$prefix" -DHDF5_ROOT="$prefix" \
    -DHPROF_MPICC="$mpicc;/usr/bin/mpicc.openmpi;/usr/bin/mpicc.mpich" -DHPROF_TESTS=ON

cd "$root"
BUILD_DIR=$work/build MPI_PREFIX=$commands exec "$python" -m pytest -c .pytest.ini -m any_mpi "$@"
