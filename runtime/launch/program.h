/* The program that hprof-run is asked to start. */
#ifndef HP_LAUNCH_PROGRAM_H
#define HP_LAUNCH_PROGRAM_H

#include "runtime/base/error.h"

#include <stdbool.h>

/* Finds it as a shell would, and then, as mpirun does, in the current folder. The caller frees the
 * path. NULL if it cannot be run. */
char *hp_program_find(const char *name, struct hp_error *err);

/* Returns -1, with the reason, if the loader would not preload anything into it. */
int hp_program_check(const char *path, struct hp_error *err);

/* Becomes the program that was found at `path`. Returns only if that fails, with errno. */
void hp_program_run(const char *path, char **arguments);

bool hp_program_is_launcher(char **arguments);

/* The name that people know a command by: "solver" for "numactl -l ./solver", "train.py" for
 * "python3 train.py". It points into `arguments`. */
const char *hp_program_name(char **arguments);

#endif
