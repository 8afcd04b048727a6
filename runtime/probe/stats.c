#include "runtime/probe/stats.h"

#include "runtime/base/error.h"
#include "runtime/probe/probe.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void hp_stats_print(void)
{
    static char merge[PATH_MAX + 32];
    snprintf(merge, sizeof merge, "%s/../../bin/hprof-merge", hp_probe_home());
    /* Without the setup, libhprof stays idle in the merge. */
    char **environment = environ;
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, HP_SETUP_VARIABLE "=", sizeof HP_SETUP_VARIABLE) == 0)
            *entry = HP_SETUP_VARIABLE "=";
    pid_t child;
    char *arguments[] = {merge, hp_setup.folder, NULL};
    int error = posix_spawn(&child, merge, NULL, NULL, arguments, environment);
    if (error)
        hp_say("hprof-run", "cannot start %s: %s; run it by hand on %s", merge, strerror(error),
               hp_setup.folder);
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}
