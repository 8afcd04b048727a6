/* How to get from a frame to its caller, as libunwind reads it from the unwind tables.
 *
 * libunwind's local mode is not safe in a signal handler: it takes the loader's lock, may allocate
 * thread-local storage, keeps a pipe open and remembers code that has been unloaded. So hprof uses
 * its remote mode, in which every table, register and word comes from the callbacks here. That is
 * slow, so libunwind steps once for each address, on marked registers, and the marks that come back
 * show the rule. Everything but hp_frame_rules_load is safe in a signal handler. */
#ifndef HP_PROBE_FRAME_RULE_H
#define HP_PROBE_FRAME_RULE_H

#include "runtime/probe/modules.h"

enum hp_unwind_kind {
    HP_UNWIND_UNKNOWN,
    HP_UNWIND_OUTERMOST,
    HP_UNWIND_FROM_SP, /* the caller's stack pointer is a register plus `frame_offset` */
    HP_UNWIND_FROM_FP,
    HP_UNWIND_COMPLEX, /* needs hp_frame_step */
    HP_UNWIND_SIGNAL,  /* needs it too, and the caller was interrupted rather than calling */
};

/* The offsets of saved words are from the caller's stack pointer; 0 means still in its register. */
struct hp_frame_rule {
    int64_t kind : 4;
    int64_t return_offset : 15;
    int64_t fp_offset : 15;
    int64_t frame_offset : 30;
};

/* Starts libunwind. Returns NULL, or the reason why every rule will be unknown. */
const char *hp_frame_rules_load(void);

struct hp_frame_rule hp_frame_rule_find(const struct hp_mapped_module *module, uintptr_t address);

/* Steps `registers` to the caller for real. Sets *source to where the return address lay. */
bool hp_frame_step(const struct hp_mapped_module *module, struct hp_registers *registers,
                   uintptr_t *source);

#endif
