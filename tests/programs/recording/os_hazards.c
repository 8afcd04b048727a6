/* Uses of the C library that an interposer could break. Each checks itself. Some go beyond what
 * POSIX promises of handlers and of vfork, as real programs do.
 * NOLINTBEGIN(bugprone-signal-handler, clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
#include "../common.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* An allocator that locks, as most do, and that runs before any constructor. */
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
static pthread_mutex_t allocator_lock = PTHREAD_MUTEX_INITIALIZER;

void *malloc(size_t size)
{
    pthread_mutex_lock(&allocator_lock);
    void *memory = __libc_malloc(size);
    pthread_mutex_unlock(&allocator_lock);
    return memory;
}

void *calloc(size_t count, size_t size)
{
    pthread_mutex_lock(&allocator_lock);
    void *memory = __libc_calloc(count, size);
    pthread_mutex_unlock(&allocator_lock);
    return memory;
}

static void before_all_constructors(void)
{
    free(calloc(1, 1));
    CHECK(pipe(ends) == 0 && close(open("/dev/null", O_RDONLY)) == 0);
}

__attribute__((used,
               section(".preinit_array"))) static void (*early)(void) = before_all_constructors;

static void count_cleanup(void *count)
{
    ++*(int *)count;
}

static void *read_for_ever(void *count)
{
    char byte;
    pthread_cleanup_push(count_cleanup, count);
    CHECK(read(ends[0], &byte, 1) == 2);
    pthread_cleanup_pop(0);
    return NULL;
}

static void *wait_for_ever(void *count)
{
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cleanup_push(count_cleanup, count);
    while (pthread_cond_wait(&never, &own) == 0)
        continue;
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancellation(void)
{
    int cleanups = 0;
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        void *value = NULL;
        pthread_create(&thread, NULL, i % 2 ? read_for_ever : wait_for_ever, &cleanups);
        usleep(500 * (unsigned)i);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &value) == 0);
        CHECK(value == PTHREAD_CANCELED);
    }
    CHECK(cleanups == 10);
}

static sigjmp_buf jump_target;
static volatile sig_atomic_t jumps_left;

static void write_and_jump(int number)
{
    (void)number;
    int saved_errno = errno;
    if (write(-1, "", 1) != -1)
        _exit(1);
    errno = saved_errno;
    if (jumps_left > 0) {
        jumps_left--;
        siglongjmp(jump_target, 1);
    }
}

static NOINLINE void after_jumps(void)
{
    SPIN(0.2);
}

/* The signals land in blocked calls, in quick ones, and in hprof's work around both. */
static void jumps(void)
{
    char byte;
    jumps_left = 400;
    signal(SIGALRM, write_and_jump);
    if (!sigsetjmp(jump_target, 1))
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    while (jumps_left > 0) {
        if (jumps_left % 4 == 1)
            CHECK(read(ends[0], &byte, 1) == -1);
        CHECK(write(ends[1], "", 0) == 0);
        usleep(1);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    /* The loop may meet no tick, and the next sample then inherits up to 30 ms of its time. */
    SPIN(0.03);
    after_jumps();
}

static void *die_holding(void *robust)
{
    pthread_mutex_lock(robust);
    return NULL;
}

static void kinds_of_mutex(void)
{
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, robust;
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    CHECK(pthread_mutex_lock(&checked) == 0);
    CHECK(pthread_mutex_lock(&checked) == EDEADLK);
    CHECK(pthread_mutex_lock(&recursive) == 0 && pthread_mutex_lock(&recursive) == 0);
    CHECK(pthread_mutex_unlock(&recursive) == 0 && pthread_mutex_unlock(&recursive) == 0);
    CHECK(pthread_mutex_unlock(&recursive) == EPERM);

    pthread_mutexattr_t attributes;
    pthread_t thread;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    pthread_create(&thread, NULL, die_holding, &robust);
    pthread_join(thread, NULL);
    CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD && pthread_mutex_unlock(&robust) == 0);
    CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
    CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}

#ifdef __x86_64__
/* The old kind of condition is one pointer, so the new functions would write past it. */
__asm__(".symver old_wait,pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver old_signal,pthread_cond_signal@GLIBC_2.2.5");
int old_wait(void *condition, pthread_mutex_t *lock);
int old_signal(void *condition);
#else
#define old_wait pthread_cond_wait
#define old_signal pthread_cond_signal
#endif

static pthread_cond_t conditions[2];
static int turn;

static void *wake_both(void *unused)
{
    for (int i = 0; i < 2; i++) {
        usleep(20000);
        pthread_mutex_lock(&mutex);
        turn++;
        CHECK((i ? pthread_cond_signal(&conditions[1]) : old_signal(&conditions[0])) == 0);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void both_kinds_of_condition(void)
{
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, wake_both, NULL);
    while (turn < 1)
        CHECK(old_wait(&conditions[0], &mutex) == 0);
    while (turn < 2)
        CHECK(pthread_cond_wait(&conditions[1], &mutex) == 0);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
}

static void child_of_vfork(void)
{
    int fd = open("parent.dat", O_WRONLY | O_CREAT, 0604), status;
    struct stat file;
    CHECK(fstat(fd, &file) == 0 && (file.st_mode & 0700) == 0600);
    CHECK(write(fd, "ab", 2) == 2);
    pid_t child = vfork();
    if (child == 0) {
        close(fd);
        if (open("child.dat", O_WRONLY | O_CREAT, 0600) != fd || write(fd, "child", 5) != 5)
            _exit(1);
        usleep(2000);
        execl("/bin/true", "true", (char *)NULL);
        _exit(1);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(write(fd, "c", 1) == 1);
}

/* Each of these is a function's first call, which is when hprof looks it up. */
static void errors_stay(void)
{
    char text[8];
    CHECK(dlopen("libthere-is-none.so", RTLD_NOW) == NULL);
    errno = EDOM;
    FILE *stream = fmemopen(text, sizeof text, "w");
    CHECK(fputs("a", stream) >= 0 && fwrite(NULL, 0, 0, NULL) == 0 && fflush(NULL) == 0);
    CHECK(nanosleep(&(struct timespec){0, 1000000}, NULL) == 0 && errno == EDOM);
    CHECK(fsync(12345) == -1 && errno == EBADF);
    CHECK(fopen("/there/is/none", "r") == NULL && errno == ENOENT);
    CHECK(dlerror() != NULL);
}

static void leave(int number)
{
    (void)number;
    exit(0);
}

int main(void)
{
    errors_stay();
    cancellation();
    jumps();
    kinds_of_mutex();
    both_kinds_of_condition();
    child_of_vfork();
    puts("right");
    signal(SIGALRM, leave);
    ualarm(50000, 0);
    for (;;)
        pause();
}
/* NOLINTEND(bugprone-signal-handler, clang-analyzer-*.vfork, clang-analyzer-unix.Vfork) */
