/* One function's time by its own lines, with that of the calls on them. */
#ifndef HP_ANALYSIS_PROFILE_LINE_TIMES_H
#define HP_ANALYSIS_PROFILE_LINE_TIMES_H

#include "analysis/profile/call_tree.h"

struct hp_line_time {
    const char *file; /* "" if unknown */
    uint32_t line;    /* 0 if unknown */
    int64_t self_ns;
    int64_t total_ns; /* a line that is on a stack twice counts once */
    uint64_t samples;
};

/* By file and line. free(items) releases it. */
struct hp_line_times {
    struct hp_line_time *items;
    size_t count, capacity;
};

struct hp_line_times hp_line_times_of(const struct hp_call_tree *tree, uint32_t function);

#endif
