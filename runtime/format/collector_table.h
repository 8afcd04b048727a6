/* What the recorder and the merge know of a collector table; tables/list.h lists them. */
#ifndef HP_FORMAT_COLLECTOR_TABLE_H
#define HP_FORMAT_COLLECTOR_TABLE_H

#include "runtime/base/map.h"
#include "runtime/format/schema.h"
#include "runtime/format/tables/list.h"

#include <stdbool.h>

/* As `grain_ms`: all rows with one key are folded into one, over the whole run. */
#define HP_GRAIN_WHOLE_RUN UINT32_MAX

enum {
    HP_DATASET_NAME_BYTES = 32
};

struct hp_collector_table {
    struct hp_schema schema;
    /* Adds the later `row` to an earlier one with the same key; the caller extends the head's
     * times. The key is the thread, path and region, and the `key_size` bytes after the head.
     * Folding bounds the files and the merge's memory:
     * with NULL, the collector must bound its own rows. */
    void (*fold)(void *into, const void *row);
    size_t key_size;
    /* The recorder folds rows that end within the same interval of this length, or with 0 between
     * the same two flushes. Profile mode, and the merge of a long run, fold further. */
    uint32_t grain_ms;
    bool has_region;        /* the recorder fills in `region` for rows from the program */
    bool kept_while_paused; /* also outside --delay and --duration */
    /* Checks what the rules of single fields cannot express. May be NULL. */
    bool (*is_valid)(const void *row);
};

/* By enum hp_collector_table_id; NULL ends it. */
extern const struct hp_collector_table *const hp_collector_tables[];

/* NAME_0 or NAME_1, which holds a snapshot's rows that are still being folded. The result's name
 * lies in `name`. */
struct hp_schema hp_collector_table_recent_schema(const struct hp_collector_table *table,
                                                  size_t copy, char name[HP_DATASET_NAME_BYTES]);

/* Rows being folded. All zeros is empty. */
struct hp_row_accumulator {
    char *rows;
    size_t count, capacity;
    struct hp_map index; /* hash of a key and a bucket to its row + 1 */
};

/* Folds `row` into the one with its key and `bucket`. False if there is none. */
bool hp_row_accumulator_fold(struct hp_row_accumulator *pool,
                             const struct hp_collector_table *table, const void *row,
                             uint64_t bucket);

/* The same, but appends it if there is none. */
void hp_row_accumulator_add(struct hp_row_accumulator *pool, const struct hp_collector_table *table,
                            const void *row, uint64_t bucket);
void hp_row_accumulator_deinit(struct hp_row_accumulator *pool);

static inline struct hp_row_head *hp_collector_table_row(const struct hp_collector_table *table,
                                                         const void *rows, size_t number)
{
    return (struct hp_row_head *)((const char *)rows + number * table->schema.row_size);
}

/* The row's string field `number`, counted from 0, or NULL past the last. */
uint32_t *hp_collector_table_string(const struct hp_collector_table *table,
                                    const struct hp_row_head *row, size_t number);

/* Checks the fields after the head, apart from strings, in a row from a ring or a file. */
bool hp_collector_table_accepts(const struct hp_collector_table *table, const void *row);

#endif
