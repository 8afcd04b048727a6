#!/bin/bash
# Usage: licences.sh FOLDER LIBRARY...
# Collects the licences of the Debian packages that these libraries come from.
set -euo pipefail

folder=$1
shift
rm -rf "$folder"
mkdir -p "$folder"
mapfile -t packages < <(realpath "$@" | xargs -d '\n' dpkg-query --search | cut -d: -f1 | sort -u)

for package in "${packages[@]}"; do
    if [[ ! -e /usr/share/doc/$package/copyright ]]; then
        echo "$package was installed without its licence; run: apt-get reinstall $package" >&2
        exit 1
    fi
    cp "/usr/share/doc/$package/copyright" "$folder/$package"
done
for licence in /usr/share/common-licenses/*; do
    if grep -qrF "$licence" "$folder"; then cp "$licence" "$folder"; fi
done

# shellcheck disable=SC2016 # these are dpkg-query's variables
cat >"$folder/README" <<END
hprof's programs hold code of the libraries below, and libhprof-unwind.so is libunwind. Each
file here is the licence of one of them, or a licence that those refer to.

libdw, libelf and libmicrohttpd are under the LGPL. Whoever passes this package on must also offer
their source, and hprof's, with which scripts/package.sh links the programs again.
"apt-get source NAME=VERSION" fetches a library's source on $(. /etc/os-release && echo "$PRETTY_NAME"):

$(dpkg-query --show --showformat '${source:Package}=${source:Version}\n' "${packages[@]}" | sort -u)
END
