/* subreaper PROGRAM [ARGS]: keeps the program's detached descendants below itself until all have
 * ended. A Slurm that follows parent links then finds them, as one with cgroups does. */
#include "../common.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc > 1 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    if (fork() == 0) {
        execvp(argv[1], argv + 1);
        CHECK(!"exec failed");
    }
    signal(SIGTERM, SIG_IGN);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
