#!/bin/bash
# Usage: scripts/stress.sh [COUNT] [hostile|killed]
# Runs each kind of tests/test_stress.py, or the one named, with COUNT seeds (200 by default):
#   hostile  a program that does all that breaks unwinders, sampled at 2 kHz, must end as it should
#   killed   a program and its recorder get SIGKILL at a random moment, and the run must merge
source "$(dirname "$0")/common.sh"

count=200 kinds="hostile or killed"
for word; do
    case $word in
    hostile | killed) kinds=$word ;;
    *[!0-9]* | 0* | '') die "'$word' is neither a count, nor hostile or killed" ;;
    *) count=$word ;;
    esac
done

install_packages python3-pytest mpich libmpich-dev
build_hprof "$build"
cd "$root"
STRESS_RUNS=$count BUILD_DIR=$build exec "$python" -m pytest -c .pytest.ini -q \
    tests/test_stress.py -k "$kinds"
