/* sample_timing SCENARIO [WORD...]: programs whose rhythm misleads a sampler. They print the CPU
 * time of their functions. */
#include "../common.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static char **words;

/* Each part of a loop computes until the wall clock reaches `end`, and returns its CPU time. */
#define PART(name)                                                                                 \
    static NOINLINE double name(double end)                                                        \
    {                                                                                              \
        double begin = cpu_time();                                                                 \
        while (wall_time() < end)                                                                  \
            ARITHMETIC(1000);                                                                      \
        return cpu_time() - begin;                                                                 \
    }
PART(first)
PART(second)

static char zeros[1 << 15];

static int zero_device(void)
{
    static int zero;
    if (!zero)
        zero = open("/dev/zero", O_RDONLY);
    return zero;
}

#define KERNEL_PART(name)                                                                          \
    static NOINLINE double name(double end)                                                        \
    {                                                                                              \
        double begin = cpu_time();                                                                 \
        while (wall_time() < end)                                                                  \
            CHECK(syscall(SYS_read, zero_device(), zeros, sizeof zeros) > 0);                      \
        return cpu_time() - begin;                                                                 \
    }
KERNEL_PART(in_kernel)
KERNEL_PART(also_in_kernel)

static NOINLINE void steady(double seconds)
{
    SPIN(seconds);
}

static double tick_length(void)
{
    struct timespec length;
    CHECK(clock_getres(CLOCK_MONOTONIC_COARSE, &length) == 0);
    return (double)length.tv_nsec * 1e-9;
}

/* The wall time just after one of the kernel's ticks. The earliest of several, since the thread may
 * be off the CPU when one comes. */
static double time_of_a_tick(void)
{
    double tick = tick_length(), best = 1e300;
    for (int i = 0; i < 10; i++) {
        double coarse = read_clock(CLOCK_MONOTONIC_COARSE), next;
        while ((next = read_clock(CLOCK_MONOTONIC_COARSE)) == coarse)
            ARITHMETIC(100);
        if (wall_time() - next < best)
            best = wall_time() - next;
    }
    return read_clock(CLOCK_MONOTONIC_COARSE) + best + tick;
}

static void sleep_until(double time)
{
    long long ns = (long long)(time * 1e9);
    struct timespec until = {ns / 1000000000, ns % 1000000000};
    CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == 0);
}

/* Runs two parts in each tick, for `seconds` of CPU time. The three points, in ticks after a tick,
 * are where the loop wakes and where the parts end. */
static void loop_with_ticks(double (*one)(double), double (*other)(double), const double points[3],
                            double seconds)
{
    double tick = tick_length(), origin = time_of_a_tick(), one_s = 0, other_s = 0;
    while (one_s + other_s < seconds) {
        double at = origin + tick * (double)(long)((wall_time() - origin) / tick - points[0] + 0.9);
        if (points[2] - points[0] < 1)
            sleep_until(at + points[0] * tick);
        one_s += one(at + points[1] * tick);
        other_s += other(at + points[2] * tick);
    }
    printf("%s %f\n", one == first ? "first" : "in_kernel", one_s);
    printf("%s %f\n", other == second ? "second" : "also_in_kernel", other_s);
}

static void never_sleeps(void)
{
    loop_with_ticks(first, second, (double[]){0.25, 0.75, 1.25}, 2);
}

static void between_ticks(void)
{
    loop_with_ticks(first, second, (double[]){0.1, 0.4, 0.7}, 2);
    steady(0.3);
}

static void across_ticks(void)
{
    loop_with_ticks(first, second, (double[]){0.6, 0.85, 1.1}, 2);
}

static void kernel_between_ticks(void)
{
    loop_with_ticks(in_kernel, second, (double[]){0.6, 0.85, 1.1}, 3);
}

static void kernel_never_sleeps(void)
{
    loop_with_ticks(in_kernel, also_in_kernel, (double[]){0.25, 0.75, 1.25}, 2.5);
}

static double time_of_day(void)
{
    struct timeval now;
    CHECK(gettimeofday(&now, NULL) == 0);
    return (double)now.tv_sec + (double)now.tv_usec * 1e-6;
}

static NOINLINE void fixed_work(long rounds)
{
    ARITHMETIC(rounds);
}

static NOINLINE void spin_until(double time)
{
    while (time_of_day() < time)
        ARITHMETIC(1000);
}

/* Work that reads no clock, and then a spin until the next turn. The work begins just before a
 * tick, and takes about a third of one. */
static void work_then_spin(void)
{
    double tick = tick_length(), begin = cpu_time(), work_s = 0;
    fixed_work(1000000);
    long rounds = (long)(1e6 * tick / 3 / (cpu_time() - begin));
    double next = time_of_a_tick() - 0.1 * tick;
    next += time_of_day() - wall_time();
    for (begin = cpu_time(); cpu_time() < begin + 1.5;) {
        while (next < time_of_day())
            next += tick;
        spin_until(next);
        work_s -= cpu_time();
        fixed_work(rounds);
        work_s += cpu_time();
    }
    printf("fixed_work %f\nspin_until %f\n", work_s, cpu_time() - begin - work_s);
    steady(0.4);
}

static NOINLINE void more_fixed_work(long rounds)
{
    ARITHMETIC(rounds);
}

struct follower {
    int pipe[2];
    long rounds;
};

/* Its functions are equal, and it reads no clock in its loop. */
static void *follow(void *argument)
{
    const struct follower *follower = argument;
    for (char byte; read(follower->pipe[0], &byte, 1) == 1;) {
        fixed_work(follower->rounds);
        more_fixed_work(follower->rounds);
    }
    printf("fixed_work %f\nmore_fixed_work %f\n", cpu_time() / 2, cpu_time() / 2);
    return NULL;
}

/* Wakes a thread, at first shortly before a tick, which then works for most of a turn. */
static void lead(double ticks_per_turn)
{
    double tick = tick_length(), turn = ticks_per_turn * tick, shortest = 1;
    for (int i = 0; i < 10; i++) {
        double begin = cpu_time();
        fixed_work(100000);
        shortest = cpu_time() - begin < shortest ? cpu_time() - begin : shortest;
    }
    struct follower follower = {.rounds = (long)(1e5 * 0.38 * tick / shortest)};
    pthread_t thread;
    CHECK(pipe(follower.pipe) == 0 && pthread_create(&thread, NULL, follow, &follower) == 0);
    double origin = time_of_a_tick() - 0.25 * tick;
    for (int i = 0; i < 2 / turn; i++) {
        sleep_until(origin + turn * (double)(long)((wall_time() - origin) / turn + 1));
        CHECK(write(follower.pipe[1], "", 1) == 1);
    }
    CHECK(close(follower.pipe[1]) == 0 && pthread_join(thread, NULL) == 0);
}

static void follows_a_paced_thread(void)
{
    lead(1);
}

static void follows_a_drifting_thread(void)
{
    lead(1.004);
}

/* Paced by the clock, but at a rate that has nothing to do with the tick's. */
static void sleeps_out_of_step(void)
{
    double turn = 0.823 * tick_length(), origin = wall_time(), first_s = 0, second_s = 0;
    while (first_s + second_s < 1.2) {
        double at = origin + turn * (double)(long)((wall_time() - origin) / turn + 0.9);
        sleep_until(at);
        first_s += first(at + turn / 4);
        second_s += second(at + turn / 2);
    }
    printf("first %f\nsecond %f\n", first_s, second_s);
}

static NOINLINE void timed_work(int pieces)
{
    for (int i = 0; i < pieces && wall_time() > 0; i++)
        ARITHMETIC(1000);
}

/* Reads the clock in bursts, but takes no pace from it. */
static void times_itself(void)
{
    double timed_s = 0, fixed_s = 0;
    for (unsigned seed = 1; timed_s + fixed_s < 1.5;) {
        double begin = cpu_time();
        timed_work(100 + rand_r(&seed) % 500);
        double middle = cpu_time();
        fixed_work(100000 + rand_r(&seed) % 500000);
        timed_s += middle - begin;
        fixed_s += cpu_time() - middle;
    }
    printf("timed_work %f\nfixed_work %f\n", timed_s, fixed_s);
}

/* The steps' lengths vary, and are shorter than a tick or the sampling period. */
static void short_kernel_steps(void)
{
    double in_kernel_s = 0, second_s = 0;
    for (unsigned seed = 1; in_kernel_s + second_s < 2;) {
        double length = 1e-3 * (0.5 + (double)rand_r(&seed) / RAND_MAX);
        in_kernel_s += in_kernel(wall_time() + 1.4 * length);
        second_s += second(wall_time() + 0.6 * length);
    }
    printf("in_kernel %f\nsecond %f\n", in_kernel_s, second_s);
}

static NOINLINE double one_system_call(void)
{
    const size_t length = 256 << 20;
    double begin = cpu_time();
    long memory = syscall(SYS_mmap, NULL, length, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0L);
    CHECK(memory != -1 && syscall(SYS_munmap, memory, length) == 0);
    return cpu_time() - begin;
}

static void long_system_calls(void)
{
    double call_s = 0, second_s = 0;
    while (call_s < 1) {
        call_s += one_system_call();
        second_s += second(wall_time() + 0.05);
    }
    printf("one_system_call %f\nsecond %f\n", call_s, second_s);
}

static void *run_in_kernel(void *sum)
{
    *(double *)sum += in_kernel(wall_time() + 0.3e-3);
    return NULL;
}

static void *run_second(void *sum)
{
    *(double *)sum += second(wall_time() + 0.6e-3);
    return NULL;
}

static void short_threads(void)
{
    double sums[2] = {0};
    for (int i = 0; sums[0] + sums[1] < 2; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, i % 2 ? run_second : run_in_kernel, &sums[i % 2]) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    printf("in_kernel %f\nsecond %f\n", sums[0], sums[1]);
}

static void *wait_then_work(void *sums)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    sleep_for(0.3);
    pthread_mutex_lock(&turn);
    ((double *)sums)[0] += in_kernel(wall_time() + 6e-3);
    ((double *)sums)[1] += second(wall_time() + 6e-3);
    pthread_mutex_unlock(&turn);
    return NULL;
}

/* They live long enough for the recorder to see them, but run only briefly. */
static void waiting_threads(void)
{
    double sums[2] = {0};
    pthread_t threads[200];
    for (int i = 0; i < 200; i++)
        CHECK(pthread_create(&threads[i], NULL, wait_then_work, sums) == 0);
    for (int i = 0; i < 200; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    printf("in_kernel %f\nsecond %f\n", sums[0], sums[1]);
}

static void *run_across_ticks(void *unused)
{
    across_ticks();
    return unused;
}

static void paced_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_across_ticks, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

/* Whether a sleep ends with EINTR is a matter of microseconds, so there are very many. */
static void short_sleeps(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (double end = cpu_time() + 0.5; cpu_time() < end;)
        CHECK(syscall(SYS_nanosleep, &(struct timespec){0, 10000}, NULL) == 0);
    steady(0.3);
}

static void *echo(void *end)
{
    for (char byte; read(*(int *)end, &byte, 1) == 1;)
        CHECK(write(*(int *)end, &byte, 1) == 1);
    return NULL;
}

static bool is_told_to_go_on(void)
{
    char byte;
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0 && read(0, &byte, 1) >= 0;
}

/* Computes, plays ping-pong with a thread, and computes again, each until a byte comes in. */
static void ping_pong(void)
{
    int ends[2];
    pthread_t thread;
    while (!is_told_to_go_on())
        steady(0.01);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(pthread_create(&thread, NULL, echo, &ends[1]) == 0);
    for (char byte = 0; !is_told_to_go_on();)
        CHECK(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
    close(ends[0]);
    CHECK(pthread_join(thread, NULL) == 0);
    while (!is_told_to_go_on())
        steady(0.01);
}

static void on_urgent(int number)
{
    (void)number;
}

static NOINLINE double with_signals_blocked(double end)
{
    sigset_t all, before;
    sigfillset(&all);
    double begin = cpu_time();
    CHECK(sigprocmask(SIG_BLOCK, &all, &before) == 0);
    while (wall_time() < end)
        ARITHMETIC(1000);
    CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
    return cpu_time() - begin;
}

static void blocks_the_signal(void)
{
    double blocked_s = 0, second_s = 0;
    signal(SIGURG, on_urgent);
    steady(0.2);
    while (blocked_s + second_s < 2) {
        blocked_s += with_signals_blocked(wall_time() + 0.025);
        second_s += second(wall_time() + 0.04);
    }
    printf("with_signals_blocked %f\nsecond %f\n", blocked_s, second_s);
}

static void filter_perf_events(unsigned answer)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, answer),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
}

/* Runs a command, in which perf_event_open fails or kills. */
static void refuse(void)
{
    filter_perf_events(SECCOMP_RET_ERRNO | EACCES);
    CHECK(execvp(words[0], words) == 0);
}

static void forbid(void)
{
    filter_perf_events(SECCOMP_RET_KILL_PROCESS);
    CHECK(execvp(words[0], words) == 0);
}

/* Then it computes with a handler for the sample signal, but without hprof. */
static void leaves_hprof(void)
{
    steady(0.3);
    CHECK(execve("/proc/self/exe", (char *[]){"", "counts_signals", NULL}, (char *[]){NULL}) == 0);
}

static volatile sig_atomic_t signal_count;

static void count_signal(int number)
{
    (void)number;
    signal_count++;
}

static void counts_signals(void)
{
    steady(0.01);
    signal(SIGURG, count_signal);
    steady(0.1);
    printf("%d\n", signal_count);
}

static void forbids_later(void)
{
    filter_perf_events(SECCOMP_RET_KILL_PROCESS);
    CHECK(prctl(PR_TASK_PERF_EVENTS_DISABLE) == 0);
    never_sleeps();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"never_sleeps", never_sleeps},
        {"between_ticks", between_ticks},
        {"across_ticks", across_ticks},
        {"kernel_between_ticks", kernel_between_ticks},
        {"kernel_never_sleeps", kernel_never_sleeps},
        {"work_then_spin", work_then_spin},
        {"follows_a_paced_thread", follows_a_paced_thread},
        {"follows_a_drifting_thread", follows_a_drifting_thread},
        {"times_itself", times_itself},
        {"sleeps_out_of_step", sleeps_out_of_step},
        {"short_kernel_steps", short_kernel_steps},
        {"long_system_calls", long_system_calls},
        {"short_threads", short_threads},
        {"waiting_threads", waiting_threads},
        {"paced_thread", paced_thread},
        {"short_sleeps", short_sleeps},
        {"ping_pong", ping_pong},
        {"blocks_the_signal", blocks_the_signal},
        {"leaves_hprof", leaves_hprof},
        {"counts_signals", counts_signals},
        {"refuse", refuse},
        {"forbid", forbid},
        {"forbids_later", forbids_later},
        {0},
    };
    const struct scenario *scenario = find_scenario(scenarios, argc, argv);
    words = argv + 2;
    scenario->run();
    return 0;
}
