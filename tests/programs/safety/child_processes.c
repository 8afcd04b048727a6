/* A rank with 4 GB of address space starts children in every way, between 2 * 5 barriers. */
#include "../common_mpi.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int status_of(pid_t child)
{
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static NOINLINE void in_child(void)
{
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    SPIN(0.2);
}

static int fork_and(char how)
{
    pid_t child = fork();
    if (child != 0)
        return status_of(child);
    if (how == 'w')
        in_child();
    if (how == 'k')
        raise(SIGTERM);
    if (how == 'e')
        execl("/bin/sh", "sh", "-c", "exit 4", NULL);
    _exit(3);
}

static int vfork_and_exit(void)
{
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (child == 0)
        _exit(5);
    return status_of(child);
}

static void barriers(void)
{
    for (int i = 0; i < 5; i++)
        MPI_Barrier(WORLD);
}

int main(void)
{
    size_t bytes = (size_t)4 << 30, stride = (size_t)16 << 20;
    char *heap = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(heap != MAP_FAILED);
    madvise(heap, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += stride)
        heap[at] = 1;
    start_mpi();
    barriers();
    CHECK(fork_and('w') == 3 && fork_and('e') == 4 && fork_and('k') == -SIGTERM);
    CHECK(vfork_and_exit() == 5);
    CHECK(WEXITSTATUS(system("exit 6")) == 6);
    pid_t child;
    CHECK(posix_spawnp(&child, "false", NULL, NULL, (char *[]){"false", NULL}, environ) == 0);
    CHECK(status_of(child) == 1);
    char line[16];
    FILE *pipe = popen("echo child | cat", "r");
    CHECK(pipe && fgets(line, sizeof line, pipe) && pclose(pipe) == 0);
    fputs(line, stdout);
    barriers();
    return MPI_Finalize();
}
