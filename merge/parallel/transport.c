#include "merge/parallel/transport.h"

#include "runtime/base/memory.h"

#include <stdlib.h>
#include <string.h>

static const struct hp_transport alone = {.count = 1};
static const struct hp_transport *joined = &alone;

void hp_transport_join(const struct hp_transport *transport)
{
    joined = transport;
}

void hp_transport_leave(void)
{
    const struct hp_transport *transport = joined;
    joined = &alone;
    if (transport->leave)
        transport->leave();
}

const struct hp_transport *hp_transport(void)
{
    return joined;
}

static size_t padded(size_t size)
{
    return (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

void hp_bytes_put(struct hp_bytes *bytes, const void *record, size_t size)
{
    if (!size)
        return;
    bytes->items = hp_grow(bytes->items, &bytes->capacity, bytes->count + padded(size), 1);
    memcpy(bytes->items + bytes->count, record, size);
    bytes->count += padded(size);
}

const void *hp_bytes_take(const struct hp_bytes *bytes, size_t *at, size_t size)
{
    const char *record = bytes->items + *at;
    *at += padded(size);
    return record;
}

void hp_bytes_put_number(struct hp_bytes *bytes, uint64_t number)
{
    hp_bytes_put(bytes, &number, sizeof number);
}

uint64_t hp_bytes_take_number(const struct hp_bytes *bytes, size_t *at)
{
    return *(const uint64_t *)hp_bytes_take(bytes, at, sizeof(uint64_t));
}

void hp_bytes_put_sized(struct hp_bytes *bytes, const void *record, size_t size)
{
    hp_bytes_put_number(bytes, size);
    hp_bytes_put(bytes, record, size);
}

const void *hp_bytes_take_sized(const struct hp_bytes *bytes, size_t *at, size_t *size)
{
    *size = hp_bytes_take_number(bytes, at);
    return hp_bytes_take(bytes, at, *size);
}

struct hp_bytes *hp_transport_buffers(void)
{
    return hp_alloc(joined->count, sizeof(struct hp_bytes));
}

void hp_transport_free_buffers(struct hp_bytes *buffers)
{
    for (unsigned i = 0; buffers && i < joined->count; i++)
        free(buffers[i].items);
    free(buffers);
}
