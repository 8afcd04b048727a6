/* Filling the tables of sqlite_schema.h. Values are bound, and never become part of a statement.
 * Failures are kept in the export's destination. */
#ifndef HP_ANALYSIS_EXPORT_SQLITE_DATABASE_H
#define HP_ANALYSIS_EXPORT_SQLITE_DATABASE_H

#include "analysis/export/slices.h"
#include "analysis/export/sqlite_schema.h"
#include "analysis/export/value_tracks.h"
#include "runtime/base/string_table.h"

#define HP_SQL_NULL HP_UNKNOWN

struct hp_database {
    struct hp_export *export;
    struct sqlite3 *handle;
    struct sqlite3_stmt *inserts[HP_SQL_TABLES];
    int bound[HP_SQL_TABLES]; /* columns of the row being made */
    struct hp_string_table strings;
    struct hp_map string_ids; /* from an offset in `strings` to its id in StringIds */
    int64_t *function_names;  /* by function: its id in StringIds, or 0 */
    bool *has_chain;          /* by node */
};

void hp_database_init(struct hp_database *database, struct hp_export *export);
void hp_database_deinit(struct hp_database *database);

/* These give a table's next columns. The row is inserted with its last. */
void hp_sql_integers(struct hp_database *database, enum hp_sql_table_id table,
                     const int64_t *values, size_t count);
void hp_sql_text(struct hp_database *database, enum hp_sql_table_id table, const char *text);
void hp_sql_real(struct hp_database *database, enum hp_sql_table_id table, double value);

#define HP_SQL_INTEGERS(database, table, ...)                                                      \
    hp_sql_integers(database, table, (const int64_t[]){__VA_ARGS__},                               \
                    sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Ids in StringIds and CALLCHAINS, whose rows are added on first use. */
int64_t hp_sql_string(struct hp_database *database, const char *text);
int64_t hp_sql_function(struct hp_database *database, uint32_t function);
int64_t hp_sql_chain(struct hp_database *database, uint32_t node); /* NULL for HP_NONE */

/* Serialised as Nsight Systems does: 24 bits of tid, 24 of pid, and above them here the rank. */
int64_t hp_sql_global_pid(const struct hp_run *run, const struct hp_rank_row *rank,
                          uint32_t thread);
int64_t hp_sql_global_tid(const struct hp_run *run, const struct hp_rank_row *rank,
                          uint32_t thread);

static inline int64_t hp_sql_if(bool known, int64_t value)
{
    return known ? value : HP_SQL_NULL;
}

/* In sqlite_gpu.c. */
void hp_sql_add_gpu_work(struct hp_database *database, struct hp_export_launches *launches,
                         const struct hp_rank_row *rank);
void hp_sql_add_gpu_metric(struct hp_database *database, const struct hp_track_point *point);

#endif
