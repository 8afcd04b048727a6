#include "runtime/launch/spawn.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/collectors/launch.h"
#include "runtime/protocol/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libhprof.so"
#define UNWINDER "libhprof-unwind.so" /* without which the loader refuses the program */
#define RECORDER "hprof-recorder"

static int check_file(const char *path, int mode, struct hp_error *err)
{
    for (int failures = 1; access(path, mode) != 0; failures++)
        if (!hp_folder_retry(failures))
            return hp_fail(err,
                           "cannot use %s: %s; install hprof again, and move it only as a whole",
                           path, strerror(errno));
    return 0;
}

int hp_spawn_check(struct hp_error *err)
{
    char *library = hp_private_file(LIBRARY), *recorder = hp_private_file(RECORDER);
    char *unwinder = hp_private_file(UNWINDER);
    int status = 0;
    if (check_file(library, R_OK, err) < 0 || check_file(unwinder, R_OK, err) < 0 ||
        check_file(recorder, X_OK, err) < 0)
        status = -1;
    else if (strpbrk(library, ":;$"))
        status = hp_fail(err, "the loader cannot preload %s; move hprof to a path without : ; or $",
                         library);
    free(library);
    free(unwinder);
    free(recorder);
    return status;
}

static void prepend(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    if (old && strstr(old, item) == old)
        return;
    char *joined = hp_format("%s%s%s", item, old && *old ? ":" : "", old ? old : "");
    setenv(variable, joined, 1);
    free(joined);
}

static bool is_injected(const struct hp_collector_launch *collector, const struct hp_setup *setup)
{
    return collector->injection_variable && (setup->flags & collector->injection_flags);
}

static bool is_taken(const struct hp_collector_launch *collector)
{
    const char *path = getenv(collector->injection_variable);
    return path && *path && !strstr(path, LIBRARY);
}

bool hp_spawn_may_inject(const struct hp_setup *setup)
{
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++)
        if (is_injected(*each, setup) && is_taken(*each))
            return false;
    return true;
}

void hp_spawn_preload(const struct hp_setup *setup)
{
    hp_setup_export(setup);
    char *library = hp_private_file(LIBRARY);
    for (const struct hp_collector_launch *const *each = hp_collector_launches; *each; each++)
        if (is_injected(*each, setup) && !is_taken(*each))
            setenv((*each)->injection_variable, library, 1);
    if (strchr(library, ' ')) { /* which separates the names in LD_PRELOAD, but not in this list */
        *strrchr(library, '/') = '\0';
        prepend("LD_LIBRARY_PATH", library);
        prepend("LD_PRELOAD", LIBRARY);
    } else {
        prepend("LD_PRELOAD", library);
    }
    free(library);
    /* A program built with AddressSanitizer otherwise refuses any preload. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

/* Under another hprof-run, the recorder would otherwise record itself. Other preloads stay: one of
 * them may be what defines this node's clock. */
static void drop_own_preload(void)
{
    const char *old = getenv("LD_PRELOAD"), *own = old ? strstr(old, LIBRARY) : NULL;
    if (own)
        setenv("LD_PRELOAD", own + strlen(LIBRARY), 1);
}

/* A launcher waits until every holder of its pipes and sockets has closed them. */
static void keep_only(int listener)
{
    if (listener != HP_RECORDER_SOCKET_FD)
        dup2(listener, HP_RECORDER_SOCKET_FD);
    fcntl(HP_RECORDER_SOCKET_FD, F_SETFD, 0);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < HP_RECORDER_SOCKET_FD; fd++)
        dup2(null, fd);
    DIR *open_files = opendir("/proc/self/fd");
    for (struct dirent *entry; open_files && (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > HP_RECORDER_SOCKET_FD && fd != dirfd(open_files))
            close(fd);
    }
    if (open_files)
        closedir(open_files);
}

static _Noreturn void become_recorder(const char *wanted, char *const *metadata)
{
    HP_ARRAY(char *) arguments = {0};
    *HP_PUSH(arguments) = hp_private_file(RECORDER);
    *HP_PUSH(arguments) = hp_strdup(wanted);
    do
        *HP_PUSH(arguments) = *metadata;
    while (*metadata++);
    drop_own_preload();
    execv(arguments.items[0], arguments.items);
    _exit(HP_EXIT_FAILURE);
}

static int listen_for(struct hp_setup *setup)
{
    if (getrandom(&setup->socket, sizeof setup->socket, GRND_NONBLOCK) != sizeof setup->socket)
        setup->socket = hp_hash_mix((uint64_t)getpid(), (uint64_t)hp_clock_ns(CLOCK_REALTIME));
    struct sockaddr_un address;
    socklen_t length = hp_setup_address(setup->socket, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (listener >= 0 &&
        (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 4096) < 0)) {
        close(listener);
        return -1;
    }
    return listener;
}

/* Process 1 of a container would get the orphaned recorder as its own child. */
static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    return getpid() == 1 || (prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper);
}

/* It takes a session of its own, so that a signal to the rank's process group leaves the recorder
 * to finish the file, and blocks signals until the recorder's handlers are in place. */
static _Noreturn void go_between(int listener, const char *wanted, char *const *metadata,
                                 bool stays)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    keep_only(listener);
    pid_t recorder = fork();
    if (recorder == 0)
        become_recorder(wanted, metadata);
    int cause = recorder < 0 ? errno : 0;
    close(HP_RECORDER_SOCKET_FD);
    if (stays)
        wait(NULL);
    _exit(cause);
}

/* The program must have no child that it did not make, so the recorder is a grandchild. Where it
 * cannot be orphaned, its parent stays, as a child without an exit signal, which wait() ignores. */
int hp_spawn_recorder(struct hp_setup *setup, const char *wanted, char *const *metadata,
                      struct hp_error *err)
{
    int listener = listen_for(setup);
    bool stays = adopts_orphans();
    pid_t child = -1;
    if (listener >= 0 && hp_setup_export(setup))
        child = stays ? (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0) : fork();
    if (child == 0)
        go_between(listener, wanted, metadata, stays);
    int status = 0, cause = errno;
    while (child > 0 && !stays && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (listener >= 0)
        close(listener);
    if (child < 0 || status != 0)
        return hp_fail(err,
                       "cannot start the recorder: %s; check the limits that 'ulimit -a' shows",
                       strerror(child < 0 ? cause : WEXITSTATUS(status)));
    return 0;
}
