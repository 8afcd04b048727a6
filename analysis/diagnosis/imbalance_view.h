/* The imbalance view's text form, which hprof-merge prints too. */
#ifndef HP_ANALYSIS_DIAGNOSIS_IMBALANCE_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_IMBALANCE_VIEW_H

#include "analysis/profile/imbalance.h"
#include "analysis/table/document.h"

/* Adds up to `working` functions that compute, then up to `waiting` MPI calls. If `brief`, it
 * leaves out rows too small to matter. Returns the number added. */
size_t hp_imbalance_compose(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                            size_t working, size_t waiting, bool brief,
                            struct hp_document *document);

#endif
