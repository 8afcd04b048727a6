/* Where CUPTI's headers are too old for the profiler, no kernel is measured. */
#include "tests/mocks/cuda/stand_in.h"

struct stand_in_run stand_in_profile(const char *kernel, uint32_t blocks, bool in_graph)
{
    (void)kernel, (void)blocks, (void)in_graph;
    return (struct stand_in_run){.passes = 1};
}

void stand_in_load_module(void)
{
}
