/* The rank file's call-path tree and its modules. */
#ifndef HP_RECORDER_PATHS_H
#define HP_RECORDER_PATHS_H

#include "runtime/base/map.h"
#include "runtime/protocol/ring.h"
#include "runtime/recorder/sink.h"

#define HP_OTHER_KERNELS "[other kernels]"

struct hp_paths {
    struct hp_sink *sink;
    struct hp_map nodes, modules;        /* from a 64-bit hash to a row */
    HP_ARRAY(struct hp_path_row) recent; /* the latest rows, by their numbers modulo a limit */
    uint32_t count;
    uint32_t mpi_modules[16]; /* rows */
    size_t mpi_module_count;
};

/* The path of `leaf` below `parent`, which may be HP_NONE. Returns HP_NONE if it is new and does
 * not fit. */
uint32_t hp_paths_child(struct hp_paths *paths, uint32_t parent, struct hp_path_row leaf);

/* The same, but a leaf that does not fit there goes without its callers, or else without its name.
 * That fails only for the name of an intercepted function. */
uint32_t hp_paths_leaf(struct hp_paths *paths, uint32_t parent, struct hp_path_row leaf);

/* A leaf whose callers are unknown. */
uint32_t hp_paths_orphan(struct hp_paths *paths, struct hp_path_row leaf);

/* The same, but a sample keeps the frames by which it entered an MPI library: they show the merge a
 * call that no wrapper saw. `callers` begins with the innermost. */
uint32_t hp_paths_cut(struct hp_paths *paths, struct hp_path_row leaf,
                      const struct hp_path_row *callers, size_t count);

/* The root of a stack whose outer frames are unknown. */
uint32_t hp_paths_truncated(struct hp_paths *paths);

/* A leaf with that name, or if it does not fit, with one that stands for all others. For an
 * intercepted function that does not fit, `address` is HP_NONE. */
struct hp_path_row hp_paths_name(struct hp_paths *paths, enum hp_frame_kind kind, const char *name);

/* For totals that have no room under `path`: its leaf without the callers, and without the name
 * too. They return `path` where they cannot shorten it. */
uint32_t hp_paths_without_callers(struct hp_paths *paths, uint32_t path);
uint32_t hp_paths_without_name(struct hp_paths *paths, uint32_t path);

/* Forgets the nodes if they are many. They are then written again as needed. */
void hp_paths_make_room(struct hp_paths *paths);

/* The module's row, or HP_NONE if it does not fit. */
uint32_t hp_paths_module(struct hp_paths *paths, const char *path,
                         const struct hp_module_body *body, struct hp_module_row *row);

#endif
