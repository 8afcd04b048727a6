/* Interned strings: each distinct text is stored once, and known by its offset in one buffer.
 * Running out of memory ends the process, so this is not for use inside the profiled program. */
#ifndef HP_BASE_STRING_TABLE_H
#define HP_BASE_STRING_TABLE_H

#include "runtime/base/map.h"
#include "runtime/base/memory.h"

#include <stdint.h>

/* All zeros is an empty table. Not thread safe. */
struct hp_string_table {
    /* The strings one after another, each with its NUL, beginning with the empty string at offset
     * 0. A file can hold these bytes as they are. */
    HP_ARRAY(char) bytes;
    struct hp_map index; /* hash of a text to its offset */
};

/* Returns the offset of `text`, which is appended if it is new. `text` may point into the table. */
uint32_t hp_string_table_add(struct hp_string_table *table, const char *text);

/* Valid until the next add. An offset outside the table yields the empty string. */
static inline const char *hp_string_table_text(const struct hp_string_table *table, uint32_t offset)
{
    return offset < table->bytes.count ? table->bytes.items + offset : "";
}

void hp_string_table_deinit(struct hp_string_table *table);

#endif
