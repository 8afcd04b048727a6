/* serial SCENARIO: programs without MPI whose time goes to known places. */
#include "../common.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static NOINLINE void arithmetic(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void page_faults(double seconds)
{
    const size_t length = 4 << 20, page = (size_t)getpagesize();
    for (double end = cpu_time() + seconds; cpu_time() < end;) {
        char *memory =
            mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(memory != MAP_FAILED);
        madvise(memory, length, MADV_NOHUGEPAGE);
        for (size_t at = 0; at < length; at += page)
            ((volatile char *)memory)[at] = 1;
        munmap(memory, length);
    }
}

static NOINLINE void system_calls(double seconds)
{
    static char buffer[1 << 16];
    int zero = open("/dev/zero", O_RDONLY);
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        for (int i = 0; i < 100; i++)
            CHECK(read(zero, buffer, sizeof buffer) > 0);
    close(zero);
}

/* Prints the time for which other programs kept it off the CPU, since that adds to its sleep. */
static void thirds(void)
{
    double wall = wall_time(), cpu = cpu_time();
    arithmetic(1);
    page_faults(1);
    sleep_for(1);
    printf("%f\n", (wall_time() - wall) - (cpu_time() - cpu) - 1);
}

/* Prints its time off the CPU, which tells how busy the machine was. */
static void kernel_neighbours(void)
{
    double wall = wall_time(), cpu = cpu_time();
    for (int i = 0; i < 5; i++) {
        system_calls(0.2);
        if (i % 2) /* a call that is long enough to be traced */
            usleep(1000);
        arithmetic(0.2);
    }
    printf("off_cpu %f\n", (wall_time() - wall) - (cpu_time() - cpu));
}

static NOINLINE void on_one_thread(void)
{
    SPIN(2);
}

static NOINLINE void *on_eight_threads(void *unused)
{
    SPIN(0.25);
    return unused;
}

static void threads(void)
{
    pthread_t team[8];
    on_one_thread();
    for (int i = 0; i < 8; i++)
        CHECK(pthread_create(&team[i], NULL, on_eight_threads, NULL) == 0);
    for (int i = 0; i < 8; i++)
        pthread_join(team[i], NULL);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static void idle_helpers(void)
{
    pthread_t helper;
    for (int i = 0; i < 16; i++)
        CHECK(pthread_create(&helper, NULL, idle, NULL) == 0);
    arithmetic(0.5);
}

static NOINLINE void cheap_caller(void)
{
    arithmetic(0.2);
}

static NOINLINE void expensive_caller(void)
{
    arithmetic(0.6);
}

static NOINLINE void recursive(int depth)
{
    SPIN(0.1);
    if (depth > 1)
        recursive(depth - 1);
}

static void pong(int depth);

static NOINLINE void ping(int depth)
{
    SPIN(0.1);
    pong(depth);
}

static NOINLINE void pong(int depth)
{
    SPIN(0.1);
    if (depth > 1)
        ping(depth - 1);
}

static void call_graph(void)
{
    cheap_caller();
    expensive_caller();
    recursive(4);
    ping(2);
}

static void brief(void)
{
    arithmetic(0.3);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"thirds", thirds},
        {"kernel_neighbours", kernel_neighbours},
        {"threads", threads},
        {"idle_helpers", idle_helpers},
        {"call_graph", call_graph},
        {"brief", brief},
        {0},
    };
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
