#!/bin/bash
# Usage: scripts/lint.sh [FILE-OR-FOLDER...]
# Runs every linter on the whole project, or on these paths, and fails if any finds something.
# ANALYZER_STEPS=225000 makes clang-tidy's analyzer search deeper.
source "$(dirname "$0")/common.sh"

paths=()
(($# == 0)) || mapfile -t paths < <(realpath --relative-to="$root" "$@")
cd "$root"
((${#paths[@]})) || paths=(.ci runtime mpiwrap merge analysis scripts tests docs)

install_packages "${lint_packages[@]}"
# clang-tidy needs the compile commands and the generated headers.
build_hprof "$build" -DHPROF_TESTS=ON

failed=()

# lint TOOL VERSION ARGUMENT... < FILES
# Every release of a linter has new opinions, so findings count under Debian 12's VERSION only.
lint() {
    local tool=$1 version=$2 batch=()
    [[ $tool != clang-tidy ]] || batch=(--max-args=1 --max-procs="$(nproc)")
    # clang-tidy counts the warnings that it hides in system headers, even when it is quiet.
    if xargs -r -d '\n' "${batch[@]}" "/usr/bin/$tool" "${@:3}" 2>&1 |
        sed '/^[0-9]* warnings\? generated\.$/d'; then
        return
    elif [[ $("/usr/bin/$tool" --version | grep -oE '[0-9]+\.[0-9.]+') == "$version".* ]]; then
        failed+=("$tool")
    else
        say "the project follows $tool $version; this version's findings are only advice"
    fi
}

files() { find "${paths[@]}" -type f | sort; }
matching() { files | grep -E "$1" || :; }
shell_scripts() { files | xargs -d '\n' grep -lIE '^(#!/bin/(ba)?sh|# shellcheck shell=)' || :; }

# CMake does not build these: tests and scripts compile them when they need them.
standalone='^(docs|scripts|tests/fuzz|tests/programs|tests/testbed)/|^tests/mocks/[^/]*$'
# MPICH's header, because it has the functions of MPI 4.
mpi_headers=$(mpicc.mpich -show | grep -oE -- '-I[^ ]+' | sed 's/^-I/-isystem/')

cuda_headers=$(sed -n 's/^CUDA_INCLUDE_DIR:PATH=//p' "$build/CMakeCache.txt")
needs_cuda='^(runtime/collectors/cuda/cupti/|tests/mocks/cuda/|tests/programs/(gpu/gpu|recording/regions)\.c)'
if [[ -e $build/tests/mocks/cuda ]]; then
    needs_cuda='^$'
else
    say "without CUPTI, clang-tidy leaves out the code that needs CUDA's headers"
fi

say "layers and names"
scripts/check_layout.py "$root" "${paths[@]}" || failed+=(check_layout.py)

say "formatting, Python, shell and JavaScript"
lint clang-format 14 --dry-run --Werror < <(matching '\.(c|h|cpp|cu)$')
lint black 23 --quiet --check --diff --line-length 100 < <(matching '\.py$')
lint flake8 5 < <(matching '\.py$')
lint mypy 1.0 --strict --no-error-summary --cache-dir "$build/mypy" \
    < <(matching '\.py$' | grep -v '^tests/')
lint shellcheck 0.9 < <(shell_scripts)
# Only Debian's own Node.js looks in that folder by itself.
NODE_PATH=/usr/share/nodejs lint eslint 6 --format unix < <(matching '\.js$')
lint tsc 4.8 --project < <(matching '\.js$' | sed 's|/page/.*|/page|' | uniq)

say "clang-tidy"
# The analyzer gives up on a function after this many steps. Its own default, 225000, takes four
# times as long, which CI cannot afford.
steps=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes="${ANALYZER_STEPS:-25000}"})
# Clang refuses this option of GCC's.
mkdir -p "$build/tidy"
sed 's/ -fno-ipa-reference-addressable//' "$build/compile_commands.json" \
    >"$build/tidy/compile_commands.json"
lint clang-tidy 14 --quiet "${steps[@]}" -p "$build/tidy" --extra-arg=-Wno-unknown-warning-option \
    < <(matching '\.c$' | grep -vE "$standalone|$needs_cuda")
mkdir -p "$build/standalone"
printf '%s\n' -Wall -Wextra -D_GNU_SOURCE "$mpi_headers" "-isystem$cuda_headers" \
    "-I$root" -isystem/usr/include/hdf5/openmpi >"$build/standalone/compile_flags.txt"
lint clang-tidy 14 --quiet "${steps[@]}" -p "$build/standalone" \
    < <(matching "$standalone" | grep -E '\.(c|cpp)$' | grep -vE "$needs_cuda" || :)

((${#failed[@]} == 0)) || die "findings from: ${failed[*]}"
say "no findings"
