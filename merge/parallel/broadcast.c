#include "merge/parallel/broadcast.h"

#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "merge/run/tables.h"

#include <libdeflate.h>
#include <string.h>

/* Large tables that only the root reads; and the time indexes, which in each process describe the
 * chunks that it holds. */
static bool stays_on_root(const struct hp_run_table *table)
{
    static const size_t results[] = {offsetof(struct hp_run, profile),
                                     offsetof(struct hp_run, object_profile),
                                     offsetof(struct hp_run, sizes),
                                     offsetof(struct hp_run, accesses),
                                     offsetof(struct hp_run, block_summary_bins),
                                     offsetof(struct hp_run, chunks[HP_MESSAGES]),
                                     offsetof(struct hp_run, chunks[HP_DEPENDENCIES]),
                                     offsetof(struct hp_run, chunks[HP_WAIT_STATES]),
                                     offsetof(struct hp_run, chunks[HP_CRITICAL_PATH])};
    for (size_t i = 0; i < HP_COUNT_OF(results); i++)
        if (table->offset == results[i])
            return true;
    return false;
}

static bool is_same_everywhere(const void *bytes, size_t size)
{
    int64_t sums = 0;
    if (size)
        sums = (int64_t)hp_key_of(libdeflate_crc32(0, bytes, size),
                                  libdeflate_adler32(1, bytes, size));
    int64_t bounds[] = {sums, ~sums, (int64_t)size, ~(int64_t)size};
    hp_allreduce_min(bounds, HP_COUNT_OF(bounds));
    return bounds[0] == ~bounds[1] && bounds[2] == ~bounds[3];
}

void hp_broadcast_run(struct hp_run *run)
{
    if (hp_transport()->count == 1)
        return;
    if (!hp_is_root())
        hp_map_deinit(&run->strings.index);
    for (size_t i = 0; i < hp_run_table_count; i++) {
        struct hp_run_table table = hp_run_table_at(i);
        struct hp_rows rows = hp_run_get_rows(run, &table);
        if (!stays_on_root(&table) &&
            !is_same_everywhere(rows.items, rows.count * table.schema.row_size))
            hp_broadcast_array((char *)run + table.offset, table.schema.row_size);
    }
}

void hp_broadcast_text(char **text)
{
    size_t size = hp_is_root() && *text ? strlen(*text) + 1 : 0;
    hp_broadcast(&size, sizeof size);
    if (!hp_is_root())
        *text = size ? hp_alloc(size, 1) : NULL;
    hp_broadcast(*text, size);
}
