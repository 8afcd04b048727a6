/* footprint SCENARIO [COUNT]: needs its memory, mappings, timers or allocator for itself. */
#include "../common.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    STACK_BYTES = 64 * 1024
};

static long count;
static pthread_barrier_t all_started;

static long count_lines(const char *path)
{
    static char text[1 << 16];
    long lines = 0;
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    while (fgets(text, sizeof text, file))
        lines++;
    fclose(file);
    return lines;
}

static long status_kib(const char *key)
{
    char line[256];
    long value = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            value = strtol(line + strlen(key), NULL, 10);
    fclose(file);
    return value;
}

static long count_arenas(void)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    malloc_info(0, file);
    fclose(file);
    long arenas = 0;
    for (const char *at = text; (at = strstr(at, "<heap nr=")); at++)
        arenas++;
    free(text);
    return arenas;
}

static void print_use(void)
{
    printf("%ld %ld %ld %ld\n", status_kib("VmSize:"), count_lines("/proc/self/maps"),
           status_kib("VmRSS:"), count_arenas());
}

static NOINLINE void *work_and_stay(void *is_brief)
{
    if (!is_brief) {
        SPIN(0.01);
        sleep_for(0.001);
    }
    pthread_barrier_wait(&all_started);
    pause();
    return NULL;
}

static void start_threads(void *is_brief)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_barrier_init(&all_started, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&(pthread_t){0}, &attributes, work_and_stay, is_brief) == 0);
    pthread_barrier_wait(&all_started);
}

/* Prints KiB of address space, mappings, resident KiB and arenas, before and after. */
static void threads(void)
{
    print_use();
    start_threads(NULL);
    print_use();
}

static void brief_threads(void)
{
    print_use();
    start_threads(&count);
    print_use();
}

static void locked(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        exit(77);
    threads();
}

static void locks_later(void)
{
    start_threads(&count);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    printf("%ld\n", status_kib("VmLck:"));
}

/* After its threads have started, it needs 7/8 of what `ulimit -v` left it. */
static void nearly_all_memory(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY);
    start_threads(&count);
    size_t size = (limit.rlim_cur - (size_t)count * (STACK_BYTES + 4096)) / 8 * 7;
    CHECK(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    puts("ok");
}

static void own_timer(void)
{
    timer_t timer;
    start_threads(&count);
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    puts("ok");
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"threads", threads},
        {"brief_threads", brief_threads},
        {"locked", locked},
        {"nearly_all_memory", nearly_all_memory},
        {"own_timer", own_timer},
        {"locks_later", locks_later},
        {0},
    };
    count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
