/* `hprof-run torchrun ...`: torchrun itself runs unrecorded, and starts each worker through another
 * hprof-run with the same options. The workers then find their ranks as under any launcher. */
#ifndef HP_LAUNCH_TORCHRUN_H
#define HP_LAUNCH_TORCHRUN_H

#include "runtime/base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Whether the command is torchrun, or Python with its module. */
bool hp_torchrun_is_command(char **command);

/* Arranges for the workers to be recorded with hprof-run's `options`, and returns the command to
 * become, which lasts as long as the process. NULL, with the reason, if they cannot be. */
char **hp_torchrun_prepare(char **command, char *const *options, size_t option_count,
                           struct hp_error *err);

/* If torchrun has started this process in place of Python, replaces its arguments with those of
 * hprof-run for that worker, and puts the environment back. */
void hp_torchrun_adopt_worker(int *argc, char ***argv);

#endif
