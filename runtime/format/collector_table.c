#include "runtime/format/collector_table.h"

#include "runtime/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(id, table) extern const struct hp_collector_table table;
HP_COLLECTOR_TABLES(DECLARE)

#define ADDRESS(id, table) &(table),
const struct hp_collector_table *const hp_collector_tables[] = {HP_COLLECTOR_TABLES(ADDRESS) NULL};

_Static_assert((int)HP_COLLECTOR_TABLE_COUNT <= (int)HP_MAX_COLLECTOR_TABLES,
               "too many collector tables");

static uint64_t key_of(const struct hp_collector_table *table, const struct hp_row_head *row)
{
    size_t first = offsetof(struct hp_row_head, thread);
    return hp_hash_bytes((const char *)row + first, sizeof *row - first + table->key_size);
}

struct hp_schema hp_collector_table_recent_schema(const struct hp_collector_table *table,
                                                  size_t copy, char name[HP_DATASET_NAME_BYTES])
{
    struct hp_schema schema = table->schema;
    snprintf(name, HP_DATASET_NAME_BYTES, "%s_%zu", schema.name, copy);
    schema.name = name;
    return schema;
}

uint32_t *hp_collector_table_string(const struct hp_collector_table *table,
                                    const struct hp_row_head *row, size_t number)
{
    for (const struct hp_field *field = table->schema.fields; field->name; field++)
        if (field->rule == HP_RULE_STRING && number-- == 0)
            return (uint32_t *)((const char *)row + field->offset);
    return NULL;
}

static bool is_in_bounds(const struct hp_field *field, const void *row)
{
    union {
        uint64_t unsigned_64;
        int64_t signed_64;
        int32_t signed_32;
    } value = {0};
    memcpy(&value, (const char *)row + field->offset, HP_MIN(field->size, sizeof value));
    if (field->type == HP_U64 && value.unsigned_64 > INT64_MAX)
        return false;
    int64_t number = field->type == HP_I32 ? value.signed_32 : value.signed_64;
    return number >= field->min && number <= field->max;
}

bool hp_collector_table_accepts(const struct hp_collector_table *table, const void *row)
{
    for (const struct hp_field *field = table->schema.fields; field->name; field++)
        if (field->rule == HP_RULE_BETWEEN && !is_in_bounds(field, row))
            return false;
    return !table->is_valid || table->is_valid(row);
}

bool hp_row_accumulator_fold(struct hp_row_accumulator *pool,
                             const struct hp_collector_table *table, const void *row,
                             uint64_t bucket)
{
    const struct hp_row_head *head = row;
    const uint64_t *known = hp_map_find(&pool->index, hp_hash_mix(key_of(table, head), bucket));
    if (!known)
        return false;
    struct hp_row_head *into = hp_collector_table_row(table, pool->rows, *known - 1);
    table->fold(into, row);
    into->begin = HP_MIN(into->begin, head->begin);
    into->end = HP_MAX(into->end, head->end);
    return true;
}

void hp_row_accumulator_add(struct hp_row_accumulator *pool, const struct hp_collector_table *table,
                            const void *row, uint64_t bucket)
{
    if (hp_row_accumulator_fold(pool, table, row, bucket))
        return;
    /* Without memory for the index, a row merely stays unfolded. */
    uint64_t *known =
        table->fold ? hp_map_insert(&pool->index, hp_hash_mix(key_of(table, row), bucket)) : NULL;
    if (known)
        *known = pool->count + 1;
    pool->rows = hp_grow(pool->rows, &pool->capacity, pool->count + 1, table->schema.row_size);
    memcpy(hp_collector_table_row(table, pool->rows, pool->count++), row, table->schema.row_size);
}

void hp_row_accumulator_deinit(struct hp_row_accumulator *pool)
{
    free(pool->rows);
    hp_map_deinit(&pool->index);
    *pool = (struct hp_row_accumulator){0};
}
