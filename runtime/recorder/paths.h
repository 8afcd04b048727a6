/* The rank file's call-path tree and its modules. */
#ifndef HP_RECORDER_PATHS_H
#define HP_RECORDER_PATHS_H

#include "runtime/base/map.h"
#include "runtime/format/ring.h"
#include "runtime/format/writer.h"

/* Both maps go from a 64-bit hash to a row. */
struct hp_paths {
    struct hp_writer *writer;
    struct hp_map nodes, modules;
    bool may_forget; /* when `nodes` is full, start again and write some nodes twice */
};

/* True once no new paths should be made, only nodes near the root. */
bool hp_paths_exhausted(struct hp_paths *paths);

uint32_t hp_paths_code(struct hp_paths *paths, uint32_t parent, uint32_t module, uint64_t address);
uint32_t hp_paths_named(struct hp_paths *paths, uint32_t parent, enum hp_frame_kind kind,
                        const char *name);

/* The same, for a name that is a string of the file already. */
uint32_t hp_paths_string(struct hp_paths *paths, uint32_t parent, enum hp_frame_kind kind,
                         uint32_t name);

/* The module's row. A new module's image is saved under `folder`. `pid` has it mapped. */
uint32_t hp_paths_module(struct hp_paths *paths, const char *path,
                         const struct hp_module_body *body, const char *folder, int pid);

#endif
