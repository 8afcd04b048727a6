/* With -DPLUGIN, a library that uses OpenMP, also while it is being loaded. Without, a program that
 * has no OpenMP of its own and opens such libraries privately, as Python does. */
#include "../common.h"

#ifdef PLUGIN
#include <omp.h>

/* On the wrong runtime, every thread would take itself for the first, and a lock would have
 * another owner. */
NOINLINE int count_threads(void)
{
    int seen = 0;
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
#pragma omp parallel num_threads(3)
    {
        omp_set_nest_lock(&lock);
        CHECK(omp_test_nest_lock(&lock) == 2);
        sleep_for(0.02);
        omp_unset_nest_lock(&lock);
        omp_unset_nest_lock(&lock);
#pragma omp critical
        seen |= 1 << omp_get_thread_num();
#pragma omp barrier
    }
    return __builtin_popcount((unsigned)seen);
}

__attribute__((constructor)) static void start(void)
{
    CHECK(count_threads() == 3);
}
#else
#include <dlfcn.h>

/* A path that begins with '+' is opened into the global scope. */
int main(int argc, char **argv)
{
    int (*functions[8])(void);
    for (int i = 1; i < argc; i++) {
        int global = *argv[i] == '+';
        void *library = dlopen(argv[i] + global, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
        CHECK(library != NULL);
        functions[i] = (int (*)(void))dlsym(library, "count_threads");
    }
    for (int i = 1; i < argc; i++)
        CHECK(functions[i]() == 3);
    puts("right");
    return 0;
}
#endif
