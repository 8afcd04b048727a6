#include "merge/symbols/stacks.h"

#include <stdlib.h>
#include <string.h>

void hp_stacks_deinit(struct hp_stacks *stacks)
{
    for (size_t i = 0; i < stacks->modules.count; i++) {
        free((char *)stacks->modules.items[i].path);
        free((char *)stacks->modules.items[i].build_id);
    }
    free(stacks->modules.items);
    free(stacks->frames.items);
    free(stacks->stacks.items);
    hp_map_deinit(&stacks->module_index);
    hp_map_deinit(&stacks->frame_index);
    hp_map_deinit(&stacks->stack_index);
    hp_map_deinit(&stacks->function_index);
    *stacks = (struct hp_stacks){0};
}

static uint64_t hash_of(const char *text)
{
    return hp_hash_bytes(text, strlen(text));
}

uint32_t hp_stacks_add_module(struct hp_stacks *stacks, const struct hp_module *module)
{
    uint64_t key = hash_of(module->build_id);
    if (!*module->build_id)
        key = hp_hash_mix(hp_hash_mix(hash_of(module->path), module->size),
                          (uint64_t)module->modified_ns);
    uint64_t *known = hp_map_at(&stacks->module_index, key);
    if (!*known) {
        struct hp_module copy = *module;
        copy.path = hp_strdup(module->path);
        copy.build_id = hp_strdup(module->build_id);
        *HP_PUSH(stacks->modules) = copy;
        *known = stacks->modules.count;
    }
    return (uint32_t)(*known - 1);
}

uint32_t hp_stacks_add(struct hp_stacks *stacks, uint32_t parent, enum hp_frame_kind kind,
                       uint32_t module, uint64_t address)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(kind, module)), address);
    uint64_t *known = hp_map_at(&stacks->frame_index, key);
    if (!*known) {
        *HP_PUSH(stacks->frames) = (struct hp_frame){
            .address = address, .module = module, .kind = kind, .inlined_into = HP_NONE};
        *known = stacks->frames.count;
    }
    uint32_t frame = (uint32_t)(*known - 1);
    known = hp_map_at(&stacks->stack_index, hp_key_of(parent, frame));
    if (!*known) {
        *HP_PUSH(stacks->stacks) = (struct hp_stack){.parent = parent, .frame = frame};
        *known = stacks->stacks.count;
    }
    return (uint32_t)(*known - 1);
}

uint32_t hp_stacks_function(struct hp_stacks *stacks, struct hp_run *run,
                            struct hp_function_row row, uint64_t scope)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(row.kind, row.full_name)), scope);
    key = hp_hash_mix(key, row.module);
    const uint64_t *known = hp_map_find(&stacks->function_index, key);
    if (known)
        return (uint32_t)*known;
    /* Static functions of one name would otherwise be rows that nothing tells apart. */
    uint64_t name_key = ~hp_hash_mix(hp_hash_mix(row.kind, row.full_name), row.module);
    uint64_t same_name_count = ++*hp_map_at(&stacks->function_index, name_key);
    if (same_name_count > 1) {
        char *numbered =
            hp_format("%s #%u", hp_run_text(run, row.full_name), (unsigned)same_name_count);
        row.full_name = hp_run_string(run, numbered);
        free(numbered);
    }
    *hp_map_at(&stacks->function_index, key) = run->functions.count;
    *HP_PUSH(run->functions) = row;
    return (uint32_t)run->functions.count - 1;
}

uint32_t hp_stacks_label(struct hp_stacks *stacks, struct hp_run *run, enum hp_frame_kind kind,
                         const char *name)
{
    uint32_t text = hp_run_string(run, name);
    return hp_stacks_function(stacks, run, (struct hp_function_row){text, text, 0, kind}, 0);
}
