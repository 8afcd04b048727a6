/* What the programs of tests/support/shaped_program.py share. */
#ifndef TESTS_PROGRAMS_DIAGNOSIS_SHAPES_H
#define TESTS_PROGRAMS_DIAGNOSIS_SHAPES_H

#include "../common_mpi.h"

#include <pthread.h>
#include <unistd.h>

/* Keeps the function and its name, even if it is only ever called with one argument. */
#define FUNCTION __attribute__((noipa))

/* Like SPIN, but exact to a few microseconds: each round uses a part of the time that is left. */
#define COMPUTE(seconds)                                                                           \
    for (double end_ = cpu_time() + (seconds), left_; (left_ = end_ - cpu_time()) > 0;)            \
    ARITHMETIC(500 + (long)(left_ * 1e8))

/* Whether this rank is in a set, given as a bit mask. */
#define AMONG(ranks) ((ranks) >> rank & 1)

enum {
    MAX_RANKS = 8,
    MAX_COUNT = 512,
};

static int outgoing[MAX_RANKS * MAX_COUNT], incoming[MAX_RANKS * MAX_COUNT];

#endif
