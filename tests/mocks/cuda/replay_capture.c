/* Usage: hprof-run replay_capture FILE
 * Tells the collector what CUPTI told it when FILE was captured: every thread's calls at their own
 * pace, then the records, all moved in time to now. The call paths are this program's. */
#include "runtime/collectors/cuda/cupti/capture.h"
#include "tests/mocks/cuda/mock.h"

#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    MAX_THREADS = 256,
    RECORDS_PER_FLUSH = 4096,
};

static const char *file_start, *file_end;
static uint64_t shift_ns;

/* The entry after `entry`, or the first. A killed job may leave a part of one at the end. */
static const struct hp_capture_header *next_entry(const struct hp_capture_header *entry)
{
    const char *at = entry ? (const char *)entry + entry->size : file_start;
    entry = (const void *)at;
    if (file_end - at < (ptrdiff_t)sizeof *entry || file_end - at < (ptrdiff_t)entry->size)
        return NULL;
    if (entry->size % 8 || entry->size <= sizeof *entry + entry->body_size ||
        entry->body_size > HP_CAPTURE_MAX_BODY_BYTES || at[entry->size - 1])
        mock_fail("the capture is damaged");
    return entry;
}

static const char *text_of(const struct hp_capture_header *entry)
{
    return (const char *)(entry + 1) + entry->body_size;
}

static void *replay_calls(void *tid)
{
    for (const struct hp_capture_header *entry = NULL; (entry = next_entry(entry));) {
        const struct hp_capture_call *call = (const void *)(entry + 1);
        if (entry->type != HP_CAPTURE_CALL || call->tid != *(int32_t *)tid)
            continue;
        int result = (int)call->failed;
        CUpti_CallbackData data = {.callbackSite = call->site,
                                   .functionName = text_of(entry),
                                   .functionReturnValue = &result,
                                   .correlationId = call->correlation};
        /* Sleeping overshoots, and a late launch would move its kernel. */
        mock_sleep_until(entry->realtime_ns + shift_ns - 200000);
        while (mock_now() < entry->realtime_ns + shift_ns)
            continue;
        mock_call_back(call->domain, call->id, &data);
    }
    return NULL;
}

static void replay_threads(void)
{
    static int32_t tids[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    size_t count = 0;
    for (const struct hp_capture_header *entry = NULL; (entry = next_entry(entry));) {
        if (entry->type != HP_CAPTURE_CALL)
            continue;
        int32_t tid = ((const struct hp_capture_call *)(entry + 1))->tid;
        size_t known = 0;
        while (known < count && tids[known] != tid)
            known++;
        if (known == MAX_THREADS)
            mock_fail("the capture has too many threads");
        tids[known] = tid;
        count += known == count;
    }
    for (size_t i = 1; i < count; i++)
        if (pthread_create(&threads[i], NULL, replay_calls, &tids[i]) != 0)
            mock_fail("cannot start a thread");
    replay_calls(&tids[0]);
    for (size_t i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
}

static uint64_t moved(uint64_t time)
{
    return time ? time + shift_ns : 0;
}

#define MOVE(record) ((record).start = moved((record).start), (record).end = moved((record).end))

static void replay_record(const struct hp_capture_header *entry)
{
    union {
        uint8_t bytes[HP_CAPTURE_MAX_BODY_BYTES];
        CUpti_ActivityKernel9 kernel;
        CUpti_ActivityMemcpy5 copy;
        CUpti_ActivityMemcpyPtoP4 peer_copy;
        CUpti_ActivityMemset4 fill;
        CUpti_ActivitySynchronization wait;
        CUpti_ActivityMemory3 memory;
        CUpti_ActivityUnifiedMemoryCounter2 counter;
        CUpti_ActivityDevice4 device;
    } record = {{0}};
    memcpy(&record, entry + 1, entry->body_size);
    switch (record.kernel.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        MOVE(record.kernel);
        record.kernel.name = text_of(entry);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        MOVE(record.copy);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        MOVE(record.peer_copy);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        MOVE(record.fill);
        break;
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
        MOVE(record.wait);
        break;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
        MOVE(record.counter);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        record.memory.timestamp = moved(record.memory.timestamp);
        record.memory.name = NULL;
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        record.device.name = text_of(entry);
        break;
    default:
        break;
    }
    mock_submit(&record, sizeof record, 0);
}

static const struct hp_capture_header *open_capture(const char *path)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0 ||
        (file_start = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0)) == MAP_FAILED)
        mock_fail("cannot read the capture");
    file_end = file_start + status.st_size;
    const struct hp_capture_header *first = next_entry(NULL);
    if (!first || first->type != HP_CAPTURE_START || strcmp(text_of(first), HP_CAPTURE_MAGIC) != 0)
        mock_fail("that is not a capture");
    return first;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        mock_fail("usage: replay_capture FILE");
    const struct hp_capture_header *first = open_capture(argv[1]);
    mock_inject();
    mock_call_back(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                   &(CUpti_ResourceData){0});
    shift_ns = mock_now() - first->realtime_ns;
    replay_threads();
    size_t records = 0;
    for (const struct hp_capture_header *entry = NULL; (entry = next_entry(entry));) {
        if (entry->type == HP_CAPTURE_DROPPED)
            mock_drop(*(const uint64_t *)(entry + 1));
        if (entry->type != HP_CAPTURE_RECORD)
            continue;
        mock_sleep_until(entry->realtime_ns + shift_ns);
        replay_record(entry);
        if (++records % RECORDS_PER_FLUSH == 0) /* or the mock would run out of room */
            cuptiActivityFlushAll(0);
    }
    return 0;
}
