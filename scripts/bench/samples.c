/* samples compute | threads | switches WORK_NS: prints the nanoseconds that one unit takes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    SECOND = 1000000000,
    THREADS = 3000,
    /* A longer pause is another process's turn, and a shorter one is the loop itself. */
    MIN_INTERRUPTION_NS = 1000,
    MAX_INTERRUPTION_NS = 200000,
};

static long work_ns;

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* What interrupts and signal handlers take of one second. */
static long compute(void)
{
    long lost_ns = 0;
    for (long last = now_ns(), end = last + SECOND, now; last < end; last = now) {
        now = now_ns();
        if (now - last > MIN_INTERRUPTION_NS && now - last < MAX_INTERRUPTION_NS)
            lost_ns += now - last;
    }
    return lost_ns;
}

static void *do_nothing(void *unused)
{
    return unused;
}

static long threads(void)
{
    long begin = now_ns();
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
            abort();
    }
    return (now_ns() - begin) / THREADS;
}

static int take_turn(int end)
{
    char byte = 0;
    for (long until = now_ns() + work_ns; now_ns() < until;)
        continue;
    return send(end, &byte, 1, MSG_NOSIGNAL) == 1 && recv(end, &byte, 1, 0) == 1;
}

static void *answer(void *end)
{
    char byte;
    for (int more = recv(*(int *)end, &byte, 1, 0) == 1; more;)
        more = take_turn(*(int *)end);
    return NULL;
}

/* What a turn of one of two threads takes beyond its work. */
static long switches(void)
{
    int ends[2];
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
        pthread_create(&thread, NULL, answer, &ends[1]) != 0)
        abort();
    long begin = now_ns(), turns = 0;
    for (; !turns || now_ns() - begin < SECOND; turns += 2)
        if (!take_turn(ends[0]))
            abort();
    long turn_ns = (now_ns() - begin) / turns;
    close(ends[0]);
    pthread_join(thread, NULL);
    return turn_ns - work_ns;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    work_ns = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    long ns = strcmp(argv[1], "compute") == 0   ? compute()
              : strcmp(argv[1], "threads") == 0 ? threads()
                                                : switches();
    printf("loop_ns %ld\n", ns);
    return 0;
}
