/* What the flat profile and the call graph print alike. */
#ifndef HP_ANALYSIS_PROFILE_GPROF_FIELDS_H
#define HP_ANALYSIS_PROFILE_GPROF_FIELDS_H

#include "analysis/profile/call_tree.h"
#include "analysis/text/phrase.h"

#include <stdio.h>

/* gprof's two decimals and column widths, unless the run's sums need more of either. */
struct hp_gprof_scale {
    int decimals;
    int wider; /* columns added to each time */
    int64_t total_ns;
};

struct hp_gprof_scale hp_gprof_scale_of(const struct hp_call_tree *tree);

/* Seconds, in gprof's 7 columns and the scale's extra ones. HP_UNKNOWN is blank. */
struct hp_phrase hp_gprof_seconds(const struct hp_gprof_scale *scale, int64_t ns);

double hp_gprof_percent(const struct hp_gprof_scale *scale, int64_t ns);

/* The function's label, cleaned; in an excerpt, cut to what `taken` columns leave of the page. The
 * caller frees it. */
char *hp_gprof_name(const struct hp_call_tree *tree, uint32_t function, bool excerpt, int taken);

void hp_gprof_print_note(const char *note, FILE *out);

#endif
