#include "runtime/recorder/totals.h"

static uint64_t key_of(const struct hp_total_row *row)
{
    const struct hp_signature *what = &row->signature;
    uint64_t key =
        hp_hash_mix(what->kind << 8 | what->op, (uint64_t)row->thread << 32 | what->path);
    key = hp_hash_mix(key, (uint64_t)what->object << 32 | (uint32_t)what->peer);
    return hp_hash_mix(key, row->process);
}

void hp_totals_add(struct hp_totals *totals, const struct hp_total_row *row)
{
    struct hp_total_row added = *row;
    added.signature.tag = 0;
    added.signature.request = 0;
    uint64_t *number = hp_map_insert(&totals->index, key_of(&added));
    if (!number)
        hp_out_of_memory();
    if (!*number) {
        *HP_PUSH(totals->rows) = added;
        *number = totals->rows.count;
        return;
    }
    struct hp_total_row *sum = &totals->rows.items[*number - 1];
    sum->count += added.count;
    sum->length += added.length;
    sum->signature.sent += added.signature.sent;
    sum->signature.received += added.signature.received;
}

void hp_totals_pool(struct hp_totals *totals, uint32_t thread, uint32_t pool)
{
    for (size_t i = totals->rows.count; i-- > 0;) {
        struct hp_total_row row = totals->rows.items[i];
        if (row.thread != thread)
            continue;
        hp_map_remove(&totals->index, key_of(&row));
        if (i < --totals->rows.count) {
            totals->rows.items[i] = totals->rows.items[totals->rows.count];
            uint64_t *moved = hp_map_find(&totals->index, key_of(&totals->rows.items[i]));
            *moved = i + 1;
        }
        row.thread = pool;
        hp_totals_add(totals, &row);
    }
}
