/* What the details pane says of an intercepted call: its operations and their arguments. */
#include "analysis/table/json_emitter.h"
#include "analysis/viewer/timeline/paint.h"

enum {
    MAX_LISTED = 16 /* operations; the sums cover all */
};

struct call {
    const struct hp_signature *listed[MAX_LISTED];
    uint64_t count, sent, received;
    uint64_t hash;
};

static const char *const operations[] = {
    [HP_OP_SEND] = "send",
    [HP_OP_RECV_POST] = "post a receive",
    [HP_OP_RECV] = "receive",
    [HP_OP_COLLECTIVE] = "collective",
    [HP_OP_DONE] = "complete a request",
    [HP_OP_CANCELLED] = "cancel a request",
    [HP_OP_ABANDONED] = "abandon a request",
    [HP_OP_PROBE] = "probe",
    [HP_OP_POLL] = "poll in vain",
    [HP_OP_ONE_SIDED] = "one-sided transfer",
    [HP_OP_FILE] = "file access",
};

static void take(struct call *call, const struct hp_signature *signature)
{
    if (signature->op == HP_OP_NONE && !signature->object && !signature->sent &&
        !signature->received)
        return;
    if (call->count < MAX_LISTED)
        call->listed[call->count] = signature;
    call->count++;
    call->sent += signature->sent;
    call->received += signature->received;
    struct hp_signature shown = *signature;
    shown.path = 0;
    if (shown.op != HP_OP_POLL)
        shown.request = 0;
    call->hash = hp_hash_mix(call->hash, hp_hash_bytes(&shown, sizeof shown));
}

/* Takes the further operations from `event` on. True if they last until the block's end. */
static bool take_more(struct call *call, const struct hp_block *block, size_t event)
{
    for (; event < block->events.count; event++) {
        const struct hp_signature *signature =
            &block->signatures.items[block->events.items[event].signature];
        if (signature->kind != HP_EVENT_MORE)
            return false;
        take(call, signature);
    }
    return true;
}

static void write_object(struct hp_json *json, const struct hp_run *run,
                         const struct hp_rank_row *rank, uint32_t number)
{
    for (size_t i = 0; number && i < rank->object_numbers.count; i++) {
        struct hp_object_number_row row = run->object_numbers.items[rank->object_numbers.first + i];
        if (row.number != number)
            continue;
        const struct hp_run_object_row *object = &run->objects.items[row.object];
        const char *name = hp_run_text(run, object->name);
        hp_json_text(json, "object", *name ? name : hp_run_text(run, object->creator));
        hp_json_integer(json, "size", object->size);
        return;
    }
}

static void write_operation(struct hp_json *json, const struct hp_run *run,
                            const struct hp_rank_row *rank, const struct hp_signature *signature)
{
    enum hp_op op = signature->op;
    hp_json_object(json, NULL);
    hp_json_text(json, "op", op < HP_COUNT_OF(operations) ? operations[op] : NULL);
    if (signature->peer >= 0)
        hp_json_integer(json, op == HP_OP_COLLECTIVE ? "root" : "peer", signature->peer);
    else if (signature->peer != HP_PEER_NONE)
        hp_json_text(json, "peer", signature->peer == HP_PEER_ANY ? "any rank" : "another job");
    if (op == HP_OP_SEND || op == HP_OP_RECV_POST || op == HP_OP_RECV || op == HP_OP_PROBE) {
        if (signature->tag == HP_TAG_ANY)
            hp_json_text(json, "tag", "any");
        else
            hp_json_integer(json, "tag", signature->tag);
    }
    if (op == HP_OP_POLL)
        hp_json_integer(json, "calls", signature->request);
    if (signature->sent || op == HP_OP_SEND)
        hp_json_integer(json, "sent", (int64_t)signature->sent);
    if (signature->received || op == HP_OP_RECV)
        hp_json_integer(json, "received", (int64_t)signature->received);
    write_object(json, run, rank, signature->object);
    hp_json_end_object(json);
}

static char *write_call(const struct call *call, const struct hp_run *run,
                        const struct hp_rank_row *rank)
{
    struct hp_json json;
    hp_json_init(&json);
    hp_json_object(&json, NULL);
    hp_json_array(&json, "operations");
    for (size_t i = 0; i < HP_MIN(call->count, MAX_LISTED); i++)
        write_operation(&json, run, rank, call->listed[i]);
    hp_json_end_array(&json);
    if (call->count > 1) {
        hp_json_integer(&json, "operation_count", (int64_t)call->count);
        hp_json_integer(&json, "bytes_sent", (int64_t)call->sent);
        hp_json_integer(&json, "bytes_received", (int64_t)call->received);
    }
    hp_json_end_object(&json);
    hp_json_finish(&json);
    return json.text;
}

uint32_t hp_describe_call(struct hp_easel *easel, const struct hp_rank_row *rank, size_t event,
                          uint64_t next)
{
    const struct hp_block *block = &easel->block;
    /* Objects are numbered by each rank for itself. */
    struct call call = {.hash = hp_hash_mix(HP_NONE, (uint32_t)rank->rank)};
    take(&call, &block->signatures.items[block->events.items[event].signature]);
    if (take_more(&call, block, event + 1) && next != UINT64_MAX &&
        hp_easel_read_ahead(easel, rank, next) == 0)
        take_more(&call, &easel->next_block, 0);
    if (!call.count)
        return 0;
    uint32_t known = hp_easel_find_details(easel, call.hash);
    if (known != HP_NONE)
        return known;
    return hp_easel_add_details(easel, call.hash, write_call(&call, easel->scene->run, rank));
}
