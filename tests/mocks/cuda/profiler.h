/* The stand-in's hardware counters. Metrics' names, passes and source lines come from the real
 * libcupti, and values from the table in host.c. A call in the wrong order is refused with a line
 * on standard error, and one after its own exit handler ends the process. These variables steer it:
 *
 *   STAND_IN_FAIL           the name of a function, which returns STAND_IN_FAIL_WITH
 *   STAND_IN_CHIP           instead of GH100
 *   STAND_IN_CONFIDENTIAL   1: the device is in a mode that has no counters
 *   STAND_IN_DROP_RANGES    1: drop every second range
 *   STAND_IN_UNTRACED       1: a measured launch has no activity record; 2: nor has any later one
 *   STAND_IN_OVERFLOW       1: the buffers of samples overflow
 *   STAND_IN_GPU_CLOCK      1: date the device's samples from its own start
 *   STAND_IN_CUBIN          the file of the module that the program loads
 *   STAND_IN_INSTRUCTIONS   how many of each kernel's instructions have PC samples
 */
#ifndef TESTS_STAND_IN_PROFILER_H
#define TESTS_STAND_IN_PROFILER_H

#include "tests/mocks/cuda/stand_in.h"

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

enum {
    STAND_IN_IMAGE_MAGIC = 0x5eed
};

/* The columns of the table of values. */
enum stand_in_load {
    STAND_IN_STREAMS,  /* a kernel with "triad" in its name */
    STAND_IN_COMPUTES, /* with "fma" */
    STAND_IN_WAITS,    /* any other */
    STAND_IN_DEVICE,   /* a sample of the device */
    STAND_IN_LOADS
};

struct stand_in_image {
    uint64_t magic;
    size_t count, room;
    struct stand_in_range {
        uint64_t begin, end;
        enum stand_in_load load;
    } ranges[];
};

/* The error that STAND_IN_FAIL asks for, or else a refusal unless the call is `in_order`. */
CUptiResult stand_in_admit(const char *function, bool in_order);
#define ADMIT(in_order) stand_in_admit(__func__, in_order)

/* For the first use of a part: the real CUPTI then registers the handlers that tear it down. */
void stand_in_tear_down_at_exit(void);

bool stand_in_has_profiler(void); /* cuptiProfilerInitialize has been called */
size_t stand_in_image_size(size_t ranges);
void stand_in_clear_image(uint8_t *bytes, size_t size);
bool stand_in_is_image(const uint8_t *bytes);
size_t stand_in_passes(const uint8_t *config, size_t size);

void stand_in_sample_kernel(const char *kernel);

#endif
