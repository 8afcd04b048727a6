/* Usage: hprof-run replay_rows < ROWS
 * Plays another profiler's kernels and copies through the mock. Times are nanoseconds from the
 * start, and kinds are CUPTI's numbers. Each line is one of:
 *   kernel START END DEVICE STREAM GRID_X _Y _Z BLOCK_X _Y _Z REGISTERS STATIC DYNAMIC NAME
 *   copy START END DEVICE STREAM BYTES COPY_KIND SOURCE_KIND DESTINATION_KIND */
#include "tests/mocks/cuda/mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t origin;

static char *word(char **line)
{
    char *found = strsep(line, " \n");
    if (!found || !*found)
        mock_fail("a row is too short");
    return found;
}

static uint64_t number(char **line)
{
    return strtoull(word(line), NULL, 10);
}

static void play_kernel(char *line)
{
    RUNTIME_CALL(cudaLaunchKernel_v7000);
    CUpti_ActivityKernel9 kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                    .correlationId = call.correlation};
    kernel.start = origin + number(&line);
    kernel.end = origin + number(&line);
    kernel.deviceId = number(&line);
    kernel.streamId = number(&line);
    kernel.gridX = number(&line);
    kernel.gridY = number(&line);
    kernel.gridZ = number(&line);
    kernel.blockX = number(&line);
    kernel.blockY = number(&line);
    kernel.blockZ = number(&line);
    kernel.registersPerThread = number(&line);
    kernel.staticSharedMemory = number(&line);
    kernel.dynamicSharedMemory = number(&line);
    kernel.name = strdup(word(&line)); /* like CUPTI's, it is never freed */
    mock_submit(&kernel, sizeof kernel, kernel.end);
}

static void play_copy(char *line)
{
    RUNTIME_CALL(cudaMemcpyAsync_v3020);
    CUpti_ActivityMemcpy5 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                  .flags = CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC,
                                  .correlationId = call.correlation};
    copy.start = origin + number(&line);
    copy.end = origin + number(&line);
    copy.deviceId = number(&line);
    copy.streamId = number(&line);
    copy.bytes = number(&line);
    copy.copyKind = number(&line);
    copy.srcKind = number(&line);
    copy.dstKind = number(&line);
    mock_submit(&copy, sizeof copy, copy.end);
}

int main(void)
{
    cudaSetDevice(0);
    origin = mock_now();
    uint64_t last_end = 0;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        char *rest = line, *after_start;
        bool is_kernel = strcmp(word(&rest), "kernel") == 0;
        strtoull(rest, &after_start, 10);
        uint64_t end = strtoull(after_start, NULL, 10);
        last_end = end > last_end ? end : last_end;
        (is_kernel ? play_kernel : play_copy)(rest);
    }
    free(line);
    mock_sleep_until(origin + last_end);
    return 0;
}
