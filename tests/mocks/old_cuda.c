/* Two mocks in one library: a driver of CUDA 12.4, and a libcupti that crashes as 13.2 does without
 * a driver. The other functions of that libcupti come from mocks/cuda. */
#include <signal.h>

int cuDriverGetVersion(int *version)
{
    *version = 12040;
    return 0;
}

int cuptiGetVersion(void)
{
    return raise(SIGSEGV);
}
