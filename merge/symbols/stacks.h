/* The call paths of all ranks as one tree of addresses, and its translation into names. */
#ifndef HP_MERGE_SYMBOLS_STACKS_H
#define HP_MERGE_SYMBOLS_STACKS_H

#include "merge/parallel/progress.h"
#include "merge/run/run.h"
#include "merge/symbols/image.h"

/* What instrumented code calls to have its calls counted. */
enum hp_hook {
    HP_HOOK_MCOUNT = 1 << 0,  /* -pg */
    HP_HOOK_FUNCTION = 1 << 1 /* -finstrument-functions */
};

/* One distinct address, or one label. Naming makes an address the frame of the innermost function
 * that is inlined there, and adds a frame for each function around that. */
struct hp_frame {
    uint64_t address; /* of code; otherwise the name, a string of the run */
    uint32_t module;
    enum hp_frame_kind kind;
    uint8_t hooks; /* the enum hp_hook that the instruction calls */
    /* Set by naming. */
    uint32_t function, file, line;
    uint32_t inlined_into;   /* a frame, or HP_NONE */
    uint32_t outer_function; /* the function whose symbol holds the address */
    bool hides_inlined;      /* the address is in an inlined function that gets no frame */
    bool named;              /* a symbol holds the address */
    bool fragment, entry;    /* as in struct hp_symbol */
    bool start_up;           /* set with the nodes: it lies above main or a thread's function */
};

/* A call path: a frame below another stack, or below HP_NONE. */
struct hp_stack {
    uint32_t parent, frame;
    bool is_arc; /* it only holds the caller's and callee's address of counted calls */
};

/* All zeros is empty. */
struct hp_stacks {
    HP_ARRAY(struct hp_module) modules;
    HP_ARRAY(struct hp_frame) frames;
    HP_ARRAY(struct hp_stack) stacks; /* parents come first */
    struct hp_map module_index, frame_index, stack_index;
    struct hp_map function_index;
};

void hp_stacks_deinit(struct hp_stacks *stacks);

/* These return the number of an equal one if there is any. The module's texts are copied. */
uint32_t hp_stacks_add_module(struct hp_stacks *stacks, const struct hp_module *module);
uint32_t hp_stacks_add(struct hp_stacks *stacks, uint32_t parent, enum hp_frame_kind kind,
                       uint32_t module, uint64_t address);

/* The run's function with that row, added if need be. `scope` tells apart equal rows. */
uint32_t hp_stacks_function(struct hp_stacks *stacks, struct hp_run *run,
                            struct hp_function_row row, uint64_t scope);

/* The run's function for a frame that is not code, added if need be. */
uint32_t hp_stacks_label(struct hp_stacks *stacks, struct hp_run *run, enum hp_frame_kind kind,
                         const char *name);

/* Gives every frame its function and line, opening one module at a time. */
void hp_stacks_name(struct hp_stacks *stacks, struct hp_run *run,
                    const struct hp_image_search *search, struct hp_progress *progress);

/* Builds the run's nodes from the named frames. On entry the run's `paths` hold stack numbers in
 * place of nodes. */
void hp_stacks_make_nodes(struct hp_stacks *stacks, struct hp_run *run);

#endif
