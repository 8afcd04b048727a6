/* Serial programs that get in the way of counters, and check that they are unharmed. */
#include "counters.h"

#include <fcntl.h>
#include <papi.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/wait.h>

enum {
    PAGES = 10000,
    MAX_DESCRIPTORS = 256
};

static NOINLINE void fault(void)
{
    TOUCH_SLOWLY(PAGES, 0.2);
}

static NOINLINE void spin(void)
{
    SPIN(0.1);
}

static void plain(void)
{
    spin();
    fault();
    for (int i = 0; i < 100; i++)
        sleep_for(0.0002);
}

static int count_descriptors(int below)
{
    int count = 0;
    for (int fd = 3; fd < below; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

/* Run with a limit of MAX_DESCRIPTORS. Puts a pipe in the place of every descriptor, and then
 * expects each to be there still, and nothing to have been read from it. */
static void replaces_descriptors(void)
{
    CHECK(count_descriptors(MAX_DESCRIPTORS / 2) == 0 && count_descriptors(MAX_DESCRIPTORS) > 0);
    int ends[2];
    char text[64];
    CHECK(pipe(ends) == 0 && write(ends[1], "the program's own", 17) == 17);
    bool replaced[MAX_DESCRIPTORS] = {0};
    for (int fd = ends[1] + 1; fd < MAX_DESCRIPTORS; fd++)
        replaced[fd] = fcntl(fd, F_GETFD) >= 0 && dup2(ends[0], fd) == fd;
    spin();
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        CHECK(!replaced[fd] || fcntl(fd, F_GETFD) == 0);
    CHECK(read(ends[0], text, sizeof text) == 17);
    for (int fd = 3; fd < MAX_DESCRIPTORS; fd++)
        close(fd);
    spin();
    fault();
}

static long long count_with_papi(const char *event)
{
    int set = PAPI_NULL;
    long long count = -1;
    CHECK(PAPI_is_initialized() == PAPI_NOT_INITED);
    CHECK(PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT);
    CHECK(PAPI_create_eventset(&set) == PAPI_OK && set == 0);
    CHECK(PAPI_add_named_event(set, event) == PAPI_OK && PAPI_start(set) == PAPI_OK);
    fault();
    items += PAGES;
    CHECK(PAPI_stop(set, &count) == PAPI_OK);
    PAPI_shutdown();
    return count;
}

static void *fault_on_thread(void *unused)
{
    fault();
    return unused;
}

static void uses_papi(void)
{
    register_items();
    printf("%lld\n", count_with_papi(getenv("OWN_EVENT")));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fault_on_thread, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void *touch_a_few(void *unused)
{
    TOUCH(50);
    return unused;
}

static void many_threads(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    for (int round = 0; round < 100; round++) {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++)
            CHECK(pthread_create(&threads[i], &small, touch_a_few, NULL) == 0);
        for (int i = 0; i < 8; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
    }
    CHECK(count_descriptors(MAX_DESCRIPTORS) <= 2);
}

static pthread_barrier_t all_started;

static void *await_the_others(void *unused)
{
    pthread_barrier_wait(&all_started);
    pthread_barrier_wait(&all_started);
    return unused;
}

/* More threads than hprof may spend descriptors on. */
static void live_threads(void)
{
    pthread_t threads[100];
    pthread_barrier_init(&all_started, NULL, 101);
    for (int i = 0; i < 100; i++)
        CHECK(pthread_create(&threads[i], NULL, await_the_others, NULL) == 0);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < MAX_DESCRIPTORS / 2; i++)
        CHECK(open("/dev/null", O_RDONLY) >= 0);
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < 100; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static NOINLINE void fault_in_child(void)
{
    TOUCH_SLOWLY(PAGES, 0.2);
}

static void forks(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        fault_in_child();
        _exit(0);
    }
    fault();
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* It holds libsde's lock for much of the time. */
static NOINLINE void increment(void *counter, long long times)
{
    for (long long i = 0; i < times; i++) {
        papi_sde_inc_counter(counter, 1);
        ARITHMETIC(10);
    }
}

static void created_event(void)
{
    void *counter;
    CHECK(papi_sde_create_counter(register_items(), "created", PAPI_SDE_DELTA, &counter) == SDE_OK);
    spin();
    increment(counter, 4000000);
    spin();
}

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static long long read_guarded(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&guard);
    long long value = items;
    pthread_mutex_unlock(&guard);
    return value;
}

/* A sample that called the callback would wait for itself. */
static void callback_event(void)
{
    papi_sde_register_counter_cb(papi_sde_init("planted"), "guarded", PAPI_SDE_RO | PAPI_SDE_DELTA,
                                 PAPI_SDE_long_long, read_guarded, NULL);
    pthread_mutex_lock(&guard);
    items = 1234;
    spin();
    pthread_mutex_unlock(&guard);
}

static void odd_events(void)
{
    static double residual = 0.5;
    papi_handle_t library = register_items();
    papi_sde_register_counter(library, "residual", PAPI_SDE_RO | PAPI_SDE_INSTANT, PAPI_SDE_double,
                              &residual);
    items = 55;
    spin();
    papi_sde_unregister_counter(library, "items");
    spin();
}

static const struct scenario scenarios[] = {
    {"plain", plain},
    {"replaces_descriptors", replaces_descriptors},
    {"uses_papi", uses_papi},
    {"many_threads", many_threads},
    {"live_threads", live_threads},
    {"forks", forks},
    {"created_event", created_event},
    {"callback_event", callback_event},
    {"odd_events", odd_events},
    {0},
};

int main(int argc, char **argv)
{
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
