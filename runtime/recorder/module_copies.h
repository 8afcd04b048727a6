/* Saves what naming needs of each module under RUN/modules, so that names survive a rebuild, and
 * files that exist only on the compute nodes. One recorder of the run saves each module, on a
 * thread of its own: copying debug information can take seconds, while rings fill in milliseconds.
 *
 * A failure is silent, since the merge can still try the module's own path.
 * `folder` is the run's. */
#ifndef HP_RECORDER_MODULE_COPIES_H
#define HP_RECORDER_MODULE_COPIES_H

#include "runtime/format/rows.h"

/* The most that all images of the run may take. */
void hp_module_copies_set_limit(uint64_t bytes);

/* `number` is the module's row, and may have been added before. `pid` has the module mapped. */
void hp_module_copies_add(const char *folder, uint32_t number, const char *path,
                          const char *build_id, const struct hp_module_row *row, int pid);

/* Starts to save what another node has had time to save, if that has not. Call it often. */
void hp_module_copies_retry(const char *folder);

/* Waits for the copies under way. */
void hp_module_copies_wait(void);

/* Saves all that was left to another node, if that has not saved it, and waits. */
void hp_module_copies_finish(const char *folder);

#endif
