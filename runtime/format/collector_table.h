/* What the recorder and the merge know of a side table; see side_rows.h. */
#ifndef HP_FORMAT_COLLECTOR_TABLE_H
#define HP_FORMAT_COLLECTOR_TABLE_H

#include "runtime/base/map.h"
#include "runtime/format/schema.h"
#include "runtime/format/tables/list.h"

#include <stdbool.h>

/* The first entries of every side table's list of fields. */
#define HP_SIDE_HEAD_FIELDS                                                                        \
    HP_FIELD(hp_side_head, begin, HP_I64), HP_FIELD(hp_side_head, end, HP_I64),                    \
        HP_FIELD(hp_side_head, thread, HP_U32), HP_FIELD(hp_side_head, path, HP_U32),              \
        HP_FIELD(hp_side_head, region, HP_U32), HP_FIELD(hp_side_head, rank, HP_I32)

/* As a grain: the merge keeps one row a key for the whole run. */
#define HP_SIDE_TIMELESS UINT32_MAX

enum {
    HP_SIDE_NAME_BYTES = 32
};

struct hp_side_table {
    struct hp_schema schema;
    size_t strings[HP_SIDE_MAX_STRINGS]; /* offsets of uint32_t columns that are strings */
    /* Joins the later `row` to one with the same key, as by adding; the head is done for it. The
     * key is the thread, path and region, and the `key_size` bytes after the head. Folding keeps
     * files and the merge's memory bounded, so without it the source must bound its rows. */
    void (*fold)(void *into, const void *row);
    size_t key_size;
    /* The recorder folds rows that end within the same span of this length, or with 0 the same
     * flush or reading. Profile mode, and the merge of a long run, fold further. */
    uint32_t grain_ms;
    bool has_region; /* fill in `region` for rows from the program */
    bool unmuted;    /* keep rows while recording is off */
    /* Checks the table's own columns, in a row from a ring or a file. May be NULL. */
    bool (*is_valid)(const void *row);
};

/* By enum hp_side_id; NULL ends it. */
extern const struct hp_side_table *const hp_side_tables[];

/* NAME_0 or NAME_1, which holds a snapshot's rows that are still being folded. The result's name
 * lies in `name`. */
struct hp_schema hp_side_recent_schema(const struct hp_side_table *table, size_t slot,
                                       char name[HP_SIDE_NAME_BYTES]);

/* Rows being folded. All zeros is empty. */
struct hp_side_pool {
    char *rows;
    size_t count, capacity;
    struct hp_map index; /* hash of a key and a bucket to its row + 1 */
};

/* Folds `row` into the one with its key and `bucket`. False if there is none. */
bool hp_side_pool_fold(struct hp_side_pool *pool, const struct hp_side_table *table,
                       const void *row, uint64_t bucket);

/* The same, but appends it if there is none. */
void hp_side_pool_add(struct hp_side_pool *pool, const struct hp_side_table *table, const void *row,
                      uint64_t bucket);
void hp_side_pool_deinit(struct hp_side_pool *pool);

static inline struct hp_side_head *hp_side_row(const struct hp_side_table *table, const void *rows,
                                               size_t number)
{
    return (struct hp_side_head *)((const char *)rows + number * table->schema.row_size);
}

/* The row's string column `number`, or NULL past the last. */
static inline uint32_t *hp_side_string(const struct hp_side_table *table,
                                       const struct hp_side_head *row, size_t number)
{
    bool exists = number < HP_SIDE_MAX_STRINGS && table->strings[number];
    return exists ? (uint32_t *)((const char *)row + table->strings[number]) : NULL;
}

#endif
