/* Saves what naming needs of each module under RUN/modules, so that names survive a rebuild, and
 * files that exist only on the compute nodes. One recorder of the run saves each module. */
#ifndef HP_RECORDER_IMAGES_H
#define HP_RECORDER_IMAGES_H

#include "runtime/format/rows.h"

/* Returns at once: copying debug information can take seconds, while rings fill in milliseconds.
 * A failure is silent, since the merge can still try the module's own path. */
void hp_images_save(const char *folder, const char *path, const char *build_id,
                    const struct hp_module_row *row, int pid);

/* Waits for the copies under way. */
void hp_images_wait(void);

#endif
