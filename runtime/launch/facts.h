/* What ran where: the facts of a rank file. */
#ifndef HP_LAUNCH_FACTS_H
#define HP_LAUNCH_FACTS_H

#include "runtime/protocol/setup.h"

/* KEY=VALUE texts, then NULL. `note` may be NULL. No value comes from the environment. */
char **hp_facts_gather(const struct hp_setup *setup, const char *launch, char **arguments,
                       const char *note);
void hp_facts_free(char **facts);

#endif
