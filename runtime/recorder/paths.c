#include "runtime/recorder/paths.h"

#include "runtime/base/clock.h"
#include "runtime/base/memory.h"
#include "runtime/recorder/images.h"

#include <string.h>
#include <sys/stat.h>

enum {
    /* Together they keep the map at 3 MiB, and in profile mode the totals at 7. */
    MOST_NODES = 56000,
    SPARE_NODES = 9000, /* for leaves without their callers */
};

bool hp_paths_exhausted(struct hp_paths *paths)
{
    if (paths->nodes.count >= MOST_NODES && paths->may_forget)
        hp_map_deinit(&paths->nodes);
    return paths->nodes.count >= MOST_NODES;
}

static uint32_t intern(struct hp_paths *paths, struct hp_path_row row)
{
    uint64_t key =
        hp_hash_mix(hp_hash_mix(row.kind, row.address), (uint64_t)row.parent << 32 | row.module);
    const uint64_t *known = hp_map_find(&paths->nodes, key);
    if (known)
        return (uint32_t)*known;
    if (row.kind == HP_FRAME_CODE && row.parent != HP_NONE &&
        paths->nodes.count >= MOST_NODES + SPARE_NODES)
        return row.parent;
    uint64_t *slot = hp_map_insert(&paths->nodes, key);
    if (!slot)
        hp_out_of_memory();
    *slot = hp_writer_append(paths->writer, HP_TABLE_PATHS, &row, 1);
    return (uint32_t)*slot;
}

uint32_t hp_paths_code(struct hp_paths *paths, uint32_t parent, uint32_t module, uint64_t address)
{
    return intern(paths, (struct hp_path_row){address, parent, module, HP_FRAME_CODE});
}

uint32_t hp_paths_string(struct hp_paths *paths, uint32_t parent, enum hp_frame_kind kind,
                         uint32_t name)
{
    return intern(paths, (struct hp_path_row){name, parent, HP_NONE, kind});
}

uint32_t hp_paths_named(struct hp_paths *paths, uint32_t parent, enum hp_frame_kind kind,
                        const char *name)
{
    return hp_paths_string(paths, parent, kind, hp_writer_string(paths->writer, name));
}

uint32_t hp_paths_module(struct hp_paths *paths, const char *path,
                         const struct hp_module_body *body, const char *folder, int pid)
{
    struct hp_module_row row = {.path = hp_writer_string(paths->writer, path)};
    row.build_id = hp_writer_string(paths->writer, body->build_id);
    struct stat file;
    if (path[0] == '/' && !body->deleted && stat(path, &file) == 0) {
        row.size = (uint64_t)file.st_size;
        row.modified_ns = file.st_mtim.tv_sec * HP_SECOND + file.st_mtim.tv_nsec;
    }
    uint64_t *slot = hp_map_insert(&paths->modules, hp_hash_bytes(&row, sizeof row));
    if (!slot)
        hp_out_of_memory();
    if (!*slot) {
        *slot = hp_writer_append(paths->writer, HP_TABLE_MODULES, &row, 1) + 1;
        if (*body->build_id || !body->deleted)
            hp_images_save(folder, path, body->build_id, &row, pid);
    }
    return (uint32_t)*slot - 1;
}
