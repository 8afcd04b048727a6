/* Where CUPTI's headers are too old for the profiler, no kernel is measured. */
#include "tests/mocks/cuda/mock.h"

struct mock_measurement mock_profile(const char *kernel, uint32_t blocks, bool in_graph)
{
    (void)kernel, (void)blocks, (void)in_graph;
    return (struct mock_measurement){.passes = 1};
}

void mock_load_module(void)
{
}
