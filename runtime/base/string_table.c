#include "runtime/base/string_table.h"

#include <stdlib.h>
#include <string.h>

/* Returns the offset of the non-empty `text`, or 0 and in `key` the free key where it belongs.
 * Texts with equal hashes take consecutive keys. */
static uint32_t look_up(const struct hp_string_table *table, const char *text, uint64_t *key)
{
    for (*key = hp_hash_bytes(text, strlen(text));; ++*key) {
        const uint64_t *offset = hp_map_find(&table->index, *key);
        if (!offset)
            return 0;
        if (strcmp(table->bytes.items + *offset, text) == 0)
            return (uint32_t)*offset;
    }
}

uint32_t hp_string_table_add(struct hp_string_table *table, const char *text)
{
    if (!table->bytes.count)
        *HP_PUSH(table->bytes) = '\0';
    if (!*text)
        return 0;
    uint64_t key;
    uint32_t known = look_up(table, text, &key);
    if (known)
        return known;

    size_t offset = table->bytes.count, size = strlen(text) + 1;
    if (offset + size > UINT32_MAX)
        hp_out_of_memory();
    /* The tail of a stored string moves when the buffer grows. */
    size_t source = (uintptr_t)text - (uintptr_t)table->bytes.items;
    table->bytes.items = hp_grow(table->bytes.items, &table->bytes.capacity, offset + size, 1);
    if (source < offset)
        text = table->bytes.items + source;
    memcpy(table->bytes.items + offset, text, size);
    table->bytes.count += size;
    *hp_map_at(&table->index, key) = offset;
    return (uint32_t)offset;
}

void hp_string_table_deinit(struct hp_string_table *table)
{
    free(table->bytes.items);
    hp_map_deinit(&table->index);
    *table = (struct hp_string_table){0};
}
