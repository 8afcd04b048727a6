/* hostile SEED PLUGIN...: threads do, all at once, what has crashed or hung the unwinders of other
 * profilers. The seed gives each thread its order. Every action checks its own result, and the
 * program prints how often each was done. The plugins are distinct builds or copies of plugin.c. */
#include "../common.h"

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <mutex>
#include <pthread.h>
#include <random>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif

/* In no_tables.c. */
extern "C" void without_tables(void (*callback)());

namespace
{

constexpr int THREADS = 4, ROUNDS = 3, SMALL_STACK = 16 * 1024;
constexpr double ACTION_SECONDS = 0.002;

std::vector<const char *> plugins;
thread_local std::minstd_rand random_numbers;

NOINLINE void brief_work()
{
    ARITHMETIC(20000);
}

NOINLINE void throw_from(int depth)
{
    std::string on_the_way(40, 'x');
    if (depth == 0)
        throw std::runtime_error(on_the_way);
    throw_from(depth - 1);
}

void throws()
{
    size_t length = 0;
    try {
        throw_from(12);
    } catch (const std::runtime_error &error) {
        length = strlen(error.what());
    }
    CHECK(length == 40);
}

/* With many loaded, each thread's table of thread-local blocks has to grow. */
void loads()
{
    std::vector<void *> held(1 + random_numbers() % plugins.size());
    for (void *&library : held) {
        int binding = random_numbers() % 4 ? 0 : RTLD_DEEPBIND;
        library = dlopen(plugins[random_numbers() % plugins.size()], RTLD_LAZY | binding);
        CHECK(library != nullptr);
        auto enter = reinterpret_cast<long (*)(double)>(dlsym(library, "enter_plugin"));
        long calls = enter(0);
        CHECK(enter(0.0001) == calls + 1);
    }
    for (void *library : held)
        CHECK(dlclose(library) == 0);
}

void backtraces()
{
    void *frames[32];
    CHECK(backtrace(frames, 32) >= 3);
    auto under_the_loaders_lock = [](dl_phdr_info *, size_t, void *) {
        ARITHMETIC(200);
        return 0;
    };
    CHECK(dl_iterate_phdr(under_the_loaders_lock, nullptr) == 0);
}

void allocates()
{
    std::vector<std::vector<char>> blocks;
    for (char i = 0; i < 20; i++)
        blocks.emplace_back(1 + random_numbers() % (200000 >> i % 16), i);
    for (char i = 0; i < 20; i++)
        CHECK(blocks[i].back() == i);
}

void forks()
{
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 0; fd < 64; fd++)
            close(fd);
        SPIN(ACTION_SECONDS);
        _exit(42);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42);
}

/* Leaves less room than the kernel's signal frame takes. */
void *fill_small_stack(void *low)
{
    volatile char *filler = static_cast<char *>(__builtin_frame_address(0));
    filler = static_cast<char *>(alloca(filler - static_cast<char *>(low) - 512));
    *filler = 1;
    ARITHMETIC(400000);
    return low;
}

void uses_small_stack()
{
    size_t guard = getpagesize(), size = std::max<size_t>(SMALL_STACK, PTHREAD_STACK_MIN);
    auto *memory = static_cast<char *>(
        mmap(nullptr, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(memory != MAP_FAILED && mprotect(memory, guard, PROT_NONE) == 0);
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, memory + guard, size) == 0);
    CHECK(pthread_create(&thread, &attributes, fill_small_stack, memory + guard) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == memory + guard);
    pthread_attr_destroy(&attributes);
    munmap(memory, guard + size);
}

void has_no_tables()
{
    without_tables(brief_work);
}

/* The tables put the caller's frame among the garbage of this one, or far beyond the stack. */
template <int OFFSET> NOINLINE void lie_about_frame()
{
    volatile uintptr_t garbage[32];
    for (volatile uintptr_t &word : garbage)
        word = random_numbers() % 2 ? reinterpret_cast<uintptr_t>(throws) + random_numbers() % 4096
                                    : static_cast<uintptr_t>(random_numbers()) << 16;
    __asm__ volatile(".cfi_remember_state\n .cfi_def_cfa_offset %c0" ::"i"(OFFSET) : "memory");
    ARITHMETIC(20000);
    __asm__ volatile(".cfi_restore_state" ::: "memory");
}

void has_wrong_tables()
{
    lie_about_frame<0>();
    lie_about_frame<128>();
    lie_about_frame<1 << 28>();
}

thread_local ucontext_t outer, inner;
thread_local int switches;

void coroutine()
{
    for (; switches < 4; switches++) {
        brief_work();
        swapcontext(&inner, &outer);
    }
}

void switches_contexts()
{
    std::vector<char> stack(SMALL_STACK);
    getcontext(&inner);
    inner.uc_stack.ss_sp = stack.data();
    inner.uc_stack.ss_size = stack.size();
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    switches = 0;
    for (int i = 0; i < 5; i++)
        swapcontext(&outer, &inner);
    CHECK(switches == 4);
}

thread_local sigjmp_buf jump_target;

void jump_out_of_handler(int)
{
    brief_work();
    siglongjmp(jump_target, 1);
}

void jumps()
{
    if (sigsetjmp(jump_target, 1) == 0) {
        raise(SIGUSR1);
        CHECK(!"the handler returned");
    }
}

thread_local int handled;

/* Its frame is larger than any stack that a profiler should provide. */
void use_much_stack(int number)
{
    volatile char frame[256 * 1024];
    for (size_t i = 0; i < sizeof frame; i += 1024)
        frame[i] = static_cast<char>(number);
    brief_work();
    if (++handled % 3)
        raise(number);
    CHECK(frame[0] == number && frame[sizeof frame - 1024] == number);
}

void handles_without_own_stack()
{
    handled = 0;
    CHECK(raise(SIGUSR2) == 0 && handled == 3);
}

void sets_own_signal_stack()
{
    size_t guard = getpagesize(), size = 2048 + random_numbers() % 20000;
    auto *memory = static_cast<char *>(
        mmap(nullptr, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(memory != MAP_FAILED && mprotect(memory, guard, PROT_NONE) == 0);
    stack_t own = {memory + guard, 0, size}, before, after;
    if (sigaltstack(&own, &before) == 0) { /* some processors need more than 2048 bytes */
        ARITHMETIC(200000);
        CHECK(before.ss_flags == SS_DISABLE && sigaltstack(&before, &after) == 0);
        CHECK(after.ss_sp == own.ss_sp && after.ss_size == size);
    }
    munmap(memory, guard + size);
}

NOINLINE int recurse(int depth)
{
    volatile int here = 1;
    if (depth == 0)
        brief_work();
    return depth ? recurse(depth - 1) + here : 0;
}

void recurses()
{
    CHECK(recurse(3000) == 3000);
}

std::mutex shared_lock;
long locked_turns;

void blocks()
{
    int ends[2], number = 0;
    CHECK(pipe(ends) == 0);
    FILE *out = fdopen(ends[1], "w"), *in = fdopen(ends[0], "r");
    {
        std::lock_guard<std::mutex> guard(shared_lock);
        long turn = ++locked_turns;
        errno = EDOM;
        CHECK(fprintf(out, "%d\n", 1234) == 5 && fflush(out) == 0 && usleep(150) == 0);
        CHECK(errno == EDOM && locked_turns == turn);
    }
    CHECK(fscanf(in, "%d", &number) == 1 && number == 1234);
    CHECK(fclose(out) == 0 && fclose(in) == 0);
}

struct Counted {
    int &destructions;
    ~Counted()
    {
        destructions++;
    }
};

void *read_until_cancelled(void *destructions)
{
    [[maybe_unused]] Counted counted{*static_cast<int *>(destructions)};
    char bytes[4096];
    for (int fd = open("/dev/zero", O_RDONLY);;)
        CHECK(read(fd, bytes, sizeof bytes) == sizeof bytes);
}

/* The descriptors that this leaks are closed after each round. */
void cancels()
{
    pthread_t thread;
    void *result = nullptr;
    int destructions = 0;
    CHECK(pthread_create(&thread, nullptr, read_until_cancelled, &destructions) == 0);
    usleep(random_numbers() % 2000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && destructions == 1);
}

/* Workers do other actions, in the region and in tasks that run while they wait. */
void shares_work()
{
#ifdef _OPENMP
    int done = 0;
#pragma omp parallel num_threads(3) reduction(+ : done)
    {
        throws();
        loads();
#pragma omp barrier
#pragma omp critical
        jumps();
        for (auto task : {blocks, has_wrong_tables, switches_contexts, forks}) {
#pragma omp task
            task();
        }
        done++;
    }
    CHECK(done == 3);
    /* This joins the workers, which must not be ending while the descriptors are replaced. */
    CHECK(omp_pause_resource_all(omp_pause_hard) == 0);
#endif
}

struct Action {
    const char *name;
    void (*run)();
    bool repeats; /* until it has used ACTION_SECONDS */
    std::atomic<int> done{0};
} actions[] = {
    {"throws", throws, true},
    {"loads", loads, true},
    {"backtraces", backtraces, true},
    {"allocates", allocates, true},
    {"forks", forks, false},
    {"small_stack", uses_small_stack, false},
    {"no_tables", has_no_tables, true},
    {"wrong_tables", has_wrong_tables, true},
    {"contexts", switches_contexts, true},
    {"jumps", jumps, true},
    {"large_handlers", handles_without_own_stack, true},
    {"own_signal_stack", sets_own_signal_stack, true},
    {"recurses", recurses, true},
    {"blocks", blocks, false},
    {"cancels", cancels, false},
    {"shares_work", shares_work, false},
};

void *perform(void *seed)
{
    random_numbers.seed(reinterpret_cast<uintptr_t>(seed));
    std::vector<Action *> order;
    for (Action &action : actions)
        order.push_back(&action);
    std::shuffle(order.begin(), order.end(), random_numbers);
    for (Action *action : order) {
        double end = cpu_time() + ACTION_SECONDS;
        do
            action->run();
        while (action->repeats && cpu_time() < end);
        action->done++;
    }
    return nullptr;
}

/* A new file takes the number that any descriptor of a profiler's had. */
int replace_descriptors()
{
    for (int fd = 3; fd < 64; fd++)
        close(fd);
    int fd = memfd_create("own", 0);
    CHECK(fd == 3 && write(fd, "ab", 2) == 2 && lseek(fd, 1, SEEK_SET) == 1);
    return fd;
}

} // namespace

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    uintptr_t seed = 1000 * strtoul(argv[1], nullptr, 10);
    plugins.assign(argv + 2, argv + argc);
    signal(SIGUSR1, jump_out_of_handler);
    struct sigaction large = {};
    large.sa_handler = use_much_stack;
    large.sa_flags = SA_ONSTACK | SA_NODEFER;
    CHECK(sigaction(SIGUSR2, &large, nullptr) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        int fd = replace_descriptors();
        pthread_t threads[THREADS];
        for (pthread_t &thread : threads)
            CHECK(pthread_create(&thread, nullptr, perform, reinterpret_cast<void *>(++seed)) == 0);
        for (pthread_t thread : threads)
            CHECK(pthread_join(thread, nullptr) == 0);
        CHECK(lseek(fd, 0, SEEK_CUR) == 1 && lseek(fd, 0, SEEK_END) == 2);
    }
    for (const Action &action : actions)
        printf("%s %d\n", action.name, action.done.load());
    return 0;
}
