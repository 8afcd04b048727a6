/* The parts of the page that come from a query: a table for each view, and the charts' data. */
#ifndef HP_ANALYSIS_VIEWER_PARTS_H
#define HP_ANALYSIS_VIEWER_PARTS_H

#include "analysis/registry/views.h"
#include "analysis/table/json_emitter.h"

/* How much a part may hold. */
struct hp_part_limits {
    size_t rows;  /* of a table, and paths of the flame graph */
    size_t cells; /* of a chart; beyond them it joins neighbouring ranks */
};

/* Whether there is a view or chart of that name, and whether it needs the waits of its interval. */
bool hp_part_exists(const char *name);
bool hp_part_reads_waits(const char *name);

/* Writes a part that exists as the member `name`. */
void hp_part_write(const char *name, const struct hp_view_context *context,
                   struct hp_part_limits limits, struct hp_json *json);

/* All that belong in a report. */
void hp_parts_write_all(const struct hp_view_context *context, struct hp_part_limits limits,
                        struct hp_json *json);

/* Writes the member "views": their names and what they show. */
void hp_views_write(struct hp_json *json);

void hp_table_write_part(const struct hp_table *table, struct hp_json *json);

#endif
