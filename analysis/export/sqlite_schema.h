/* The tables of the SQLite export. docs/reference/export.md describes them. */
#ifndef HP_ANALYSIS_EXPORT_SQLITE_SCHEMA_H
#define HP_ANALYSIS_EXPORT_SQLITE_SCHEMA_H

/* Raise it when a table or a column changes its meaning or goes. */
#define HP_SQL_SCHEMA_VERSION "1"

enum hp_sql_table_id {
    HP_SQL_META,
    HP_SQL_NOTES,
    HP_SQL_STRINGS,
    HP_SQL_PROCESSES,
    HP_SQL_THREAD_NAMES,
    HP_SQL_THREAD_RANKS,
    HP_SQL_RANKS,
    HP_SQL_GPUS,
    HP_SQL_OBJECTS,
    HP_SQL_MEMBERS,
    HP_SQL_P2P,
    HP_SQL_COLLECTIVES,
    HP_SQL_START_WAIT,
    HP_SQL_MPI_OTHER,
    HP_SQL_OPERATIONS,
    HP_SQL_MESSAGES,
    HP_SQL_RUNTIME,
    HP_SQL_OSRT,
    HP_SQL_OPENMP,
    HP_SQL_OVERHEAD,
    HP_SQL_NVTX,
    HP_SQL_KERNELS,
    HP_SQL_COPIES,
    HP_SQL_MEMSETS,
    HP_SQL_SYNCS,
    HP_SQL_GPU_MEMORY,
    HP_SQL_FAULTS,
    HP_SQL_GPU_METRIC_NAMES,
    HP_SQL_GPU_METRICS,
    HP_SQL_SAMPLES,
    HP_SQL_CHAINS,
    HP_SQL_GAPS,
    HP_SQL_TRACKS,
    HP_SQL_PROFILE,
    HP_SQL_TABLES
};

/* Columns are joined by commas. They are integers unless a type follows their name. */
struct hp_sql_table {
    const char *name;
    const char *columns; /* those that an insert gives, in its order */
    const char *unknown; /* those of Nsight Systems that are always NULL here; or NULL */
    const char *key;     /* a row whose key is there already is dropped; or NULL */
};

extern const struct hp_sql_table hp_sql_tables[HP_SQL_TABLES];

/* Statements that add the views and the constant tables. NULL ends them. */
extern const char *const hp_sql_finish[];

#endif
