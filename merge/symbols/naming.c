/* Gives frames their functions and lines, and inlined functions frames of their own. */
#include "merge/symbols/call_counts.h"
#include "merge/symbols/demangle.h"
#include "merge/symbols/source_file.h"
#include "merge/symbols/symbolizer.h"
#include "merge/symbols/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ACCESSOR_BYTES = 128 /* of code; a longer operator does work of its own */
};

/* The naming of one module. */
struct naming {
    struct hp_stacks *stacks;
    struct hp_run *run;
    const struct hp_module *module;
    uint32_t module_name; /* string */
    struct hp_symbolizer *symbolizer;
    struct hp_scope_chain chain;
    struct hp_map functions; /* an origin's identity to its function + 1 */
    struct hp_map hashes;    /* a file's string to its source_hash */
    struct hp_map hooks;     /* a function to the enum hp_hook that its code calls */
};

static uint32_t add_gpu_work(struct hp_stacks *stacks, struct hp_run *run, uint32_t mangled)
{
    struct hp_function_row row = {.kind = HP_FRAME_GPU, .name = mangled, .full_name = mangled};
    if (strncmp(hp_run_text(run, mangled), "_Z", 2) == 0) {
        char *name, *full_name;
        hp_demangle(hp_run_text(run, mangled), false, &name, &full_name);
        row.name = hp_run_string(run, name);
        row.full_name = hp_run_string(run, full_name);
        free(name);
        free(full_name);
    }
    return hp_stacks_function(stacks, run, row, 0);
}

/* A call on a pipe is a function of its own, with the usual name and a module that tells it apart.
 */
static uint32_t add_named(struct hp_stacks *stacks, struct hp_run *run, enum hp_frame_kind kind,
                          uint32_t name)
{
    struct hp_function_row row = {.name = name, .full_name = name, .kind = kind};
    const char *text = hp_run_text(run, name);
    const char *mark = kind == HP_FRAME_OS ? strstr(text, HP_ON_PIPE) : NULL;
    if (mark) {
        char *plain = hp_format("%.*s", (int)(mark - text), text);
        row.name = row.full_name = hp_run_string(run, plain);
        row.module = hp_run_string(run, HP_MODULE_PIPE);
        free(plain);
    }
    return hp_stacks_function(stacks, run, row, 0);
}

static uint32_t add_code(struct naming *naming, const char *name, const char *full_name,
                         uint64_t scope)
{
    struct hp_function_row row = {.kind = HP_FRAME_CODE, .module = naming->module_name};
    row.name = hp_run_string(naming->run, name);
    row.full_name = hp_run_string(naming->run, full_name);
    return hp_stacks_function(naming->stacks, naming->run, row, scope);
}

/* A file that is no newer than the module is taken to be the one that was compiled. */
static uint64_t hash_source(struct naming *naming, uint32_t path)
{
    const uint64_t *known = hp_map_find(&naming->hashes, path);
    if (known)
        return *known;
    struct hp_source_file file = {0};
    const char *text = hp_run_text(naming->run, path);
    bool as_built = text[0] == '/' && hp_source_file_read(&file, text) &&
                    file.modified_ns <= naming->module->modified_ns;
    free(file.text);
    return *hp_map_at(&naming->hashes, path) = as_built ? file.hash : 0;
}

/* Fills in the function's row of `definitions`. `origin` may be NULL. */
static void define(struct naming *naming, uint32_t function, const struct hp_origin *origin,
                   uint32_t flags)
{
    struct hp_definition_row *row = hp_code_define(&naming->run->code, function);
    row->flags |= flags;
    if (row->built_ns || row->line)
        return;
    row->built_ns = naming->module->modified_ns;
    if (origin && origin->file && origin->line) {
        row->file = hp_run_string(naming->run, origin->file);
        row->line = origin->line;
        row->source_hash = hash_source(naming, row->file);
    }
}

/* Ties the function that a symbol names to its inlined copies, which have no symbols. */
static void define_outer_function(struct naming *naming, const struct hp_frame *frame,
                                  const char *name)
{
    hp_symbolizer_find_scopes(naming->symbolizer, frame->address, false, &naming->chain);
    if (!naming->chain.count) {
        define(naming, frame->function, NULL, 0);
        return;
    }
    struct hp_scope *scope = naming->chain.items;
    const struct hp_origin *origin = scope->origin;
    bool unoptimised = hp_die_is_unoptimised(&scope->die);
    define(naming, frame->function, origin, unoptimised ? HP_DEFINITION_UNOPTIMISED : 0);
    /* A linker may have folded equal functions into one, which bears the other's name. */
    if (!origin ||
        (strcmp(name, origin->name) != 0 &&
         !memmem(name, strlen(name), origin->plain_name, strcspn(origin->plain_name, "<"))))
        return;
    uint64_t *known = hp_map_at(&naming->functions, hp_origin_identity(origin));
    if (!*known)
        *known = (uint64_t)frame->function + 1;
}

static void name_frame(struct naming *naming, struct hp_frame *frame, bool with_definition)
{
    struct hp_symbol symbol = hp_symbolizer_find(naming->symbolizer, frame->address);
    frame->named = symbol.name != NULL;
    if (!frame->named) {
        symbol.name = hp_format("%s+0x%" PRIx64, hp_module_name(naming->module), symbol.start);
        symbol.full_name = hp_strdup(symbol.name);
    }
    /* Builds of one library that differ agree on names, but not on offsets. */
    uint64_t scope = frame->named ? symbol.scope : frame->module;
    frame->outer_function = frame->function =
        add_code(naming, symbol.name, symbol.full_name, scope);
    frame->file = hp_run_string(naming->run, symbol.file ? symbol.file : "");
    frame->line = symbol.line;
    frame->fragment = symbol.fragment;
    frame->entry = symbol.entry;
    *hp_map_at(&naming->hooks, frame->function) |= frame->hooks;
    if (with_definition)
        define_outer_function(naming, frame, symbol.name);
    hp_symbol_deinit(&symbol);
}

static uint32_t add_inlined(struct naming *naming, const struct hp_origin *origin)
{
    uint64_t *known = hp_map_at(&naming->functions, hp_origin_identity(origin));
    if (!*known)
        *known = (uint64_t)add_code(naming, origin->name, origin->full_name, origin->scope) + 1;
    uint32_t function = (uint32_t)(*known - 1);
    define(naming, function, origin, HP_DEFINITION_INLINED);
    return function;
}

/* The time of std::vector::operator[] and its like says most at the line that uses them. But the
 * program's own accessors need frames if their calls are counted. */
static bool deserves_frame(const struct hp_scope *scope, bool counts_inlined)
{
    if (!scope->origin || scope->origin->is_library)
        return false;
    return counts_inlined || !scope->origin->is_accessor || scope->bytes > MAX_ACCESSOR_BYTES;
}

static void move_to_call(struct naming *naming, struct hp_frame *frame, struct hp_scope *callee)
{
    char *file = NULL;
    frame->line = hp_scope_call_site(callee, &file);
    frame->file = hp_run_string(naming->run, frame->line ? file : "");
    free(file);
}

/* Makes the frame that of the innermost inlined function, and adds frames for those around it. */
static void expand_frame(struct naming *naming, uint32_t number)
{
    struct hp_stacks *stacks = naming->stacks;
    const struct hp_frame original = stacks->frames.items[number];
    uint64_t hooks = *hp_map_at(&naming->hooks, original.function);
    /* -pg counts no inlined call, so its functions stay whole and their arcs are gprof's. */
    if (hooks == HP_HOOK_MCOUNT)
        return;
    hp_symbolizer_find_scopes(naming->symbolizer, original.address, true, &naming->chain);
    struct hp_frame frame = original;
    for (size_t i = 1; i < naming->chain.count; i++) {
        struct hp_scope *scope = &naming->chain.items[i];
        if (!frame.hides_inlined)
            move_to_call(naming, &frame, scope);
        frame.hides_inlined = !deserves_frame(scope, hooks & HP_HOOK_FUNCTION);
        if (frame.hides_inlined)
            continue;
        *HP_PUSH(stacks->frames) = frame;
        frame = original;
        frame.inlined_into = (uint32_t)stacks->frames.count - 1;
        frame.function = add_inlined(naming, scope->origin);
        frame.named = true;
        frame.fragment = frame.entry = false;
    }
    stacks->frames.items[number] = frame;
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
    struct naming naming = {.stacks = stacks,
                            .run = run,
                            .module = module,
                            .module_name = hp_run_string(run, hp_module_name(module)),
                            .symbolizer = hp_symbolizer_create(&image, hp_module_name(module))};
    /* Nobody wants sin divided into the helpers that glibc inlined there. */
    bool with_debug_info = !hp_module_is_system(hp_module_name(module));
    for (uint32_t i = frames; i != HP_NONE; i = next[i])
        name_frame(&naming, &stacks->frames.items[i], with_debug_info);
    for (uint32_t i = frames; with_debug_info && i != HP_NONE; i = next[i])
        expand_frame(&naming, i);
    free(naming.chain.items);
    hp_map_deinit(&naming.functions);
    hp_map_deinit(&naming.hashes);
    hp_map_deinit(&naming.hooks);
    hp_symbolizer_destroy(naming.symbolizer);
    hp_image_close(&image);
}

void hp_stacks_name(struct hp_stacks *stacks, struct hp_run *run,
                    const struct hp_image_search *search, struct hp_progress *progress)
{
    hp_call_counts_mark_frames(stacks, run);
    uint32_t *first = hp_alloc(stacks->modules.count, sizeof *first);
    uint32_t *next = hp_alloc(stacks->frames.count, sizeof *next);
    for (size_t i = 0; i < stacks->modules.count; i++)
        first[i] = HP_NONE;
    for (uint32_t i = 0; i < stacks->frames.count; i++) {
        struct hp_frame *frame = &stacks->frames.items[i];
        uint32_t name = (uint32_t)frame->address;
        if (frame->kind == HP_FRAME_GPU) {
            frame->function = add_gpu_work(stacks, run, name);
        } else if (frame->kind != HP_FRAME_CODE) {
            frame->function = add_named(stacks, run, frame->kind, name);
        } else if (frame->module == HP_NONE) {
            frame->function = hp_stacks_label(stacks, run, HP_FRAME_LABEL, HP_LABEL_NO_MODULE);
        } else {
            next[i] = first[frame->module];
            first[frame->module] = i;
        }
        frame->outer_function = frame->function;
    }
    for (size_t i = 0; i < stacks->modules.count; i++) {
        hp_progress_show(progress, "naming functions", (double)i, (double)stacks->modules.count);
        if (first[i] != HP_NONE)
            name_module(stacks, run, search, first[i], next);
    }
    free(first);
    free(next);
}
