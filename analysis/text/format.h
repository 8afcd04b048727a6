/* Formatting of times, sizes, counts and ranks for people. */
#ifndef HP_ANALYSIS_TEXT_FORMAT_H
#define HP_ANALYSIS_TEXT_FORMAT_H

#include "runtime/base/rank_set.h"

#include <stdint.h>

/* A short text that needs no freeing. It is returned by value, so that hp_format_time(ns).text can
 * be an argument of printf. */
struct hp_short_text {
    char text[160];
};

struct hp_short_text hp_format_short(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct hp_short_text hp_format_time(double ns);     /* "1.25 s", "310 us" */
struct hp_short_text hp_format_bytes(double bytes); /* "8 B", "1.50 MiB" */
struct hp_short_text hp_format_count(uint64_t count,
                                     const char *noun); /* "1 rank", "4,096 ranks" */
struct hp_short_text hp_format_number(uint64_t number); /* "4,096" */
struct hp_short_text
hp_format_ranks(const struct hp_rank_set *ranks); /* "rank 3", "ranks 0-31,40" */

/* Picks the verb that agrees with `ranks`. */
const char *hp_verb_for_ranks(const struct hp_rank_set *ranks, const char *one, const char *many);

/* The part of a path after its last slash. */
const char *hp_base_name(const char *path);

#endif
