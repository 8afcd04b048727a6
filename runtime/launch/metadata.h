/* What ran where: the metadata of a rank file. */
#ifndef HP_LAUNCH_METADATA_H
#define HP_LAUNCH_METADATA_H

#include "runtime/protocol/setup.h"

/* KEY=VALUE texts, then NULL. `note` may be NULL. No value comes from the environment. */
char **hp_metadata_gather(const struct hp_setup *setup, const char *launch, char **arguments,
                          const char *note);
void hp_metadata_free(char **metadata);

#endif
