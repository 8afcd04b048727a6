/* A call on a file system whose server is gone may never return, and the program must start. */
#ifndef HP_LAUNCH_DEADLINE_H
#define HP_LAUNCH_DEADLINE_H

#include <stddef.h>

enum hp_deadline_result {
    HP_DEADLINE_MET,
    HP_DEADLINE_PASSED,
    HP_DEADLINE_DIED /* the child, before it had finished */
};

/* Runs `work` on the `size` bytes of `data` in a child process, so that nothing else that it
 * changes lasts. `data` stays unchanged unless the work ends within `seconds`. Where no child can
 * be had, it runs here, for as long as it takes. */
enum hp_deadline_result hp_deadline_run(void (*work)(void *data), void *data, size_t size,
                                        int seconds);

#endif
