/* Calls of the C library, in known numbers. Blocking cannot be planted exactly on a busy machine,
 * so the program measures it, and prints lines of "NAME SECONDS". */
#include "../common.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define TIMED(name, call)                                                                          \
    do {                                                                                           \
        double begin_ = wall_time();                                                               \
        call;                                                                                      \
        printf(name " %.6f\n", wall_time() - begin_);                                              \
    } while (0)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t lock_taken;
static int ends[2];

static pthread_t start(void *(*routine)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, NULL) == 0);
    return thread;
}

static NOINLINE void await_input(void)
{
    char byte;
    TIMED("read", CHECK(read(ends[0], &byte, 1) == 1)); /* line: read */
}

static NOINLINE void await_lock(void)
{
    TIMED("pthread_mutex_lock", pthread_mutex_lock(&mutex)); /* line: lock */
    pthread_mutex_unlock(&mutex);
}

static NOINLINE void *delay_main_thread(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&lock_taken);
    SPIN(0.2);
    CHECK(write(ends[1], "x", 1) == 1);
    usleep(300000);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static NOINLINE void *await_condition(void *unused)
{
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += (limit.tv_nsec + 400000000) / 1000000000;
    limit.tv_nsec = (limit.tv_nsec + 400000000) % 1000000000;
    pthread_mutex_lock(&own);
    TIMED("pthread_cond_timedwait", pthread_cond_timedwait(&never, &own, &limit));
    return unused;
}

static NOINLINE void *idle(void *unused)
{
    pthread_setname_np(pthread_self(), "idler");
    poll(NULL, 0, -1);
    return unused;
}

static void planted(void)
{
    CHECK(pipe(ends) == 0);
    pthread_barrier_init(&lock_taken, NULL, 2);
    start(idle);
    pthread_t holder = start(delay_main_thread), waiter = start(await_condition);
    pthread_barrier_wait(&lock_taken);
    await_input();
    await_lock();
    pthread_join(holder, NULL);
    pthread_join(waiter, NULL);
}

/* Sizes that the compiler cannot know, so that _FORTIFY_SOURCE picks the checking variants. */
static volatile size_t thousand = 1000, eight = 8;
static volatile int read_only = O_RDONLY;

static void use_descriptors(void)
{
    char data[1000] = "";
    int fd = open("raw.dat", O_WRONLY | O_CREAT, 0640);
    for (int i = 0; i < 300; i++)
        CHECK(write(fd, data, sizeof data) == sizeof data);
    CHECK(pwrite(fd, data, 500, 0) == 500 && fsync(fd) == 0 && close(fd) == 0);
    fd = open("raw.dat", read_only);
    for (int i = 0; i < 200; i++)
        CHECK(read(fd, data, thousand) == sizeof data);
    CHECK(pread(fd, data, thousand, 0) == sizeof data);

    /* The same descriptor comes to mean another file, and then a socket. */
    int other = open("other.dat", O_WRONLY | O_CREAT, 0640), waiting = 0;
    CHECK(dup2(other, fd) == fd && write(fd, data, 70) == 70 && close(fd) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && ends[0] == fd);
    CHECK(write(fd, data, 5) == 5 && send(fd, data, 3, 0) == 3);
    CHECK(ioctl(ends[1], FIONREAD, &waiting) == 0 && waiting == 8);
    CHECK(recv(ends[1], data, eight, 0) == 8);
}

static void use_streams(void)
{
    char data[1000] = "";
    FILE *stream = fopen("text.dat", "w");
    for (int i = 0; i < 5000; i++)
        fprintf(stream, "%06d\n", i);
    for (int i = 0; i < 9000; i++)
        CHECK(fwrite(data, eight, 1, stream) == 1);
    for (int i = 0; i < 7000; i++)
        fputc('x', stream);
    fclose(stream);
    stream = fopen("text.dat", "r");
    for (int i = 0, number; i < 4000; i++)
        CHECK(fscanf(stream, "%d\n", &number) == 1 && number == i);
    for (int i = 0; i < 1000; i++)
        CHECK(fgets(data, (int)thousand, stream) != NULL);
    for (int i = 0; i < 72; i++)
        CHECK(fread(data, 1, thousand, stream) == sizeof data);
    while (fgetc(stream) != EOF)
        continue;
    fclose(stream);
}

static void *lock_often(void *unused)
{
    for (int i = 0; i < 500000; i++) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void counted(void)
{
    use_descriptors();
    use_streams();
    pthread_t threads[] = {start(lock_often), start(lock_often), start(lock_often)};
    lock_often(NULL);
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void *lock_once(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void flood(void)
{
    int fd = open("/dev/null", O_WRONLY);
    for (int i = 0; i < 1000000; i++)
        CHECK(write(fd, "x", 1) == 1);
    for (int i = 0; i < 5000; i++) {
        char name[32];
        snprintf(name, sizeof name, "file-%d", i);
        fd = open(name, O_WRONLY | O_CREAT, 0600);
        CHECK(write(fd, "xyz", 3) == 3 && close(fd) == 0 && unlink(name) == 0);
    }
    for (int i = 0; i < 700; i++)
        pthread_join(start(lock_once), NULL);
}

/* Says when it has made its calls, and then waits to be killed. */
static void stuck(void)
{
    int fd = open("kept.dat", O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < 1234; i++)
        CHECK(write(fd, "ab", 2) == 2);
    SPIN(0.02);
    pthread_mutex_lock(&mutex);
    CHECK(mkfifo("stuck", 0600) == 0);
    pthread_mutex_lock(&mutex);
}

/* Half of its calls are made before hprof's recording begins, with --delay 1. */
static void late(void)
{
    int fd = open("/dev/null", O_WRONLY);
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < 100; i++) {
            CHECK(write(fd, "x", 1) == 1);
            lock_once(NULL);
        }
        sleep_for(half ? 0 : 1.5);
    }
}

static NOINLINE void *work(void *unused)
{
    SPIN(0.15);
    return unused;
}

static NOINLINE void *fault_pages(void *unused)
{
    const size_t size = 16 << 20;
    pthread_setname_np(pthread_self(), "faulter");
    for (double end = cpu_time() + 0.15; cpu_time() < end;) {
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        CHECK(memory != MAP_FAILED && munmap(memory, size) == 0);
    }
    return unused;
}

static void keep_to_one_core(void)
{
    cpu_set_t one;
    int core = sched_getcpu();
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    printf("core %d\n", core);
}

/* Each read computes for longer than the threshold, and some lose the core just afterwards. */
static void long_reads(void)
{
    static char buffer[16 << 20];
    keep_to_one_core();
    pthread_t rival = start(work);
    int zero = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < 100; i++)
        CHECK(read(zero, buffer, sizeof buffer) > 0);
    pthread_join(rival, NULL);
}

/* Three busy threads on one core, and then 200 MiB of memory for a while. */
static void oversubscribed(void)
{
    keep_to_one_core();
    pthread_t threads[] = {start(work), start(work), start(fault_pages)};
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    const size_t size = 200 << 20;
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    sleep_for(0.4);
    CHECK(memory != MAP_FAILED && munmap(memory, size) == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"planted", planted},
        {"counted", counted},
        {"flood", flood},
        {"stuck", stuck},
        {"late", late},
        {"oversubscribed", oversubscribed},
        {"long_reads", long_reads},
        {0},
    };
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
