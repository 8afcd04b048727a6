/* unharmed SCENARIO: looks at what a profiler could disturb, while it uses enough CPU time to be
 * sampled. It checks what is known in advance, and prints what must merely be as without hprof. */
#include "../common.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

static NOINLINE void *work(void *result)
{
    SPIN(0.1);
    return result;
}

static void in_thread(void *(*routine)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *keep_errno(void *result)
{
    CHECK(errno == 0);
    errno = EDOM;
    work(NULL);
    CHECK(*(volatile int *)&errno == EDOM);
    return result;
}

static void error_numbers(void)
{
    keep_errno(NULL);
    in_thread(keep_errno);
    CHECK(dlerror() == NULL);
}

static void *list_descriptors(void *result)
{
    work(NULL);
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder != NULL);
    for (struct dirent *entry; (entry = readdir(folder));)
        printf("%s ", entry->d_name);
    closedir(folder);
    return result;
}

static void descriptors(void)
{
    list_descriptors(NULL);
    in_thread(list_descriptors);
}

static void closes_descriptors(void)
{
    enum {
        FILES = 8
    };
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    for (int i = 0; i < FILES; i++) {
        int fd = memfd_create("own", 0);
        CHECK(fd == 3 + i && write(fd, "ab", 2) == 2 && lseek(fd, 1, SEEK_SET) == 1);
    }
    work(NULL);
    in_thread(work);
    for (int fd = 3; fd < 3 + FILES; fd++)
        CHECK(lseek(fd, 0, SEEK_CUR) == 1 && lseek(fd, 0, SEEK_END) == 2);
}

static void *idle(void *result)
{
    pause();
    return result;
}

/* The new threads use no descriptor, so the program may take any number meanwhile. */
static void takes_descriptor_3(void)
{
    CHECK(dup2(open("/dev/null", O_WRONLY), 100) == 100 && close(3) == 0);
    for (int i = 0; i < 40; i++) {
        CHECK(pthread_create(&(pthread_t){0}, NULL, idle, NULL) == 0);
        sleep_for(i % 10 * 1e-5);
        CHECK(dup2(100, 3) == 3);
        sleep_for(0.002);
        CHECK(write(3, "x", 1) == 1 && close(3) == 0);
    }
    work(NULL);
}

static void work_in_destructor(void *value)
{
    work(value);
}

static void *set_key(void *result)
{
    static pthread_key_t key;
    CHECK(pthread_key_create(&key, work_in_destructor) == 0);
    CHECK(pthread_setspecific(key, &key) == 0);
    return result;
}

static void key_destructor(void)
{
    in_thread(set_key);
}

static void count_signal(int number)
{
    (void)number;
    caught++;
}

static void handle(int number)
{
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
}

static void children(void)
{
    handle(SIGCHLD);
    work(NULL);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD && !caught);
}

static void *print_signals(void *result)
{
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        printf("%d: default %d, ignored %d, blocked %d\n", number, action.sa_handler == SIG_DFL,
               action.sa_handler == SIG_IGN, sigismember(&mask, number));
    }
    return result;
}

static void dispositions(void)
{
    print_signals(NULL);
    for (int number = 1; number < 32; number++) {
        if (number == SIGKILL || number == SIGSTOP)
            continue;
        void (*before)(int) = signal(number, count_signal);
        CHECK(before == SIG_DFL || before == SIG_IGN);
        CHECK(signal(number, before) == count_signal);
    }
    work(NULL);
    print_signals(NULL);
}

static char *guarded;

static void lift_guard(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    caught += info->si_addr == guarded;
    mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

static void own_sigsegv(void)
{
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = lift_guard, .sa_flags = SA_SIGINFO},
              NULL);
    for (int i = 0; i < 5000; i++) {
        mprotect(guarded, 1, PROT_NONE);
        *(volatile char *)guarded = 1;
    }
    work(NULL);
    CHECK(caught == 5000);
}

static void own_sigprof(void)
{
    handle(SIGPROF);
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 20000}, NULL) == 0);
    while (!caught)
        ARITHMETIC(1000);
    work(NULL);
    CHECK(caught == 1);
}

static void catch_three(int number)
{
    handle(number);
    for (int i = 0; i < 3; i++)
        kill(getpid(), number);
    work(NULL);
    CHECK(caught == 3);
}

static void own_sigurg(void)
{
    catch_three(SIGURG);
}

static void own_sigterm(void)
{
    catch_three(SIGTERM);
    exit(7);
}

/* The usual way to wait for a signal without a race: block it, handle it, and then suspend. */
static void awaits_sigurg(void)
{
    sigset_t urgent, before;
    work(NULL);
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    sigprocmask(SIG_BLOCK, &urgent, &before);
    handle(SIGURG);
    kill(getpid(), SIGURG);
    in_thread(print_signals);
    CHECK(caught == 0);
    while (!caught)
        sigsuspend(&before);
    CHECK(caught == 1);
}

static void blocks_everything(void)
{
    sigset_t all, pending;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    kill(getpid(), SIGTERM);
    work(NULL);
    in_thread(work);
    print_signals(NULL);
    in_thread(print_signals);
    CHECK(sigwaitinfo(&all, NULL) == SIGTERM);
    CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

/* A sample can only interrupt a sleep that it meets on its way in, so there are many short ones. */
static void sleeps(void)
{
    sem_t never;
    sem_init(&never, 0, 0);
    for (int i = 0; i < 1000; i++) {
        struct timespec until;
        ARITHMETIC(10000);
        sleep_for(1e-6);
        CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, NULL) == 0);
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += until.tv_nsec < 999000000 ? 20000 : 0;
        CHECK(sem_timedwait(&never, &until) == -1 && errno == ETIMEDOUT);
    }
    pthread_t busy;
    double begin = wall_time();
    CHECK(pthread_create(&busy, NULL, work, NULL) == 0);
    CHECK(poll(NULL, 0, 200) == 0 && wall_time() - begin >= 0.2);
    pthread_join(busy, NULL);
}

static void *exit_with_9(void *result)
{
    work(result);
    exit(9);
}

static void exits_in_a_thread(void)
{
    in_thread(exit_with_9);
}

static void outlives_main_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_exit(NULL);
}

static void *work_until_cancelled(void *result)
{
    work(result);
    pthread_testcancel();
    return result;
}

static void cancels_a_thread(void)
{
    pthread_t thread;
    void *result = NULL;
    CHECK(pthread_create(&thread, NULL, work_until_cancelled, NULL) == 0);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
}

static void helper_is_killed(void)
{
    pthread_t helper;
    sigset_t all;
    CHECK(pthread_create(&helper, NULL, idle, NULL) == 0);
    work(NULL);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    kill(getpid(), SIGTERM);
    pthread_join(helper, NULL);
}

static void execs(void)
{
    work(NULL);
    execl("/proc/self/exe", "unharmed", "dispositions", NULL);
    CHECK(!"exec failed");
}

static void use_much_stack(int number)
{
    volatile char frame[2 << 20];
    for (size_t i = sizeof frame; i > 0; i -= 1024)
        frame[i - 1] = 1;
    caught = number * frame[1023];
}

/* It has no alternate stack of its own, so the handler expects the room of the usual one. */
static void large_handler(void)
{
    struct sigaction action = {.sa_handler = use_much_stack, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0 && caught == SIGUSR1);
    work(NULL);
}

static void note_signal(int number)
{
    caught = number;
}

/* As Python's subprocess module does. */
static void vfork_resets_handlers(void)
{
    signal(SIGURG, note_signal);
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t child = vfork();
    if (child == 0)
        _exit(signal(SIGURG, SIG_DFL) == SIG_ERR);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    CHECK(waitpid(child, NULL, 0) == child && raise(SIGURG) == 0 && caught == SIGURG);
    work(NULL);
}

static int work_in_c11_thread(void *unused)
{
    return work(unused) ? 0 : 42;
}

static void c11_thread(void)
{
    thrd_t thread;
    int result = 0;
    CHECK(thrd_create(&thread, work_in_c11_thread, NULL) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == 42);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"errno", error_numbers},
        {"descriptors", descriptors},
        {"closes_descriptors", closes_descriptors},
        {"takes_descriptor_3", takes_descriptor_3},
        {"key_destructor", key_destructor},
        {"children", children},
        {"dispositions", dispositions},
        {"own_sigsegv", own_sigsegv},
        {"own_sigprof", own_sigprof},
        {"own_sigurg", own_sigurg},
        {"own_sigterm", own_sigterm},
        {"awaits_sigurg", awaits_sigurg},
        {"blocks_everything", blocks_everything},
        {"sleeps", sleeps},
        {"exits_in_a_thread", exits_in_a_thread},
        {"outlives_main_thread", outlives_main_thread},
        {"cancels_a_thread", cancels_a_thread},
        {"helper_is_killed", helper_is_killed},
        {"execs", execs},
        {"large_handler", large_handler},
        {"vfork_resets_handlers", vfork_resets_handlers},
        {"c11_thread", c11_thread},
        {0},
    };
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
