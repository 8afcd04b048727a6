/* The mock's activity buffers. Records wait in batches. A thread delivers each full batch once
 * its work has finished; a flush also delivers the batch being filled. */
#include "tests/mocks/cuda/mock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 320,
    BATCH_RECORDS = 2048,
    MAX_BATCHES = 24, /* beyond these, records are dropped for want of room */
    POLL_US = 2000,
};

struct record {
    uint64_t finish;
    union {
        CUpti_Activity any;
        CUpti_ActivityKernel9 kernel;
        uint8_t bytes[RECORD_BYTES];
    };
};

struct batch {
    size_t count;
    uint64_t finish;
    struct record records[BATCH_RECORDS];
};

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static struct batch *batches[MAX_BATCHES];
static size_t batch_count;
static long kernel_count;
static atomic_size_t dropped;

/* Held while a batch is on its way, so that a flush returns only when all have arrived. */
static pthread_mutex_t delivery_lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;

static __typeof__(&cuptiActivityGetNextRecord) next_record;
static long reorder, drop_every, zero_every, reverse_every, early_ns, corrupt_at;

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
    return next_record(buffer, used, record);
}

/* Asks the real library how far it steps over a record, which differs between releases. */
static size_t size_of(CUpti_ActivityKind kind)
{
    static size_t sizes[CUPTI_ACTIVITY_KIND_COUNT] = {[CUPTI_ACTIVITY_KIND_INVALID] = RECORD_BYTES};
    if (sizes[kind])
        return sizes[kind];
    uint64_t words[RECORD_BYTES];
    for (size_t i = 0; i < RECORD_BYTES; i++)
        words[i] = kind;
    CUpti_Activity *record = NULL;
    for (int i = 0; i < 2; i++)
        if (next_record((uint8_t *)words, sizeof words, &record) != CUPTI_SUCCESS)
            mock_fail("the real libcupti does not know a kind of record");
    sizes[kind] = (uint8_t *)record - (uint8_t *)words;
    if (sizes[kind] > RECORD_BYTES)
        mock_fail("a record has outgrown RECORD_BYTES");
    return sizes[kind];
}

static void deliver(struct batch *batch)
{
    uint64_t now = mock_now();
    for (size_t done = 0; done < batch->count;) {
        uint8_t *buffer = NULL;
        size_t size = 0, used = 0, max_records = 0;
        request_buffer(&buffer, &size, &max_records);
        if (!buffer || size < RECORD_BYTES || (uintptr_t)buffer % 8)
            mock_fail("it was given an unusable buffer");
        for (; done < batch->count && used + RECORD_BYTES <= size; done++) {
            struct record *record = &batch->records[reorder ? batch->count - 1 - done : done];
            if (record->finish > now && record->any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
                record->kernel.start = record->kernel.end = 0;
            memcpy(buffer + used, record->bytes, size_of(record->any.kind));
            used += size_of(record->any.kind);
        }
        complete_buffer(NULL, 0, buffer, size, used);
    }
    free(batch);
}

static struct batch *take_batch(size_t min_records, uint64_t finished_by)
{
    struct batch *taken = NULL;
    pthread_mutex_lock(&queue_lock);
    for (size_t i = 0; !taken && i < batch_count; i++) {
        size_t at = reorder ? batch_count - 1 - i : i;
        if (batches[at]->count < min_records || batches[at]->finish > finished_by)
            continue;
        taken = batches[at];
        for (batch_count--; at < batch_count; at++)
            batches[at] = batches[at + 1];
    }
    pthread_mutex_unlock(&queue_lock);
    return taken;
}

static void deliver_all(size_t min_records, bool forced)
{
    pthread_mutex_lock(&delivery_lock);
    uint64_t finished_by = forced ? UINT64_MAX : mock_now();
    for (struct batch *batch; (batch = take_batch(min_records, finished_by));)
        deliver(batch);
    pthread_mutex_unlock(&delivery_lock);
}

static void *work(void *unused)
{
    (void)unused;
    for (;;) {
        usleep(POLL_US);
        deliver_all(BATCH_RECORDS, false);
    }
    return NULL;
}

static void start_worker(void)
{
    next_record = (__typeof__(next_record))mock_real("cuptiActivityGetNextRecord");
    reorder = mock_setting("REORDER");
    drop_every = mock_setting("DROP");
    zero_every = mock_setting("ZERO");
    reverse_every = mock_setting("REVERSE");
    early_ns = mock_setting("EARLY");
    corrupt_at = mock_setting("CORRUPT");
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        mock_fail("cannot start its thread");
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_mutex_lock(&delivery_lock);
    request_buffer = request;
    complete_buffer = complete;
    pthread_mutex_unlock(&delivery_lock);
    pthread_once(&once, start_worker);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    mock_check_process();
    bool forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    while (forced && mock_setting("HANG"))
        pause();
    deliver_all(1, forced);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
    (void)context, (void)stream;
    mock_check_process();
    *count = atomic_exchange(&dropped, 0);
    return CUPTI_SUCCESS;
}

static bool is_nth_kernel(long every)
{
    return every && kernel_count % every == 0;
}

/* False if the kernel is to be dropped. */
static bool inject_faults(CUpti_ActivityKernel9 *kernel)
{
    kernel_count++;
    kernel->start -= early_ns;
    kernel->end -= early_ns;
    if (is_nth_kernel(reverse_every))
        kernel->end = kernel->start - 1;
    if (is_nth_kernel(zero_every))
        kernel->start = kernel->end = 0;
    if (kernel_count == corrupt_at)
        kernel->kind = CUPTI_ACTIVITY_KIND_INVALID;
    return !is_nth_kernel(drop_every);
}

static struct batch *batch_with_room(void)
{
    if (batch_count && batches[batch_count - 1]->count < BATCH_RECORDS)
        return batches[batch_count - 1];
    struct batch *batch = batch_count < MAX_BATCHES ? malloc(sizeof *batch) : NULL;
    if (batch) {
        batch->count = batch->finish = 0;
        batches[batch_count++] = batch;
    }
    return batch;
}

void mock_submit(const void *bytes, size_t size, uint64_t finish)
{
    struct record record = {.finish = finish, .bytes = {0}};
    memcpy(record.bytes, bytes, size < RECORD_BYTES ? size : RECORD_BYTES);
    if (!mock_is_enabled(record.any.kind))
        return;
    pthread_mutex_lock(&queue_lock);
    bool kept =
        record.any.kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || inject_faults(&record.kernel);
    struct batch *batch = kept ? batch_with_room() : NULL;
    if (batch) {
        batch->records[batch->count++] = record;
        batch->finish = finish > batch->finish ? finish : batch->finish;
    } else {
        dropped++;
    }
    pthread_mutex_unlock(&queue_lock);
}

void mock_drop(size_t count)
{
    dropped += count;
}

void mock_discard(void)
{
    for (struct batch *batch; (batch = take_batch(0, UINT64_MAX));)
        free(batch);
}
