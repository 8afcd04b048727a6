#include "runtime/collectors/cuda/cupti/pending_records.h"

#include "runtime/collectors/cuda/cupti/tracer.h"

/* Of any stream: a callback may not ask the driver which streams a capture has spread to. */
static atomic_int open_captures;
static _Atomic uint64_t made;

static void append(struct hp_pending_record_body body)
{
    struct hp_thread *thread = hp_api->begin_append();
    if (!thread)
        return;
    hp_api->append(thread, HP_RECORD_PENDING, &(struct iovec){&body, sizeof body}, 1);
    hp_api->end_append(thread);
}

void hp_stream_capture_begin(void)
{
    open_captures++;
}

bool hp_stream_capture_is_open(void)
{
    return open_captures > 0;
}

void hp_pending_records_note_call(uint32_t roles, const CUpti_CallbackData *call, bool failed)
{
    bool ends =
        (roles & HP_FUNCTION_ENDS_CAPTURE) || ((roles & HP_FUNCTION_BEGINS_CAPTURE) && failed);
    if (ends && open_captures > 0)
        open_captures--;
    if (!(roles & HP_FUNCTION_HAS_RECORD) || failed || open_captures > 0)
        return;
    struct hp_pending_record_body body = {.number = ++made,
                                          .correlation = call->correlationId,
                                          .is_kernel = (roles & HP_FUNCTION_RUNS_KERNEL) != 0};
    if ((roles & HP_FUNCTION_RUNS_GRAPH) && call->functionParams)
        body.graph = (uintptr_t)(*(const CUgraphExec *)call->functionParams);
    append(body);
}

uint64_t hp_pending_records_count(void)
{
    return made;
}

void hp_pending_records_flushed(uint64_t count)
{
    append((struct hp_pending_record_body){.number = count});
}
