/* The tables of struct hp_run, described once for writing, reading, checking and freeing. */
#ifndef HP_MERGE_RUN_TABLES_H
#define HP_MERGE_RUN_TABLES_H

#include "merge/run/run.h"
#include "runtime/format/collector_table.h"
#include "runtime/format/schema.h"

struct hp_run_table {
    struct hp_schema schema;
    size_t offset;   /* of its HP_ARRAY in struct hp_run */
    bool for_events; /* needed only to read events */
    bool for_views;  /* large sums that no reader of events needs */
    bool of_collector;
    bool is_optional;       /* an earlier file may lack it, and needs no migration for that */
    uint32_t since_version; /* files of an earlier analysis version lack it */
};

/* For each number below hp_run_table_count: the run's own tables, then the collectors'. */
struct hp_run_table hp_run_table_at(size_t number);
extern const size_t hp_run_table_count;

/* The tables that stay in the file; see indexed_rows.h. */
extern const struct hp_schema hp_indexed_schemas[HP_INDEXED_TABLES];

struct hp_rows hp_run_get_rows(const struct hp_run *run, const struct hp_run_table *table);
void hp_run_set_rows(struct hp_run *run, const struct hp_run_table *table, struct hp_rows rows);

void hp_run_deinit(struct hp_run *run);

/* Checks every reference of a run that came from a file. Returns the name of a dataset that is
 * wrong, or NULL. `with_events` includes the tables that are needed only to read events. */
const char *hp_run_find_damage(const struct hp_run *run, bool with_events);
bool hp_run_summary_is_valid(const struct hp_run *run);

/* Checks rows that are not part of the run against it, by the rules of their columns. */
bool hp_rows_are_valid(const struct hp_run *run, const struct hp_schema *schema, const void *rows,
                       size_t count);

/* The checks that rows of a rank file must pass too. A collector's row is checked against the
 * numbers of threads, paths and string bytes that it may refer to. */
bool hp_member_row_is_valid(const struct hp_member_row *row, int32_t world_size);
bool hp_collector_row_is_valid(const struct hp_collector_table *table,
                               const struct hp_row_head *row, uint64_t threads, uint64_t paths,
                               uint64_t string_bytes);
bool hp_total_row_is_valid(const struct hp_total_row *row, const struct hp_rank_row *rank);

#endif
