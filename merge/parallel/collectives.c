/* The calls of merge/parallel/pool.h that move results between processes, outside hp_pool_run(). */
#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "merge/run/tables.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ROOT = 0,
    ITEMS_PER_ROUND = 256 /* of each process, to bound the buffers */
};

bool hp_is_root(void)
{
    return hp_transport()->index == ROOT;
}

bool hp_process_owns(uint32_t item)
{
    return item % hp_transport()->count == hp_transport()->index;
}

static struct hp_rows rows_at(const void *array)
{
    struct hp_rows rows;
    memcpy(&rows, array, sizeof rows);
    return rows;
}

/* Gives the array `count` rows of zeros in place of its own, and returns them. */
static void *renew_rows(void *array, size_t count, size_t row_size)
{
    free(rows_at(array).items);
    struct hp_rows rows = {count ? hp_alloc(count, row_size) : NULL, count, count};
    memcpy(array, &rows, sizeof rows);
    return rows.items;
}

static void pack_item(struct hp_bytes *out, const char *item, const struct hp_part *parts)
{
    for (const struct hp_part *part = parts; part->size; part++) {
        if (part->is_array) {
            struct hp_rows rows = rows_at(item + part->offset);
            hp_bytes_put_sized(out, rows.items, rows.count * part->size);
        } else {
            hp_bytes_put_sized(out, item + part->offset, part->size);
        }
    }
}

static void unpack_item(const struct hp_bytes *in, size_t *at, char *item,
                        const struct hp_part *parts)
{
    for (const struct hp_part *part = parts; part->size; part++) {
        size_t size;
        const void *bytes = hp_bytes_take_sized(in, at, &size);
        void *place = item + part->offset;
        if (part->is_array)
            place = renew_rows(place, size / part->size, part->size);
        if (size)
            memcpy(place, bytes, size);
    }
}

/* Sends each item's parts from its owner to the processes below `receivers`. */
static void send_items(char *items, size_t count, size_t size, const struct hp_part *parts,
                       unsigned receivers)
{
    const struct hp_transport *transport = hp_transport();
    if (transport->count == 1)
        return;
    struct hp_bytes own = {0}, *out = hp_transport_buffers(), *in = hp_transport_buffers();
    size_t step = (size_t)ITEMS_PER_ROUND * transport->count;
    for (size_t first = 0; first < count; first += step) {
        size_t end = HP_MIN(first + step, count);
        own.count = 0;
        for (size_t i = first + transport->index; i < end; i += transport->count)
            pack_item(&own, items + i * size, parts);
        for (unsigned to = 0; to < receivers; to++)
            out[to] = own;
        transport->exchange(out, in);
        for (unsigned from = 0; from < transport->count; from++)
            for (size_t i = first + from, at = 0; at < in[from].count; i += transport->count)
                unpack_item(&in[from], &at, items + i * size, parts);
    }
    free(own.items);
    free(out);
    hp_transport_free_buffers(in);
}

void hp_gather_items(void *items, size_t count, size_t size, const struct hp_part *parts)
{
    send_items(items, count, size, parts, ROOT + 1);
}

void hp_allgather_items(void *items, size_t count, size_t size, const struct hp_part *parts)
{
    send_items(items, count, size, parts, hp_transport()->count);
}

void hp_free_items(void *items, size_t count, size_t size, const struct hp_part *parts)
{
    for (size_t i = 0; i < count; i++)
        for (const struct hp_part *part = parts; part->size; part++)
            if (part->is_array)
                free(rows_at((char *)items + i * size + part->offset).items);
    free(items);
}

void hp_broadcast_items(void *items, size_t count, size_t size, const struct hp_part *parts)
{
    if (hp_transport()->count == 1)
        return;
    struct hp_bytes bytes = {0};
    for (size_t i = 0; hp_is_root() && i < count; i++)
        pack_item(&bytes, (char *)items + i * size, parts);
    hp_broadcast_array(&bytes, 1);
    for (size_t i = 0, at = 0; !hp_is_root() && i < count; i++)
        unpack_item(&bytes, &at, (char *)items + i * size, parts);
    free(bytes.items);
}

void hp_gather_rows(void *array, size_t row_size)
{
    const struct hp_transport *transport = hp_transport();
    if (transport->count == 1)
        return;
    struct hp_rows rows = rows_at(array);
    struct hp_bytes *out = hp_transport_buffers(), *in = hp_transport_buffers();
    out[ROOT] = (struct hp_bytes){.items = rows.items, .count = rows.count * row_size};
    transport->exchange(out, in);
    for (unsigned from = 0; from < transport->count; from++) {
        size_t more = in[from].count / row_size;
        if (!more)
            continue;
        rows.items = hp_grow(rows.items, &rows.capacity, rows.count + more, row_size);
        hp_rows_append(rows.items, &rows.count, in[from].items, more, row_size);
    }
    memcpy(array, &rows, sizeof rows);
    free(out);
    hp_transport_free_buffers(in);
}

void hp_allreduce_min(int64_t *values, size_t count)
{
    if (hp_transport()->count > 1)
        hp_transport()->reduce(values, count, HP_REDUCE_MINIMUM);
}

void hp_allreduce_sum(int64_t *values, size_t count)
{
    if (hp_transport()->count > 1)
        hp_transport()->reduce(values, count, HP_REDUCE_SUM);
}

void hp_broadcast(void *bytes, size_t size)
{
    if (hp_transport()->count > 1)
        hp_transport()->broadcast(bytes, size, ROOT);
}

void hp_broadcast_array(void *array, size_t row_size)
{
    struct hp_rows rows = rows_at(array);
    hp_broadcast(&rows.count, sizeof rows.count);
    if (!hp_is_root())
        rows.items = renew_rows(array, rows.count, row_size);
    hp_broadcast(rows.items, rows.count * row_size);
}

int hp_allreduce_status(int status, struct hp_error *err)
{
    const struct hp_transport *transport = hp_transport();
    int64_t first = status < 0 ? transport->index : transport->count;
    hp_allreduce_min(&first, 1);
    if (first == transport->count)
        return 0;
    if (first != ROOT && first == transport->index) {
        char host[HOST_NAME_MAX + 1] = "";
        gethostname(host, sizeof host - 1);
        hp_wrap(err, "process %u on %s", transport->index, host);
    }
    if (transport->count > 1)
        transport->broadcast(err, sizeof *err, (unsigned)first);
    return -1;
}
