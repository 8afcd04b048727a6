#include "runtime/format/collector_table.h"

#include "runtime/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(id, table) extern const struct hp_side_table table;
HP_SIDE_TABLES(DECLARE)

#define ADDRESS(id, table) &(table),
const struct hp_side_table *const hp_side_tables[] = {HP_SIDE_TABLES(ADDRESS) NULL};

_Static_assert((int)HP_SIDE_COUNT <= (int)HP_SIDE_MAX_TABLES, "too many side tables");

static uint64_t key_of(const struct hp_side_table *table, const struct hp_side_head *row)
{
    size_t first = offsetof(struct hp_side_head, thread);
    return hp_hash_bytes((const char *)row + first, sizeof *row - first + table->key_size);
}

struct hp_schema hp_side_recent_schema(const struct hp_side_table *table, size_t slot,
                                       char name[HP_SIDE_NAME_BYTES])
{
    struct hp_schema schema = table->schema;
    snprintf(name, HP_SIDE_NAME_BYTES, "%s_%zu", schema.name, slot);
    schema.name = name;
    return schema;
}

bool hp_side_pool_fold(struct hp_side_pool *pool, const struct hp_side_table *table,
                       const void *row, uint64_t bucket)
{
    const struct hp_side_head *head = row;
    const uint64_t *known = hp_map_find(&pool->index, hp_hash_mix(key_of(table, head), bucket));
    if (!known)
        return false;
    struct hp_side_head *into = hp_side_row(table, pool->rows, *known - 1);
    table->fold(into, row);
    into->begin = HP_MIN(into->begin, head->begin);
    into->end = HP_MAX(into->end, head->end);
    return true;
}

void hp_side_pool_add(struct hp_side_pool *pool, const struct hp_side_table *table, const void *row,
                      uint64_t bucket)
{
    if (hp_side_pool_fold(pool, table, row, bucket))
        return;
    /* Without memory for the index, a row merely stays apart from its like. */
    uint64_t *known =
        table->fold ? hp_map_insert(&pool->index, hp_hash_mix(key_of(table, row), bucket)) : NULL;
    if (known)
        *known = pool->count + 1;
    pool->rows = hp_grow(pool->rows, &pool->capacity, pool->count + 1, table->schema.row_size);
    memcpy(hp_side_row(table, pool->rows, pool->count++), row, table->schema.row_size);
}

void hp_side_pool_deinit(struct hp_side_pool *pool)
{
    free(pool->rows);
    hp_map_deinit(&pool->index);
    *pool = (struct hp_side_pool){0};
}
