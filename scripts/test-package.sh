#!/bin/bash
# Makes the packages from a fresh clone of HEAD, and tries them on a minimal Debian that has only
# the two MPIs. Needs root, and takes some minutes. scripts/test.sh runs the same tests on packages
# from its own build, and a node made of this machine's files.
source "$(dirname "$0")/common.sh"

((EUID == 0)) || die "a chroot needs root"
install_packages debootstrap git iproute2 python3-pytest "${package_packages[@]}"
work=$build/test-package

if [[ ! -e $work/system.done ]]; then
    say "installing a minimal system in $work/system"
    rm -rf "$work/system"
    mkdir -p "$work/system"
    # shellcheck disable=SC2016 # these are apt-get's fields
    read -r release mirror < <(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' \
        "Codename: $(. /etc/os-release && echo "$VERSION_CODENAME")" "Component: main")
    quietly debootstrap --variant=minbase --include=openmpi-bin,mpich "$release" "$work/system" \
        "$mirror"
    rm "$work"/system/var/cache/apt/archives/*.deb
    touch "$work/system.done"
fi

rm -rf "$work/clone" "$work/packages"
quietly git clone "$root" "$work/clone"
BUILD_DIR=$work/clone/build "$work/clone/scripts/package.sh" "$work/packages"
rm -rf "$work/clone"

cd "$root"
BUILD_DIR=$build PACKAGES=$work/packages BARE_ROOT=$work/system \
    exec "$python" -m pytest -c .pytest.ini tests/e2e/distribution/test_package.py
