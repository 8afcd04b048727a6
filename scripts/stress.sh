#!/bin/bash
# Usage: scripts/stress.sh [COUNT] [KIND...]
# Runs these kinds of case, or all, each with COUNT seeds. The default of 250 makes 2,000 cases.
#   hostile     a program that does all that breaks unwinders and interposers must end as it should
#   killed      a program and its recorder get SIGKILL at a random moment, and the run must merge
#   limited     random limits on memory, descriptors and file size
#   sanitized   programs with each sanitizer, linked in or shared
#   faults      random errors of the file system, on several nodes (needs root)
#   crowded     floods of every kind of record, onto a small disk and under small size limits
# The first two run twice. These words choose one half of those:
#   plain       with what hprof records of any program
#   everything  with counters, call counts and OpenMP as well
source "$(dirname "$0")/common.sh"

declare -A tests=(
    [hostile]=safety/test_stress.py::test_hostile_program_ends_with_its_own_output
    [killed]=safety/test_stress.py::test_killed_with_its_recorder_a_run_loses_two_seconds_at_most
    [limited]=safety/test_stress.py::test_limited_program_gets_what_it_needs
    [sanitized]=safety/test_sanitizers.py::test_sanitized_program_draws_no_report_and_is_recorded_whole
    [faults]=storage/test_folder_faults.py::test_job_with_random_faults_ends_with_its_own_output
    [crowded]=storage/test_size_limits.py::test_random_floods_stay_within_random_limits
)

count=250 chosen=() half=()
for word; do
    case $word in
    plain | everything) half=(-k "$word") ;;
    *[!0-9]* | 0* | '')
        [[ $word && ${tests[$word]-} ]] ||
            die "'$word' is not a count, plain, everything or one of: ${!tests[*]}"
        chosen+=("$word")
        ;;
    *) count=$word ;;
    esac
done
((${#chosen[@]} || !${#half[@]})) || chosen=(hostile killed)
((${#chosen[@]})) || chosen=("${!tests[@]}")

install_packages python3-pytest python3-pytest-xdist python3-h5py mpich libmpich-dev libpapi-dev clang libclang-rt-dev \
    iproute2
build_hprof "$build"
cd "$root"
# scripts/test.sh installs a newer PAPI there.
export PAPI_PREFIX=${PAPI_PREFIX:-$build/papi}
export STRESS_RUNS=$count BUILD_DIR=$build
failed=()
for kind in "${chosen[@]}"; do
    options=(--numprocesses 3)
    [[ $kind != killed ]] || options=() # it runs ten at once by itself
    [[ $kind != hostile && $kind != killed ]] || options+=("${half[@]}")
    say "$kind"
    "$python" -m pytest -c .pytest.ini -q "${options[@]}" "tests/e2e/${tests[$kind]}" ||
        failed+=("$kind")
done
((${#failed[@]} == 0)) || die "failures in: ${failed[*]}"
