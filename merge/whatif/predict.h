/* What changes to a run would save: the elapsed time less that of the run replayed with them. */
#ifndef HP_MERGE_WHATIF_PREDICT_H
#define HP_MERGE_WHATIF_PREDICT_H

#include "merge/query/query.h"
#include "merge/whatif/scenario.h"

/* Sets a saving for each scenario; it is negative where the run would take longer. All the run's
 * ranks are replayed over the query's interval, which must have its waits. Under --region the
 * changes apply only inside that, unless a scenario says otherwise.
 *
 * Scenarios that are not among the query's `predictions` cost two scans of the events together,
 * and a replay each, and are added to those. If one has a `network`, `measured` is set to the run's
 * own; otherwise that may be NULL. */
int hp_predict(const struct hp_query *query, const struct hp_scenario *scenarios, size_t count,
               int64_t *savings_ns, struct hp_network *measured, struct hp_error *err);

/* Calls `predict`, unless it is NULL, on the whole run in the new merged.h5 at `path`, and stores
 * the predictions that it asked for. Fails only if they cannot be written, with the cause in
 * errno. */
int hp_predictions_store(const char *path, void (*predict)(const struct hp_query *query));

#endif
