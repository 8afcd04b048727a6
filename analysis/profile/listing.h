/* A function's time by its own lines, and its source code with those times. */
#ifndef HP_ANALYSIS_PROFILE_LISTING_H
#define HP_ANALYSIS_PROFILE_LISTING_H

#include "analysis/profile/call_tree.h"
#include "analysis/profile/source_text.h"

struct hp_line_time {
    const char *file; /* "" if unknown */
    uint32_t line;    /* 0 if unknown */
    int64_t self_ns;
    int64_t total_ns; /* a line that is on a stack twice counts once */
    uint64_t samples;
};

/* By file and line, with the time of the calls on each. free(items) releases it. */
struct hp_line_times {
    struct hp_line_time *items;
    size_t count, capacity;
};

struct hp_line_times hp_line_times_of(const struct hp_call_tree *tree, uint32_t function);

struct hp_listed_line {
    struct hp_line_time time; /* its `file` is where the code was found, if it was */
    const char *code;         /* NULL if it cannot be shown */
};

/* The file that defines the function comes first, and time with no line last. */
struct hp_listing {
    HP_ARRAY(struct hp_listed_line) lines;
    HP_ARRAY(struct hp_source_text) sources; /* with their notes */
};

/* `folders` are where else to look for files, joined by ':'; it may be NULL. */
void hp_listing_init(struct hp_listing *listing, const struct hp_call_tree *tree, uint32_t function,
                     const char *folders);
void hp_listing_deinit(struct hp_listing *listing);

/* Keeps the `max_count` lines that took the longest, in their order.
 * Returns how many took any time. */
size_t hp_listing_keep_longest(struct hp_listing *listing, size_t max_count);

#endif
