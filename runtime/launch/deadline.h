/* A call on a file system whose server is gone may never return, and the program must start. */
#ifndef HP_LAUNCH_DEADLINE_H
#define HP_LAUNCH_DEADLINE_H

#include <stdbool.h>
#include <stddef.h>

/* Runs `work` on the `size` bytes of `data` in a child process, so that nothing else that it
 * changes lasts. Returns false, with `data` unchanged, if it has not ended within `seconds`. Where
 * no child can be had, it runs here, for as long as it takes. */
bool hp_deadline_run(void (*work)(void *data), void *data, size_t size, int seconds);

#endif
