/* Mocks for a driver of CUDA 12.4, and for a libcupti that crashes as 13.2 does without a
 * driver: it is the mock's but for one function. */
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
