/* The findings as text, for the summary and hprof-merge. */
#ifndef HP_ANALYSIS_DIAGNOSIS_VERDICT_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_VERDICT_VIEW_H

#include "analysis/profile/imbalance.h"
#include "analysis/table/document.h"

/* Adds the findings and an empty line. False, with nothing added, if there can be none. */
bool hp_verdict_compose_findings(const struct hp_call_tree *tree, struct hp_document *document);

/* Which rank is slow, in which function, and who waits for it, as far as whole-run totals show. The
 * caller frees it. */
char *hp_verdict_from_totals(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree);

/* The findings as one paragraph, or failing those what totals show. The caller frees it. */
char *hp_verdict_paragraph(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree);

#endif
