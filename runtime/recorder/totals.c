#include "runtime/recorder/totals.h"

#include "runtime/recorder/paths.h"

#include <stdlib.h>

enum {
    FIRST_OBJECTS = 16 /* are kept apart for as long as peers are */
};

/* By level of detail. They keep the rows at 4 MiB, and the index at 3. */
static const size_t max_rows[] = {
    [HP_DETAIL_ESSENTIAL] = 65500, [HP_DETAIL_COARSE] = 61000, [HP_DETAIL_FULL] = 45000};

static uint64_t key_of(const struct hp_total_row *row)
{
    const struct hp_signature *what = &row->signature;
    uint64_t key =
        hp_hash_mix(what->kind << 8 | what->op, (uint64_t)row->thread << 32 | what->path);
    key = hp_hash_mix(key, (uint64_t)what->object << 32 | (uint32_t)what->peer);
    return hp_hash_mix(key, row->process);
}

static bool add_to_like(struct hp_totals *totals, const struct hp_total_row *row)
{
    const uint64_t *number = hp_map_find(&totals->index, key_of(row));
    if (!number)
        return false;
    struct hp_total_row *sum = &totals->rows.items[*number];
    sum->count += row->count;
    sum->length += row->length;
    sum->signature.sent += row->signature.sent;
    sum->signature.received += row->signature.received;
    return true;
}

static bool append(struct hp_sink *sink, const struct hp_total_row *row)
{
    struct hp_totals *totals = &sink->totals;
    uint64_t *number = hp_map_insert(&totals->index, key_of(row));
    if (!number)
        return false;
    *number = totals->rows.count;
    *HP_PUSH(totals->rows) = *row;
    hp_writer_reserve_snapshot(sink->writer, HP_SNAPSHOT_TOTALS, totals->rows.count);
    return true;
}

static bool add_at(struct hp_sink *sink, enum hp_detail detail, const struct hp_total_row *row,
                   struct hp_total_keys *keys)
{
    if (add_to_like(&sink->totals, row))
        return true;
    size_t count = sink->totals.rows.count;
    uint64_t growth = hp_writer_snapshot_growth(sink->writer, HP_SNAPSHOT_TOTALS, count + 1);
    /* What is left of a chunk is for whichever level the file has come to. */
    bool fits =
        (detail == HP_DETAIL_ESSENTIAL && !growth) || hp_sink_has_room(sink, detail, growth);
    if (count >= max_rows[detail] || !fits || !append(sink, row))
        return false;
    if (keys)
        *HP_PUSH(*keys) = key_of(row);
    return true;
}

bool hp_totals_try(struct hp_sink *sink, struct hp_total_row *row, struct hp_total_keys *keys)
{
    row->signature.tag = 0;
    row->signature.request = 0;
    return add_at(sink, HP_DETAIL_FULL, row, keys);
}

/* Peers may use half of the essential room, so that a flood of names does not
 * cost the neighbours. */
static bool may_keep_peer(const struct hp_sink *sink)
{
    uint64_t all = sink->ceilings[HP_DETAIL_ESSENTIAL] - sink->ceilings[HP_DETAIL_COARSE];
    return hp_sink_room(sink, HP_DETAIL_ESSENTIAL) > all / 2 &&
           sink->totals.rows.count < max_rows[HP_DETAIL_COARSE];
}

bool hp_totals_add(struct hp_sink *sink, struct hp_total_row *row, struct hp_total_keys *keys)
{
    struct hp_signature *what = &row->signature;
    if (hp_totals_try(sink, row, keys))
        return true;
    if (what->kind != HP_EVENT_BLOCKED) /* which must stay with its call */
        what->path = hp_paths_without_callers(sink->paths, what->path);
    if (what->object <= FIRST_OBJECTS ? add_at(sink, HP_DETAIL_COARSE, row, keys)
                                      : add_to_like(&sink->totals, row))
        return true;
    if (what->object)
        hp_sink_omit(sink, HP_OMITS_OBJECTS);
    what->object = 0;
    if (add_at(sink, HP_DETAIL_COARSE, row, keys))
        return true;
    if (what->kind == HP_EVENT_CALL || what->kind == HP_EVENT_MORE) {
        if (may_keep_peer(sink) && add_at(sink, HP_DETAIL_ESSENTIAL, row, keys))
            return true;
        if (what->peer >= 0 &&
            (what->op == HP_OP_SEND || what->op == HP_OP_RECV || what->op == HP_OP_ONE_SIDED))
            hp_sink_omit(sink, HP_OMITS_PEERS);
        what->peer = HP_PEER_NONE;
    }
    what->path = hp_paths_without_name(sink->paths, what->path);
    if (add_at(sink, HP_DETAIL_ESSENTIAL, row, keys))
        return true;
    sink->lost += HP_MAX(row->count, 1);
    return false;
}

/* Each row needs at most the room that it has just left. */
void hp_totals_pool(struct hp_sink *sink, struct hp_total_keys *keys, uint32_t pool)
{
    struct hp_totals *totals = &sink->totals;
    for (size_t i = 0; i < keys->count; i++) {
        size_t number = *hp_map_find(&totals->index, keys->items[i]);
        struct hp_total_row row = totals->rows.items[number];
        hp_map_remove(&totals->index, keys->items[i]);
        if (number < --totals->rows.count) {
            totals->rows.items[number] = totals->rows.items[totals->rows.count];
            *hp_map_find(&totals->index, key_of(&totals->rows.items[number])) = number;
        }
        row.thread = pool;
        if (!add_to_like(totals, &row) && !append(sink, &row))
            sink->lost += row.count;
    }
    free(keys->items);
    *keys = (struct hp_total_keys){0};
}
