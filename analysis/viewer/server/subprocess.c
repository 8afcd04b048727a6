#include "analysis/viewer/server/subprocess.h"

#include "runtime/base/error.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t hp_subprocess_start(void)
{
    pid_t parent = getpid(), subprocess = fork();
    if (subprocess != 0)
        return subprocess;
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(HP_EXIT_FAILURE);
    return 0;
}

void hp_subprocess_stop(pid_t subprocess)
{
    kill(subprocess, SIGKILL);
    while (waitpid(subprocess, NULL, 0) < 0 && errno == EINTR)
        continue;
}
