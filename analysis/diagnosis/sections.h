/* The parts of the views' text that other views and hprof-merge's overview use too. */
#ifndef HP_ANALYSIS_DIAGNOSIS_SECTIONS_H
#define HP_ANALYSIS_DIAGNOSIS_SECTIONS_H

#include "analysis/profile/call_tree.h"
#include "analysis/profile/imbalance.h"
#include "analysis/system/endings.h"
#include "analysis/table/document.h"
#include "merge/query/query.h"

/* Adds up to `limit` groups of ranks, the rank that they wait for, and the stack of that rank. */
void hp_hangs_compose(const struct hp_call_tree *tree, size_t limit, struct hp_document *document);

/* Adds the verdict's headline and findings. */
void hp_verdict_compose(const struct hp_call_tree *tree, struct hp_document *document);

/* The same as one paragraph, which the caller frees. */
char *hp_verdict_paragraph(const struct hp_call_tree *tree);

/* The verdict, the figures of the run as a whole, and warnings. */
void hp_summary_compose(const struct hp_call_tree *tree, struct hp_document *document);

/* Adds up to `working` functions that compute, then up to `waiting` MPI calls. If `brief`, it
 * leaves out rows too small to matter. Returns the number added. */
size_t hp_imbalance_compose(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                            size_t working, size_t waiting, bool brief,
                            struct hp_document *document);

enum {
    HP_TIMELINE_GROUPS = 4
};

/* Adds up to `groups` rows of ranks, and as many of GPUs. False, having added nothing, if no
 * time was traced. */
bool hp_timeline_compose(const struct hp_query *query, size_t groups, struct hp_document *document);

#endif
