/* Kernels and copies by stream, and the memory that each rank holds on each GPU. */
#include "analysis/gpu/work.h"
#include "analysis/table/json_emitter.h"
#include "analysis/text/format.h"
#include "analysis/viewer/timeline/gather.h"
#include "merge/trace/gpu_cursor.h"

#include <stdlib.h>

struct level {
    uint32_t track;
    int64_t since;
    uint64_t bytes;
};

struct walk {
    struct hp_scene *scene;
    uint32_t rank;
    struct hp_map facts;           /* from a hash of a row's lasting fields to 1 + their text */
    HP_ARRAY(struct level) levels; /* of memory */
    struct hp_map live;            /* from an allocation's address to its bytes */
};

static void write_shape(struct hp_json *json, const char *key, const uint32_t *sizes)
{
    hp_json_text(json, key, hp_phrase_format("%u x %u x %u", sizes[0], sizes[1], sizes[2]).text);
}

static void write_facts(const struct hp_run *run, const struct hp_gpu_event *item,
                        struct hp_json *json)
{
    const struct hp_gpu_row *row = &item->row;
    hp_json_object(json, NULL);
    hp_json_integer(json, "stream", row->stream);
    if (row->kind == HP_GPU_KERNEL) {
        write_shape(json, "grid", row->grid);
        write_shape(json, "block", row->block);
        hp_json_integer(json, "registers", row->registers);
        hp_json_integer(json, "shared_bytes",
                        (int64_t)row->static_shared_bytes + row->dynamic_shared_bytes);
        hp_json_integer(json, "local_bytes", row->local_bytes_per_thread);
    } else {
        hp_json_text(json, "memory", hp_gpu_memory_name(row->flags));
    }
    if (row->graph)
        hp_json_integer(json, "graph", row->graph);
    if (row->flags & HP_GPU_SHIFTED)
        hp_json_boolean(json, "shifted", true);
    if (item->region != HP_NONE) {
        uint32_t function = run->nodes.items[item->region].function;
        hp_json_text(json, "region", hp_run_text(run, run->functions.items[function].name));
    }
    hp_json_end_object(json);
}

static uint32_t facts_of(struct walk *walk, const struct hp_gpu_event *item)
{
    struct hp_gpu_row lasting = item->row;
    lasting.begin = lasting.end = lasting.launched = lasting.bytes = lasting.address = 0;
    uint64_t *known = hp_map_at(&walk->facts, hp_hash_bytes(&lasting, sizeof lasting));
    if (!*known) {
        struct hp_json json;
        hp_json_init(&json);
        write_facts(walk->scene->run, item, &json);
        hp_json_finish(&json);
        *known = 1 + (uint64_t)hp_shelf_text(&walk->scene->shelf, json.text);
        free(json.text);
    }
    return (uint32_t)(*known - 1);
}

static struct hp_track_key key_of(const struct walk *walk, enum hp_track_kind kind,
                                  const struct hp_gpu_event *item)
{
    struct hp_track_key key = hp_track_key_of(kind, walk->rank, HP_NONE);
    if (item->device != HP_NONE)
        key.gpu = walk->scene->run->activity.devices.items[item->device].gpu;
    return key;
}

static void take_work(struct walk *walk, const struct hp_gpu_event *item)
{
    struct hp_track_key key = key_of(walk, HP_TRACK_STREAM, item);
    key.number = item->row.stream;
    struct hp_piece piece = hp_piece_of(item->begin_ns, item->end_ns, item->node);
    piece.launched = item->launched_ns;
    piece.facts = facts_of(walk, item);
    if (item->row.kind != HP_GPU_KERNEL)
        piece.value = (double)item->row.bytes;
    hp_shelf_stack(&walk->scene->shelf, key, piece);
}

static void end_level(struct walk *walk, struct level *level, int64_t until)
{
    struct hp_piece piece = hp_piece_of(level->since, until, HP_NONE);
    piece.value = (double)level->bytes;
    hp_shelf_add(&walk->scene->shelf, level->track, piece);
    level->since = piece.end;
}

static struct level *level_of(struct walk *walk, const struct hp_gpu_event *item)
{
    struct hp_shelf *shelf = &walk->scene->shelf;
    struct hp_track_key key = key_of(walk, HP_TRACK_LEVEL, item);
    key.name = hp_shelf_text(
        shelf, hp_phrase_format("%s memory", hp_gpu_memory_name(item->row.flags)).text);
    key.unit = hp_shelf_text(shelf, "bytes");
    uint32_t track = hp_shelf_track(shelf, key);
    for (size_t i = 0; i < walk->levels.count; i++)
        if (walk->levels.items[i].track == track)
            return &walk->levels.items[i];
    struct level *level = HP_PUSH(walk->levels);
    *level = (struct level){.track = track, .since = item->begin_ns};
    return level;
}

/* A free counts only if its allocation was recorded. */
static void take_memory(struct walk *walk, const struct hp_gpu_event *item)
{
    uint64_t address = hp_hash_mix(item->row.address, item->row.device);
    const uint64_t *held = hp_map_find(&walk->live, address);
    if (item->row.kind == HP_GPU_FREE && !held)
        return;
    struct level *level = level_of(walk, item);
    end_level(walk, level, item->begin_ns);
    level->bytes -= held ? HP_MIN(*held, level->bytes) : 0;
    hp_map_remove(&walk->live, address);
    if (item->row.kind == HP_GPU_ALLOCATE) {
        level->bytes += item->row.bytes;
        *hp_map_at(&walk->live, address) = item->row.bytes;
    }
}

/* Returns how many events cannot be placed in time. */
static uint64_t gather_rank(struct hp_scene *scene, uint32_t index)
{
    const struct hp_rank_row *rank = &scene->run->ranks.items[index];
    struct walk walk = {.scene = scene, .rank = index};
    struct hp_gpu_cursor cursor;
    hp_gpu_cursor_init(&cursor, &scene->trace_reader, HP_WHOLE_RUN);
    hp_gpu_cursor_add_rank(&cursor, rank);
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));) {
        if (!event->is_timed)
            continue;
        if (hp_gpu_kind_is_busy(event->row.kind))
            take_work(&walk, event);
        else if (event->row.kind == HP_GPU_ALLOCATE || event->row.kind == HP_GPU_FREE)
            take_memory(&walk, event);
    }
    for (size_t i = 0; i < walk.levels.count; i++)
        end_level(&walk, &walk.levels.items[i], rank->end_ns);
    uint64_t untimed = cursor.untimed;
    hp_gpu_cursor_deinit(&cursor);
    hp_map_deinit(&walk.facts);
    hp_map_deinit(&walk.live);
    free(walk.levels.items);
    hp_shelf_flush(&scene->shelf);
    return untimed;
}

void hp_gather_gpu_work(struct hp_scene *scene, enum hp_gathering how)
{
    (void)how;
    uint64_t untimed = 0;
    for (uint32_t i = 0; i < scene->run->ranks.count; i++)
        if (hp_gpu_chunks_of(scene->run, &scene->run->ranks.items[i]).count)
            untimed += gather_rank(scene, i);
    if (untimed)
        hp_shelf_note(&scene->shelf, hp_phrase_format("Not drawn, being lost or without times: %s.",
                                                      hp_phrase_count(untimed, "GPU event").text)
                                         .text);
}
