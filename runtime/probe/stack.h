/* Call stacks. The thread must be busy and have a buffer. Safe in a signal handler; may
 * change errno. */
#ifndef HP_PROBE_STACK_H
#define HP_PROBE_STACK_H

#include "runtime/probe/probe.h"

/* The path number that samples use, and redefine each time. */
#define HP_SCRATCH_PATH 0

/* Fills `thread->buffer->stack`, from `registers` outwards. It never faults: it reads the
 * thread's own stack directly, and tests any other address first. */
void hp_stack_capture(struct hp_thread *thread, struct hp_registers registers);

/* Tells the recorder that path `number` is `thread->buffer->stack`, with a named leaf below it
 * unless `leaf_kind` is HP_FRAME_CODE. False if the record was dropped. */
bool hp_stack_define_path(struct hp_thread *thread, uint32_t number, enum hp_frame_kind leaf_kind,
                          const char *leaf_name);

#endif
