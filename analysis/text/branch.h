/* What the views of trees print alike. */
#ifndef HP_ANALYSIS_TEXT_BRANCH_H
#define HP_ANALYSIS_TEXT_BRANCH_H

#include "runtime/base/memory.h"

#include <stdint.h>
#include <stdio.h>

/* The current path, joined by ';', during a depth-first walk. All zeros is empty. */
struct hp_branch {
    char *text;
    size_t capacity;
    HP_ARRAY(size_t) ends; /* by depth */
};

/* Replaces all from `depth` on with `name`. */
void hp_branch_extend(struct hp_branch *branch, uint32_t depth, const char *name);
void hp_branch_deinit(struct hp_branch *branch);

#endif
