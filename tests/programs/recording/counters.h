/* Work whose counts are known in advance. */
#ifndef TESTS_PROGRAMS_COUNTERS_H
#define TESTS_PROGRAMS_COUNTERS_H

#include "../common.h"

#include <sde_lib.h>
#include <sys/mman.h>
#include <unistd.h>

static long long items; /* the software-defined event sde:::planted::items */

static inline papi_handle_t register_items(void)
{
    papi_handle_t library = papi_sde_init("planted");
    CHECK(papi_sde_register_counter(library, "items", PAPI_SDE_RO | PAPI_SDE_DELTA,
                                    PAPI_SDE_long_long, &items) == SDE_OK);
    return library;
}

/* One page fault for each page. A macro, so that they belong to its user. */
#define TOUCH(pages)                                                                               \
    do {                                                                                           \
        size_t page_ = (size_t)getpagesize(), size_ = (pages)*page_;                               \
        char *memory_ =                                                                            \
            mmap(NULL, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);         \
        CHECK(memory_ != MAP_FAILED);                                                              \
        madvise(memory_, size_, MADV_NOHUGEPAGE);                                                  \
        for (size_t at_ = 0; at_ < size_; at_ += page_)                                            \
            ((volatile char *)memory_)[at_] = 1;                                                   \
        munmap(memory_, size_);                                                                    \
    } while (0)

/* That many faults in that much CPU time. It ends with none, so that the next function gets none
 * even on a busy machine, where samples may be far apart. */
#define TOUCH_SLOWLY(pages, seconds)                                                               \
    do {                                                                                           \
        double start_ = cpu_time();                                                                \
        for (int step_ = 1; step_ <= 100; step_++) {                                               \
            if (step_ <= 80)                                                                       \
                TOUCH((pages) / 80);                                                               \
            while (cpu_time() < start_ + (seconds)*step_ / 100)                                    \
                ARITHMETIC(20000);                                                                 \
        }                                                                                          \
    } while (0)

#endif
