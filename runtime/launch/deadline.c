#include "runtime/launch/deadline.h"

#include "runtime/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static enum hp_deadline_result await_answer(int fd, int seconds)
{
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + seconds * HP_SECOND;
    for (int64_t left; (left = deadline - hp_clock_ns(CLOCK_MONOTONIC)) > 0;) {
        struct pollfd answer = {.fd = fd, .events = POLLIN};
        if (poll(&answer, 1, (int)(left / HP_MILLISECOND) + 1) > 0)
            return answer.revents & POLLIN ? HP_DEADLINE_MET : HP_DEADLINE_DIED;
    }
    return HP_DEADLINE_PASSED;
}

/* A thread would not do, since exec waits for it to end. The child has no exit signal, so that the
 * program's wait() ignores one that is left behind. */
enum hp_deadline_result hp_deadline_run(void (*work)(void *data), void *data, size_t size,
                                        int seconds)
{
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    bool has_pipe = shared != MAP_FAILED && pipe2(ends, O_CLOEXEC) == 0;
    enum hp_deadline_result result = HP_DEADLINE_MET;
    pid_t child = has_pipe ? (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0) : -1;
    if (child == 0) {
        work(data);
        memcpy(shared, data, size);
        _exit(write(ends[1], "", 1) != 1);
    }
    if (has_pipe)
        close(ends[1]);
    if (child < 0) {
        work(data);
    } else if ((result = await_answer(ends[0], seconds)) == HP_DEADLINE_MET) {
        memcpy(data, shared, size);
        while (waitpid(child, NULL, __WCLONE) < 0 && errno == EINTR)
            continue;
    } else {
        kill(child, SIGKILL);
    }
    if (has_pipe)
        close(ends[0]);
    if (shared != MAP_FAILED)
        munmap(shared, size);
    return result;
}
