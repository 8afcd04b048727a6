#include "merge/symbols/stacks.h"

#include "merge/symbols/demangle.h"
#include "merge/symbols/namer.h"

#include <inttypes.h>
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
        *HP_PUSH(stacks->frames) =
            (struct hp_frame){.address = address, .module = module, .kind = kind};
        *known = stacks->frames.count;
    }
    uint32_t frame = (uint32_t)(*known - 1);
    known = hp_map_at(&stacks->stack_index, hp_key_of(parent, frame));
    if (!*known) {
        *HP_PUSH(stacks->stacks) = (struct hp_stack){parent, frame};
        *known = stacks->stacks.count;
    }
    return (uint32_t)(*known - 1);
}

/* `scope` tells apart functions whose rows are equal. */
static uint32_t add_function(struct hp_stacks *stacks, struct hp_run *run,
                             struct hp_function_row row, uint64_t scope)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(row.kind, row.full_name)), scope);
    key = hp_hash_mix(key, row.module);
    const uint64_t *known = hp_map_find(&stacks->function_index, key);
    if (known)
        return (uint32_t)*known;
    /* Static functions of one name would otherwise be rows that nothing tells apart. */
    uint64_t name_key = ~hp_hash_mix(hp_hash_mix(row.kind, row.full_name), row.module);
    uint64_t namesakes = ++*hp_map_at(&stacks->function_index, name_key);
    if (namesakes > 1) {
        char *numbered = hp_format("%s #%u", hp_run_text(run, row.full_name), (unsigned)namesakes);
        row.full_name = hp_run_string(run, numbered);
        free(numbered);
    }
    *hp_map_at(&stacks->function_index, key) = run->functions.count;
    *HP_PUSH(run->functions) = row;
    return (uint32_t)run->functions.count - 1;
}

static uint32_t add_label(struct hp_stacks *stacks, struct hp_run *run, enum hp_frame_kind kind,
                          uint32_t name)
{
    return add_function(stacks, run, (struct hp_function_row){name, name, 0, kind}, 0);
}

uint32_t hp_stacks_label(struct hp_stacks *stacks, struct hp_run *run, enum hp_frame_kind kind,
                         const char *name)
{
    return add_label(stacks, run, kind, hp_run_string(run, name));
}

static uint32_t add_gpu_work(struct hp_stacks *stacks, struct hp_run *run, uint32_t mangled)
{
    if (strncmp(hp_run_text(run, mangled), "_Z", 2) != 0)
        return add_label(stacks, run, HP_FRAME_GPU, mangled);
    char *name, *full_name;
    hp_demangle(hp_run_text(run, mangled), false, &name, &full_name);
    struct hp_function_row row = {.kind = HP_FRAME_GPU, .name = hp_run_string(run, name)};
    row.full_name = hp_run_string(run, full_name);
    free(name);
    free(full_name);
    return add_function(stacks, run, row, 0);
}

static void name_frame(struct hp_stacks *stacks, struct hp_run *run, struct hp_namer *namer,
                       struct hp_frame *frame)
{
    const char *module = hp_module_name(&stacks->modules.items[frame->module]);
    struct hp_symbol symbol = hp_namer_find(namer, frame->address);
    frame->named = symbol.name != NULL;
    if (!frame->named) {
        symbol.name = hp_format("%s+0x%" PRIx64, module, symbol.start);
        symbol.full_name = hp_strdup(symbol.name);
    }
    struct hp_function_row row = {.kind = HP_FRAME_CODE, .name = hp_run_string(run, symbol.name)};
    row.full_name = hp_run_string(run, symbol.full_name);
    row.module = hp_run_string(run, module);
    /* Builds of one library that differ agree on names, but not on offsets. */
    frame->function = add_function(stacks, run, row, frame->named ? symbol.scope : frame->module);
    frame->file = hp_run_string(run, symbol.file ? symbol.file : "");
    frame->line = symbol.line;
    frame->fragment = symbol.fragment;
    frame->entry = symbol.entry;
    hp_symbol_deinit(&symbol);
}

/* `frames` starts a list that `next` continues. */
static void name_module(struct hp_stacks *stacks, struct hp_run *run,
                        const struct hp_image_search *search, uint32_t frames, const uint32_t *next)
{
    const struct hp_module *module = &stacks->modules.items[stacks->frames.items[frames].module];
    struct hp_image image;
    hp_image_open(&image, module, search);
    if (!image.elf && !image.debug && module->path[0] != '[')
        hp_run_note(run,
                    "%s is missing or has changed since the run, so its code is shown by "
                    "address; put that build in a folder of the debug path and merge again.",
                    module->path);
    struct hp_namer *namer = hp_namer_create(&image, hp_module_name(module));
    for (uint32_t i = frames; i != HP_NONE; i = next[i])
        name_frame(stacks, run, namer, &stacks->frames.items[i]);
    hp_namer_destroy(namer);
    hp_image_close(&image);
}

void hp_stacks_name(struct hp_stacks *stacks, struct hp_run *run,
                    const struct hp_image_search *search, struct hp_progress *progress)
{
    uint32_t *first = hp_alloc(stacks->modules.count, sizeof *first);
    uint32_t *next = hp_alloc(stacks->frames.count, sizeof *next);
    for (size_t i = 0; i < stacks->modules.count; i++)
        first[i] = HP_NONE;
    for (uint32_t i = 0; i < stacks->frames.count; i++) {
        struct hp_frame *frame = &stacks->frames.items[i];
        if (frame->kind == HP_FRAME_GPU) {
            frame->function = add_gpu_work(stacks, run, (uint32_t)frame->address);
        } else if (frame->kind != HP_FRAME_CODE) {
            frame->function = add_label(stacks, run, frame->kind, (uint32_t)frame->address);
        } else if (frame->module == HP_NONE) {
            frame->function = hp_stacks_label(stacks, run, HP_FRAME_LABEL, HP_LABEL_NO_MODULE);
        } else {
            next[i] = first[frame->module];
            first[frame->module] = i;
        }
    }
    for (size_t i = 0; i < stacks->modules.count; i++) {
        hp_progress_show(progress, "naming functions", (double)i, (double)stacks->modules.count);
        if (first[i] != HP_NONE)
            name_module(stacks, run, search, first[i], next);
    }
    free(first);
    free(next);
}
