#include "tests/unit/support/check.h"

#include "runtime/base/map.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t current_seed, draws;

void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed with seed %" PRIu64 ": %s\n", file, line, current_seed,
            condition);
    exit(1);
}

void check_equal(const char *file, int line, const char *what, int64_t found, int64_t expected)
{
    if (found == expected)
        return;
    fprintf(stderr, "found %" PRId64 ", expected %" PRId64 "\n", found, expected);
    check_failed(file, line, what);
}

void check_text(const char *file, int line, const char *found, const char *expected)
{
    if (found && strcmp(found, expected) == 0)
        return;
    fprintf(stderr, "found:\n%s\nexpected:\n%s\n", found ? found : "(null)", expected);
    check_failed(file, line, "the texts differ");
}

void random_seed(uint64_t seed)
{
    current_seed = seed;
    draws = 0;
}

uint64_t random_below(uint64_t bound)
{
    return hp_hash_mix(hp_hash_mix(0, current_seed), draws++) % bound;
}
