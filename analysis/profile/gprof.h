/* The flat profile and the call graph in the layout of GNU gprof, for its readers and its tools. */
#ifndef HP_ANALYSIS_PROFILE_GPROF_H
#define HP_ANALYSIS_PROFILE_GPROF_H

#include "analysis/profile/call_tree.h"

#include <stdio.h>

struct hp_gprof_style {
    size_t top; /* the most functions to print */
    /* For a screen that has more to show: only what matters, names cut to the page, and no legend,
     * index or form feed. */
    bool excerpt;
};

void hp_gprof_print_flat(const struct hp_call_tree *tree, struct hp_gprof_style style, FILE *out);
void hp_gprof_print_call_graph(const struct hp_call_tree *tree, struct hp_gprof_style style,
                               FILE *out);

#endif
