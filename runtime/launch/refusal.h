/* When hprof-run cannot record: it refuses a mistake in the command, and otherwise runs the program
 * without a profile. Either way the job should say so in one line. */
#ifndef HP_LAUNCH_REFUSAL_H
#define HP_LAUNCH_REFUSAL_H

#include "runtime/base/error.h"
#include "runtime/protocol/launcher.h"

/* Prints the error unless another rank does. Returns `status`. */
int hp_refuse(int status, const struct hp_launcher *launcher, const struct hp_error *err);

/* True if a look at the path of -o shows that no rank can make the folder. */
bool hp_refusal_is_due(const char *output, const struct hp_launcher *launcher);

/* Says that this rank runs unrecorded, unless another has.
 * `folder` is NULL if the launch has none. */
void hp_say_unrecorded(const char *folder, const struct hp_launcher *launcher,
                       const struct hp_error *err);

#endif
