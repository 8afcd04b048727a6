/* Checks and seeded random numbers for the unit tests. */
#ifndef HP_TESTS_CHECK_H
#define HP_TESTS_CHECK_H

#include <stdint.h>

_Noreturn void check_failed(const char *file, int line, const char *condition);
void check_equal(const char *file, int line, const char *what, int64_t found, int64_t expected);
void check_text(const char *file, int line, const char *found, const char *expected);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQUAL(found, expected)                                                               \
    check_equal(__FILE__, __LINE__, #found, (int64_t)(found), (int64_t)(expected))
#define CHECK_TEXT(found, expected) check_text(__FILE__, __LINE__, found, expected)

/* A failed check prints the seed last given here. */
void random_seed(uint64_t seed);
uint64_t random_below(uint64_t bound);

#endif
