/* Starting the recorder, and preparing the program's environment. */
#ifndef HP_LAUNCH_SPAWN_H
#define HP_LAUNCH_SPAWN_H

#include "runtime/base/error.h"
#include "runtime/protocol/setup.h"

/* Checks that the installation is whole, and can be preloaded from where it is. */
int hp_spawn_check(struct hp_error *err);

/* Starts a detached recorder for `setup`, whose `socket` it fills in. `wanted` is the first name
 * that was tried for the folder. `metadata` are KEY=VALUE texts, then NULL. The socket is listening
 * on return, so the program need not wait for the recorder. */
int hp_spawn_recorder(struct hp_setup *setup, const char *wanted, char *const *metadata,
                      struct hp_error *err);

/* False if another tool has taken a place where CUDA or NVTX would load hprof. */
bool hp_spawn_may_inject(const struct hp_setup *setup);

/* Makes the programs that this process goes on to run load libhprof, with `setup`. */
void hp_spawn_preload(const struct hp_setup *setup);

#endif
