#include "merge/input/gpu_tables.h"

#include "merge/input/thread_names.h"
#include "merge/run/tables.h"
#include "merge/trace/gpu_cursor.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEVICES = 1024 /* of one rank */
};

struct gpu_import {
    struct hp_rank_file *file;
    struct hp_rank_row *rank;
    struct hp_map devices; /* number to row of the file's devices, plus 1 */
};

static void use_device(struct gpu_import *import, uint32_t number, uint32_t kind)
{
    if (number == HP_NONE || import->devices.count >= MAX_DEVICES ||
        (!hp_gpu_kind_is_busy(kind) && kind != HP_GPU_ALLOCATE))
        return;
    uint64_t *known = hp_map_at(&import->devices, number);
    if (!*known) {
        *HP_PUSH(import->file->devices) = (struct hp_device_row){.number = number};
        *known = import->file->devices.count;
    }
}

static struct hp_gpu_chunk_row describe_chunk(struct gpu_import *import,
                                              const struct hp_gpu_row *rows)
{
    struct hp_gpu_chunk_row chunk = {.rank = import->rank->rank};
    for (const struct hp_gpu_row *row = rows; row < rows + HP_GPU_CHUNK_ROWS; row++) {
        if (row->kind == HP_GPU_PADDING)
            continue;
        if (!hp_gpu_row_is_valid(row, import->rank)) {
            /* Only a file that is still open may be ahead of its state. */
            import->rank->damaged |=
                import->rank->closed || !hp_gpu_row_is_possible(row, import->rank);
            continue;
        }
        chunk.count++;
        if (!(row->flags & HP_GPU_PINNED) || row->kind != HP_GPU_ALLOCATE)
            use_device(import, row->device, row->kind);
        uint64_t time = hp_gpu_row_time(row);
        if (time) {
            chunk.begin = chunk.begin ? HP_MIN(chunk.begin, time) : time;
            chunk.end = HP_MAX(chunk.end, HP_MAX(time, row->end));
        }
    }
    return chunk;
}

static bool decode_chunk(struct hp_codec *codec, const struct hp_packed_block *packed,
                         struct hp_gpu_row *rows)
{
    const uint8_t *bytes = packed->items;
    size_t size = packed->count, chunk_size;
    const void *chunk = hp_block_next_chunk(&bytes, &size, &chunk_size);
    return chunk && hp_chunk_decode(codec, chunk, chunk_size, sizeof *rows, HP_GPU_CHUNK_ROWS, rows,
                                    HP_GPU_CHUNK_ROWS) == 0;
}

static void stage_chunks(struct gpu_import *import, struct hp_staging_file *staging, hid_t table,
                         uint64_t chunks)
{
    struct hp_codec *codec = hp_codec_create();
    struct hp_gpu_row *rows = hp_alloc(HP_GPU_CHUNK_ROWS, sizeof *rows);
    struct hp_packed_block packed = {0};
    for (uint64_t i = 0; i < chunks; i++) {
        if (!hp_h5_fetch_gpu_chunk(table, i, &packed) || !decode_chunk(codec, &packed, rows)) {
            /* The last chunk of an open file may still be incomplete,
             * unless the state counts it. */
            import->rank->damaged |= import->file->gpu_extent.rows != HP_ROWS_UNCOUNTED ||
                                     import->rank->closed || i + 1 < chunks;
            continue;
        }
        struct hp_gpu_chunk_row chunk = describe_chunk(import, rows);
        if (chunk.count) {
            *HP_PUSH(import->file->gpu_chunks) = chunk;
            *HP_PUSH(import->file->staged_gpu_chunks) =
                hp_staging_file_append(staging, packed.items, packed.count);
        }
    }
    free(packed.items);
    free(rows);
    hp_codec_destroy(codec);
}

static void describe_devices(struct gpu_import *import)
{
    uint64_t count = 0;
    hid_t table = hp_h5_open_table(import->file->file, &hp_device_schema, &count);
    if (table < 0)
        return;
    count = HP_MIN(count, import->file->size / sizeof(struct hp_device_row));
    struct hp_device_row row;
    for (uint64_t i = 0; i < count && hp_h5_read_rows(table, &hp_device_schema, i, 1, &row) >= 0;
         i++) {
        const uint64_t *known = hp_map_find(&import->devices, row.number);
        if (!known || !(row.name || row.uuid) ||
            HP_MAX(row.name, row.uuid) >= import->file->state.rows[HP_TABLE_STRINGS])
            continue;
        import->file->devices.items[*known - 1] = row;
    }
    H5Dclose(table);
}

void hp_gpu_read(struct hp_rank_file *file, struct hp_staging_file *staging)
{
    struct hp_rank_row rank = hp_rank_file_limits(file);
    struct gpu_import import = {.file = file, .rank = &rank};
    uint64_t rows = 0;
    hid_t table = hp_h5_open_table(file->file, &hp_gpu_schema, &rows);
    if (table >= 0) {
        uint64_t counted = file->gpu_extent.rows;
        rank.damaged |= counted != HP_ROWS_UNCOUNTED && rows < counted;
        rows = HP_MIN(rows, counted);
        /* Even a chunk of zeros takes more than 64 bytes, which bounds a false extent. */
        uint64_t chunks = rows / HP_GPU_CHUNK_ROWS + (rows % HP_GPU_CHUNK_ROWS > 0);
        stage_chunks(&import, staging, table, HP_MIN(chunks, file->size / 64));
        H5Dclose(table);
    } else if (H5Lexists(file->file, hp_gpu_schema.name, H5P_DEFAULT) > 0) {
        rank.damaged = true;
    }
    for (size_t i = 0; hp_rank_file_is_whole(file) && i < file->state.total_count; i++) {
        const struct hp_signature *total = &file->totals[i].signature;
        if (total->kind == HP_EVENT_GPU && hp_total_row_is_valid(&file->totals[i], &rank))
            use_device(&import, (uint32_t)total->peer, total->op);
    }
    if (import.devices.count)
        describe_devices(&import);
    file->extras_damaged |= rank.damaged != 0;
    hp_map_deinit(&import.devices);
}

void hp_gpu_import(struct hp_run *run, const struct hp_rank_file *file,
                   const struct hp_rank_row *rank)
{
    HP_APPEND(run->activity.gpu_chunks, file->gpu_chunks.items, file->gpu_chunks.count);
    for (size_t i = 0; i < file->devices.count; i++) {
        const struct hp_device_row *row = &file->devices.items[i];
        struct hp_run_device_row *device = HP_PUSH(run->activity.devices);
        device->rank = rank->rank;
        device->number = row->number;
        device->name = hp_run_string(run, hp_rank_file_string(file, row->name));
        device->uuid = hp_run_string(run, hp_rank_file_string(file, row->uuid));
        device->memory_bytes = row->memory_bytes;
        device->multiprocessors = row->multiprocessors;
        device->capability_major = row->capability_major;
        device->capability_minor = row->capability_minor;
    }
    hp_thread_names_import(run, file, rank->rank);
}

static int by_rank_and_number(const void *left, const void *right)
{
    const struct hp_run_device_row *a = left, *b = right;
    return a->rank != b->rank ? HP_COMPARE(a->rank, b->rank) : HP_COMPARE(a->number, b->number);
}

void hp_gpu_identify(struct hp_run *run)
{
    struct hp_activity *all = &run->activity;
    struct hp_map by_uuid = {0};
    hp_sort(all->devices.items, all->devices.count, sizeof *all->devices.items, by_rank_and_number);
    for (uint32_t i = 0; i < all->devices.count; i++) {
        struct hp_run_device_row *device = &all->devices.items[i];
        const char *uuid = hp_run_text(run, device->uuid);
        uint64_t *known = hp_map_at(&by_uuid, device->uuid);
        if (!*known || !uuid[strspn(uuid, "0")]) {
            *HP_PUSH(all->gpus) = (struct hp_gpu_use_row){.device = i};
            *known = all->gpus.count;
        }
        device->gpu = (uint32_t)(*known - 1);
    }
    hp_map_deinit(&by_uuid);
    hp_thread_names_sort(all);
}
