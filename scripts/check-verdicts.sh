#!/bin/bash
# Usage: scripts/check-verdicts.sh SEEDS FOLDER [--mpi NAME]
# Judges the verdict on generated programs whose truth is known, with the build in BUILD_DIR. SEEDS
# is a list such as 0-199. The runs stay in FOLDER; those that are there already are merged and
# judged again, but not recorded. Fails if under 95% lead with the right finding, or one is wrong.
source "$(dirname "$0")/common.sh"

BUILD_DIR=$build PYTHONPATH=$root/tests exec "$python" -B -m support.verdicts "$@"
