/* Quantities and ranks in words. */
#ifndef HP_ANALYSIS_TEXT_PHRASE_H
#define HP_ANALYSIS_TEXT_PHRASE_H

#include "runtime/base/rank_set.h"

#include <stdint.h>

/* Returned by value, so that hp_phrase_time(ns).text can be an argument of printf. */
struct hp_phrase {
    char text[160];
};

struct hp_phrase hp_phrase_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct hp_phrase hp_phrase_time(double ns);                         /* "1.25 s", "310 us" */
struct hp_phrase hp_phrase_bytes(double bytes);                     /* "8 B", "1.50 MiB" */
struct hp_phrase hp_phrase_count(uint64_t count, const char *noun); /* "1 rank", "4,096 ranks" */
struct hp_phrase hp_phrase_number(uint64_t number);                 /* "4,096" */
struct hp_phrase hp_phrase_ranks(const struct hp_rank_set *ranks);  /* "rank 3", "ranks 0-31,40" */

/* Picks the verb that agrees with `ranks`. */
const char *hp_phrase_verb(const struct hp_rank_set *ranks, const char *one, const char *many);

/* The part of a path after its last slash. */
const char *hp_base_name(const char *path);

#endif
