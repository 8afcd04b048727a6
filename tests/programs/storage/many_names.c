/* many_names COUNT: that many NVTX regions, each with a name of its own,
 * and as many names for its thread. */
#include "../common.h"

#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    for (long i = atol(argv[1]); i > 0; i--) {
        char name[100];
        snprintf(name, sizeof name, "step %060ld", i);
        nvtxNameOsThreadA((uint32_t)gettid(), name);
        nvtxRangePushA(name);
        nvtxRangePop();
    }
    return 0;
}
