/* Preload that makes a test node's clocks wrong, as "OFFSET PPM T0 WALL" in /run/node/clock says.
 * A monotonic time t becomes t + PPM * 1e-6 * (t - T0), and wall time is WALL seconds ahead.
 * The kernel's own clocks stay true, so an absolute deadline is off by as much. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

#define SECOND 1000000000LL

static int (*real)(clockid_t, struct timespec *);
static double ppm, wall_s;
static long long t0;

__attribute__((constructor)) static void init(void)
{
    *(void **)&real = dlsym(RTLD_NEXT, "clock_gettime");
    FILE *file = fopen("/run/node/clock", "re");
    if (!file)
        return;
    if (fscanf(file, "%*s %lf %lld %lf", &ppm, &t0, &wall_s) != 3)
        ppm = wall_s = 0;
    fclose(file);
}

static long long error_ns(clockid_t id, long long t)
{
    switch (id) {
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
        return (long long)((double)(t - t0 * SECOND) * ppm * 1e-6);
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
        return (long long)(wall_s * SECOND);
    default:
        return 0;
    }
}

int clock_gettime(clockid_t id, struct timespec *now)
{
    if (!real) /* called from an earlier constructor */
        init();
    if (real(id, now) != 0)
        return -1;
    long long t = now->tv_sec * SECOND + now->tv_nsec;
    t += error_ns(id, t);
    *now = (struct timespec){t / SECOND, t % SECOND};
    return 0;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    struct timespec exact;
    if (clock_gettime(CLOCK_REALTIME, &exact) != 0)
        return -1;
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *out)
{
    struct timespec now;
    if (clock_gettime(CLOCK_REALTIME, &now) != 0)
        return -1;
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}
