#include "runtime/recorder/regions.h"

/* A program may begin regions and never end them. */
enum {
    MAX_OPEN = 4096, /* beyond this the older half is forgotten */
    MAX_NESTED = 128 /* deeper regions have no parent */
};

static void remove_open(struct hp_open_regions *open, size_t first, size_t count)
{
    struct hp_open_region *items = open->list.items;
    open->list.count -= count;
    memmove(items + first, items + first + count, (open->list.count - first) * sizeof *items);
}

static struct hp_path_row leaf_named(uint32_t string)
{
    return (struct hp_path_row){.address = string, .module = HP_NONE, .kind = HP_FRAME_REGION};
}

static bool descend(const struct hp_open_regions *open, struct hp_paths *paths, uint32_t *path)
{
    size_t count = open->list.count;
    for (size_t i = count - HP_MIN(count, MAX_NESTED); i < count; i++)
        if ((*path = hp_paths_child(paths, *path, leaf_named(open->list.items[i].name))) == HP_NONE)
            return false;
    return true;
}

uint32_t hp_open_regions_path(const struct hp_open_regions *started,
                              const struct hp_open_regions *pushed, struct hp_paths *paths)
{
    uint32_t path = HP_NONE;
    if (!descend(started, paths, &path) || !descend(pushed, paths, &path))
        hp_sink_omit(paths->sink, HP_OMITS_CALLERS);
    return path;
}

static uint32_t parent_in(const struct hp_open_regions *open)
{
    size_t count = open->list.count;
    return count && count < MAX_NESTED ? open->list.items[count - 1].path : HP_NONE;
}

size_t hp_open_regions_find(const struct hp_open_regions *open, uint32_t key)
{
    size_t at = open->list.count;
    while (at && open->list.items[at - 1].key != key)
        at--;
    return at;
}

void hp_open_regions_add(struct hp_open_regions *open, struct hp_paths *paths,
                         struct hp_thread_writer *thread_writer, const struct hp_region_body *body,
                         const char *name)
{
    uint32_t key = body->range ? body->range : body->domain;
    struct hp_event_body event = {
        .begin = body->ticks,
        .signature = {.kind = body->kind,
                      .peer = HP_PEER_NONE,
                      .request = body->range,
                      .flags = body->flags & HP_FLAG_PAUSED},
    };
    uint32_t string = 0;
    if (body->kind == HP_EVENT_REGION_END) {
        bool sums = !hp_sink_is_tracing(thread_writer->sink);
        size_t at = hp_open_regions_find(open, key);
        if (!at)
            return;
        struct hp_open_region region = open->list.items[at - 1];
        remove_open(open, at - 1, 1);
        event.signature.path = region.path;
        event.signature.sent = sums ? region.bytes : 0;
        event.length = sums && body->ticks > region.begin ? body->ticks - region.begin : 0;
    } else {
        struct hp_path_row leaf = hp_paths_name(paths, HP_FRAME_REGION, name);
        string = (uint32_t)leaf.address;
        event.signature.path = hp_paths_leaf(paths, body->range ? HP_NONE : parent_in(open), leaf);
        event.signature.sent = body->bytes;
    }
    if (body->kind == HP_EVENT_REGION_BEGIN) {
        if (open->list.count == MAX_OPEN)
            remove_open(open, 0, MAX_OPEN / 2);
        *HP_PUSH(open->list) =
            (struct hp_open_region){body->ticks, body->bytes, key, event.signature.path, string};
    }
    if (event.signature.path == HP_NONE)
        thread_writer->sink->lost++;
    else
        hp_thread_writer_add(thread_writer, &event);
}
