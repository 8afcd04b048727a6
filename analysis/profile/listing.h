/* A function's source code, line by line, with the time of each. */
#ifndef HP_ANALYSIS_PROFILE_LISTING_H
#define HP_ANALYSIS_PROFILE_LISTING_H

#include "analysis/profile/line_times.h"
#include "analysis/profile/source_text.h"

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

/* Keeps the `most` lines that took the longest, in their order. Returns how many took any time. */
size_t hp_listing_keep_longest(struct hp_listing *listing, size_t most);

#endif
