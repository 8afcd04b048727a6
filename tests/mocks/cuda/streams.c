/* The mock's streams, events and waits. A stream is the time at which it will be idle. */
#include "tests/mocks/cuda/mock.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    LAUNCH_DELAY_NS = 5000,
    DEFAULT_STREAM = 7,
    QUEUE_LENGTH = 1024, /* a launch waits while a stream has this much unfinished work */
};

struct CUstream_st {
    uint32_t id;
    uint64_t idle_at;
    uint64_t queued, ends[QUEUE_LENGTH];
};

struct CUevent_st {
    uint64_t time;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUstream_st default_stream = {.id = DEFAULT_STREAM};
static _Atomic uint32_t last_stream = DEFAULT_STREAM;
static _Atomic uint64_t all_idle_at;

static struct mock_slot schedule(cudaStream_t stream, uint64_t earliest, uint64_t length)
{
    stream = stream ? stream : &default_stream;
    pthread_mutex_lock(&lock);
    uint64_t start = earliest > stream->idle_at ? earliest : stream->idle_at;
    stream->idle_at = start + length;
    if (stream->idle_at > all_idle_at)
        all_idle_at = stream->idle_at;
    uint64_t *place = &stream->ends[stream->queued++ % QUEUE_LENGTH], vacant_at = *place;
    *place = stream->idle_at;
    pthread_mutex_unlock(&lock);
    if (length)
        mock_sleep_until(vacant_at);
    return (struct mock_slot){start, start + length, stream->id};
}

struct mock_slot mock_schedule(cudaStream_t stream, uint64_t length)
{
    return schedule(stream, mock_now() + LAUNCH_DELAY_NS, length);
}

static cudaError_t await(const struct mock_call *call, CUpti_ActivitySynchronizationType type,
                         uint32_t stream, uint64_t time)
{
    CUpti_ActivitySynchronization record = {
        .kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION,
        .type = type,
        .start = mock_now(),
        .correlationId = call->correlation,
        .contextId = MOCK_CONTEXT,
        .streamId = stream,
    };
    mock_sleep_until(time);
    record.end = mock_now();
    mock_submit(&record, sizeof record, 0);
    return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    RUNTIME_CALL(cudaStreamCreate_v3020);
    if (!(*stream = calloc(1, sizeof **stream)))
        return call.result = cudaErrorMemoryAllocation;
    (*stream)->id = ++last_stream;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamDestroy_v5050);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamSynchronize_v3020);
    DRIVER_CALL(cuStreamSynchronize, call.correlation);
    struct mock_slot idle = schedule(stream, 0, 0);
    return await(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, idle.stream,
                 idle.end);
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    RUNTIME_CALL(cudaStreamQuery_v3020);
    struct mock_slot idle = schedule(stream, 0, 0);
    if (idle.end > mock_now())
        return call.result = cudaErrorNotReady;
    return await(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, idle.stream, 0);
}

cudaError_t cudaDeviceSynchronize(void)
{
    RUNTIME_CALL(cudaDeviceSynchronize_v3020);
    DRIVER_CALL(cuCtxSynchronize, call.correlation);
    return await(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, UINT32_MAX,
                 all_idle_at);
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    RUNTIME_CALL(cudaEventCreate_v3020);
    *event = calloc(1, sizeof **event);
    return call.result = *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    RUNTIME_CALL(cudaEventDestroy_v3020);
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    RUNTIME_CALL(cudaEventRecord_v3020);
    event->time = mock_schedule(stream, 0).start;
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    RUNTIME_CALL(cudaEventSynchronize_v3020);
    return await(&call, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, UINT32_MAX,
                 event->time);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    RUNTIME_CALL(cudaEventElapsedTime_v3020);
    *ms = (float)(end->time - start->time) * 1e-6f;
    return cudaSuccess;
}
