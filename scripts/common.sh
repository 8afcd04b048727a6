# shellcheck shell=bash disable=SC2034 # the scripts that source this file use its variables
# Sourced by the other scripts. BUILD_DIR chooses the build folder; the default is build/.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${BUILD_DIR:-$root/build}")
# Debian's Python modules belong to this interpreter, whichever one is first on PATH.
python=/usr/bin/python3
export PYTHONDONTWRITEBYTECODE=1

build_packages=(cmake gcc g++ make python3 openmpi-bin libopenmpi-dev libhdf5-dev libunwind-dev
    libdw-dev libelf-dev libdeflate-dev libmicrohttpd-dev libotf2-trace-dev libsqlite3-dev zlib1g-dev)
package_packages=(dpkg-dev libmpich-dev mpich libaec-dev libbz2-dev liblzma-dev libzstd-dev)
lint_packages=(clang-format clang-tidy shellcheck mypy flake8 black libmpich-dev libhdf5-openmpi-dev
    eslint node-typescript)

# Open MPI on this machine alone, as any user, on any number of cores.
mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl "self,vader"
    --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo)

say() { echo "${0##*/}: $*" >&2; }

die() {
    say "$@"
    exit 1
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        die "failed: $*"
    }
}

# install_packages PACKAGE...: install the missing ones among these and those of the build.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "no apt here; assuming the equivalents of: ${build_packages[*]} $*"
        return
    fi
    for package in "${build_packages[@]}" "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing with apt: ${missing[*]}"
    if ((EUID != 0)); then
        as_root=(sudo)
        sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v 2>/dev/null; } ||
            die "that needs root; have this run first: apt-get install ${missing[*]}"
    fi
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying the lists at hand"
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
}

# conda_environment FOLDER PACKAGE...: make an environment of conda-forge's packages.
conda_environment() {
    quietly micromamba create --yes --override-channels --channel conda-forge --prefix "$@"
}

# build_hprof FOLDER [CMAKE-OPTION...]
build_hprof() {
    say "building in $1"
    quietly cmake -S "$root" -B "$1" "${@:2}"
    quietly cmake --build "$1" --parallel "$(nproc)"
}
