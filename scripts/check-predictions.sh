#!/bin/bash
# Usage: scripts/check-predictions.sh
# Compares what-if's predictions with reruns of the fixed programs, with the build in BUILD_DIR. It
# needs two idle cores and LAMMPS, and fails if a prediction is off by over 10%.
source "$(dirname "$0")/common.sh"

BUILD_DIR=$build PYTHONPATH=$root/tests exec "$python" -B -m support.predictions
