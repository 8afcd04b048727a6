/* The opening of hprof-merge's output, which is also the summary view's text form. */
#ifndef HP_ANALYSIS_DIAGNOSIS_SUMMARY_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_SUMMARY_VIEW_H

#include "analysis/profile/imbalance.h"
#include "analysis/table/document.h"

void hp_summary_compose(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                        struct hp_document *document);

#endif
