#include "runtime/recorder/paths.h"

#include "runtime/format/mpi_library.h"
#include "runtime/protocol/ring.h"

#include <string.h>
#include <sys/stat.h>

enum {
    RECENT_ROWS = 65536,
    MAX_MODULES = 16384, /* that are remembered */
    MAX_MPI_ENTRIES = 2, /* a Fortran binding, and the C function that it calls */
};

/* By level of detail. They keep the map at 3 MiB. */
static const size_t max_nodes[] = {
    [HP_DETAIL_ESSENTIAL] = 65500, [HP_DETAIL_COARSE] = 63500, [HP_DETAIL_FULL] = 56000};

void hp_paths_make_room(struct hp_paths *paths)
{
    if (paths->nodes.count > max_nodes[HP_DETAIL_FULL] / 2)
        hp_map_deinit(&paths->nodes);
}

static uint32_t intern(struct hp_paths *paths, enum hp_detail detail, uint32_t parent,
                       struct hp_path_row row)
{
    row.parent = parent;
    uint64_t key =
        hp_hash_mix(hp_hash_mix(row.kind, row.address), (uint64_t)row.parent << 32 | row.module);
    uint64_t *known = hp_map_find(&paths->nodes, key);
    if (known)
        return (uint32_t)*known;
    if (paths->nodes.count >= max_nodes[detail] && !paths->sink->profile_since)
        hp_paths_make_room(paths);
    if (paths->nodes.count >= max_nodes[detail] ||
        !hp_sink_has_room(paths->sink, detail, sizeof row) ||
        !(known = hp_map_insert(&paths->nodes, key)))
        return HP_NONE;
    *known = hp_writer_append(paths->sink->writer, HP_TABLE_PATHS, &row, 1);
    if (paths->recent.count < RECENT_ROWS)
        *HP_PUSH(paths->recent) = row;
    paths->recent.items[paths->count++ % RECENT_ROWS] = row;
    return (uint32_t)*known;
}

uint32_t hp_paths_child(struct hp_paths *paths, uint32_t parent, struct hp_path_row leaf)
{
    return intern(paths, HP_DETAIL_FULL, parent, leaf);
}

/* These have a name from a fixed list, and counts that must stay exact. */
static bool is_function(enum hp_frame_kind kind)
{
    return kind != HP_FRAME_CODE && kind != HP_FRAME_GPU && kind != HP_FRAME_REGION;
}

static const char *other_name(enum hp_frame_kind kind)
{
    return kind == HP_FRAME_GPU ? HP_OTHER_KERNELS : HP_LABEL_TRUNCATED;
}

/* The root that stands for all leaves of that kind. */
static uint32_t nameless(struct hp_paths *paths, enum hp_frame_kind kind)
{
    struct hp_path_row row = {.address = hp_writer_string(paths->sink->writer, other_name(kind)),
                              .module = HP_NONE,
                              .kind = kind == HP_FRAME_CODE ? HP_FRAME_LABEL : kind};
    return intern(paths, HP_DETAIL_ESSENTIAL, HP_NONE, row);
}

uint32_t hp_paths_truncated(struct hp_paths *paths)
{
    return nameless(paths, HP_FRAME_CODE);
}

struct hp_path_row hp_paths_name(struct hp_paths *paths, enum hp_frame_kind kind, const char *name)
{
    uint32_t string = is_function(kind) ? hp_sink_string(paths->sink, HP_DETAIL_ESSENTIAL, name)
                                        : hp_sink_name(paths->sink, name, other_name(kind));
    return (struct hp_path_row){.address = string, .module = HP_NONE, .kind = kind};
}

uint32_t hp_paths_orphan(struct hp_paths *paths, struct hp_path_row leaf)
{
    bool may_be_root = leaf.kind == HP_FRAME_GPU || leaf.kind == HP_FRAME_REGION;
    uint32_t root = may_be_root ? HP_NONE : hp_paths_truncated(paths);
    if (root == HP_NONE && !may_be_root)
        return HP_NONE;
    if (is_function(leaf.kind))
        return intern(paths, HP_DETAIL_ESSENTIAL, root, leaf);
    uint32_t path = intern(paths, HP_DETAIL_COARSE, root, leaf);
    if (path != HP_NONE)
        return path;
    hp_sink_omit(paths->sink, HP_OMITS_NAMES);
    return nameless(paths, leaf.kind);
}

static bool is_in_mpi(const struct hp_paths *paths, struct hp_path_row frame)
{
    for (size_t i = 0; i < paths->mpi_module_count; i++)
        if (frame.module == paths->mpi_modules[i])
            return true;
    return false;
}

uint32_t hp_paths_cut(struct hp_paths *paths, struct hp_path_row leaf,
                      const struct hp_path_row *callers, size_t count)
{
    uint32_t path = leaf.kind == HP_FRAME_CODE ? hp_paths_truncated(paths) : HP_NONE;
    int entries = 0;
    for (size_t i = count; i-- > 0 && path != HP_NONE && entries < MAX_MPI_ENTRIES;) {
        if (is_in_mpi(paths, callers[i]) &&
            (i + 1 == count || callers[i + 1].module != callers[i].module)) {
            path = intern(paths, HP_DETAIL_COARSE, path, callers[i]);
            entries++;
        }
    }
    if (entries && path != HP_NONE &&
        (path = intern(paths, HP_DETAIL_COARSE, path, leaf)) != HP_NONE)
        return path;
    return hp_paths_orphan(paths, leaf);
}

/* NULL if it is too old, or is the root of truncated stacks itself. */
static const struct hp_path_row *leaf_of(const struct hp_paths *paths, uint32_t path)
{
    if (path >= paths->count || paths->count - path > RECENT_ROWS)
        return NULL;
    const struct hp_path_row *leaf = &paths->recent.items[path % RECENT_ROWS];
    return leaf->kind == HP_FRAME_LABEL && leaf->parent == HP_NONE ? NULL : leaf;
}

static uint32_t cut_below(struct hp_paths *paths, uint32_t parent, struct hp_path_row leaf)
{
    struct hp_path_row callers[HP_MAX_FRAMES];
    size_t count = 0;
    for (const struct hp_path_row *row;
         leaf.kind == HP_FRAME_CODE && count < HP_MAX_FRAMES && (row = leaf_of(paths, parent));
         parent = row->parent)
        callers[count++] = *row;
    return hp_paths_cut(paths, leaf, callers, count);
}

uint32_t hp_paths_leaf(struct hp_paths *paths, uint32_t parent, struct hp_path_row leaf)
{
    uint32_t path = hp_paths_child(paths, parent, leaf);
    if (path != HP_NONE)
        return path;
    if (parent != HP_NONE)
        hp_sink_omit(paths->sink, HP_OMITS_CALLERS);
    return cut_below(paths, parent, leaf);
}

static uint32_t shortened(struct hp_paths *paths, uint32_t path, uint32_t shorter,
                          enum hp_omission omission)
{
    if (shorter == HP_NONE || shorter == path)
        return path;
    hp_sink_omit(paths->sink, omission);
    return shorter;
}

uint32_t hp_paths_without_callers(struct hp_paths *paths, uint32_t path)
{
    const struct hp_path_row *leaf = leaf_of(paths, path);
    return leaf ? shortened(paths, path, cut_below(paths, leaf->parent, *leaf), HP_OMITS_CALLERS)
                : path;
}

uint32_t hp_paths_without_name(struct hp_paths *paths, uint32_t path)
{
    const struct hp_path_row *leaf = leaf_of(paths, path);
    if (!leaf || is_function(leaf->kind))
        return path;
    return shortened(paths, path, nameless(paths, leaf->kind), HP_OMITS_NAMES);
}

uint32_t hp_paths_module(struct hp_paths *paths, const char *path,
                         const struct hp_module_body *body, struct hp_module_row *row)
{
    struct hp_sink *sink = paths->sink;
    *row = (struct hp_module_row){.path = hp_sink_string(sink, HP_DETAIL_COARSE, path)};
    row->build_id = hp_sink_string(sink, HP_DETAIL_COARSE, body->build_id);
    if (row->path == HP_NONE || row->build_id == HP_NONE)
        return HP_NONE;
    struct stat file;
    if (path[0] == '/' && !body->deleted && stat(path, &file) == 0) {
        row->size = (uint64_t)file.st_size;
        row->modified_ns = file.st_mtim.tv_sec * HP_SECOND + file.st_mtim.tv_nsec;
    }
    uint64_t key = hp_hash_bytes(row, sizeof *row), *known = hp_map_find(&paths->modules, key);
    if (known)
        return (uint32_t)*known;
    if (!hp_sink_has_room(sink, HP_DETAIL_COARSE, sizeof *row))
        return HP_NONE;
    uint32_t number = hp_writer_append(sink->writer, HP_TABLE_MODULES, row, 1);
    if (paths->modules.count < MAX_MODULES && (known = hp_map_insert(&paths->modules, key)))
        *known = number;
    if (paths->mpi_module_count < HP_COUNT_OF(paths->mpi_modules) &&
        hp_is_mpi_library(basename(path)))
        paths->mpi_modules[paths->mpi_module_count++] = number;
    return number;
}
