/* The mock's hardware counters. Metrics' names, passes and source lines come from the real
 * libcupti, and values from the table in host.c. A call in the wrong order is refused with a line
 * on standard error, and one after its own exit handler ends the process. These variables control
 * it:
 *
 *   MOCK_FAIL           the name of a function, which returns MOCK_FAIL_WITH
 *   MOCK_CHIP           instead of GH100
 *   MOCK_CONFIDENTIAL   1: the device is in a mode that has no counters
 *   MOCK_DROP_RANGES    1: drop every second range
 *   MOCK_UNTRACED       1: a measured launch has no activity record; 2: nor has any later one
 *   MOCK_OVERFLOW       1: the buffers of samples overflow
 *   MOCK_GPU_CLOCK      1: date the device's samples from its own start
 *   MOCK_CUBIN          the file of the module that the program loads
 *   MOCK_INSTRUCTIONS   how many of each kernel's instructions have PC samples
 */
#ifndef HP_TESTS_MOCKS_CUDA_PROFILER_H
#define HP_TESTS_MOCKS_CUDA_PROFILER_H

#include "tests/mocks/cuda/mock.h"

#include <cupti_pcsampling.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

enum {
    MOCK_IMAGE_MAGIC = 0x5eed
};

/* The columns of the table of values. */
enum mock_workload {
    MOCK_MEMORY_BOUND,  /* a kernel with "triad" in its name */
    MOCK_COMPUTE_BOUND, /* with "fma" */
    MOCK_LATENCY_BOUND, /* any other */
    MOCK_DEVICE,        /* a sample of the device */
    MOCK_WORKLOADS
};

struct mock_image {
    uint64_t magic;
    size_t count, room;
    struct mock_range {
        uint64_t begin, end;
        enum mock_workload workload;
    } ranges[];
};

/* The error that MOCK_FAIL asks for, or else a refusal unless the call is `in_order`. */
CUptiResult mock_check_call(const char *function, bool in_order);
#define CHECK_CALL(in_order) mock_check_call(__func__, in_order)

/* For the first use of a part: the real CUPTI then registers the handlers that tear it down. */
void mock_tear_down_at_exit(void);

bool mock_has_profiler(void); /* cuptiProfilerInitialize has been called */
size_t mock_image_size(size_t ranges);
void mock_clear_image(uint8_t *bytes, size_t size);
bool mock_is_image(const uint8_t *bytes);
size_t mock_passes(const uint8_t *config, size_t size);

void mock_sample_kernel(const char *kernel);

#endif
