/* The inbox against a model of MPI's matching. Each message carries its number as both of its
 * times, so a wrong partner shows at once. */
#include "merge/match/inbox.h"
#include "tests/unit/support/check.h"

enum {
    STEPS = 2000,
    SOURCES = 3
};

struct message {
    struct hp_envelope envelope;
    bool taken, cancelled, doubted;
};

struct posting {
    struct hp_envelope pattern;
    uint32_t handle;
    int message; /* -1 until MPI has matched it */
    bool ended;
};

struct model {
    struct hp_inbox *inbox;
    struct message messages[STEPS];
    struct posting postings[STEPS];
    int sent, announced, posted, tags;
    int64_t watermark, outcomes[HP_NEVER_SENT + 1], expected[HP_NEVER_SENT + 1];
};

static struct hp_source describe(void *context, int32_t source)
{
    (void)context;
    return (struct hp_source){(uint32_t)source, 0};
}

static void settle(void *context, const struct hp_message *message)
{
    struct model *model = context;
    model->outcomes[message->outcome]++;
    if (message->outcome == HP_MATCHED)
        CHECK_EQUAL(message->received_ns, message->sent_ns);
}

static bool accepts(struct hp_envelope pattern, struct hp_envelope envelope)
{
    return pattern.object == envelope.object &&
           (pattern.source == HP_PEER_ANY || pattern.source == envelope.source) &&
           (pattern.tag == HP_TAG_ANY || pattern.tag == envelope.tag);
}

static struct hp_envelope random_envelope(const struct model *model)
{
    struct hp_envelope envelope = {.object = (uint32_t)random_below(2)};
    envelope.source = (int32_t)random_below(SOURCES);
    envelope.tag = (int32_t)random_below((uint64_t)model->tags);
    return envelope;
}

static void send(struct model *model)
{
    struct message *message = &model->messages[model->sent];
    *message = (struct message){.envelope = random_envelope(model)};
    message->doubted = random_below(5) == 0;
    message->taken = message->cancelled = message->doubted && random_below(2);
    for (int i = 0; i < model->posted && !message->taken; i++) {
        struct posting *posting = &model->postings[i];
        if (!posting->ended && posting->message < 0 &&
            accepts(posting->pattern, message->envelope)) {
            posting->message = model->sent;
            message->taken = true;
        }
    }
    model->sent++;
}

static void post(struct model *model)
{
    struct posting *posting = &model->postings[model->posted++];
    *posting = (struct posting){.pattern = random_envelope(model), .message = -1};
    if (random_below(3) == 0)
        posting->pattern.source = HP_PEER_ANY;
    if (random_below(3) == 0)
        posting->pattern.tag = HP_TAG_ANY;
    uint64_t time = (uint64_t)model->posted / 2;
    posting->handle =
        hp_inbox_post(model->inbox, posting->pattern, (struct hp_posting){time, time, 0});
    for (int i = 0; i < model->sent && posting->message < 0; i++) {
        if (!model->messages[i].taken && accepts(posting->pattern, model->messages[i].envelope)) {
            posting->message = i;
            model->messages[i].taken = true;
        }
    }
}

static void end(struct model *model, struct posting *posting)
{
    if (posting->ended)
        return;
    posting->ended = true;
    bool specific = posting->pattern.source != HP_PEER_ANY && posting->pattern.tag != HP_TAG_ANY;
    if (posting->message < 0) {
        hp_inbox_withdraw(model->inbox, posting->handle, HP_RECEIVE_CANCELLED);
    } else if (specific && random_below(8) == 0) {
        hp_inbox_withdraw(model->inbox, posting->handle, HP_RECEIVE_FREED);
        model->expected[HP_MATCHED_UNTIMED]++;
    } else {
        struct hp_envelope found = model->messages[posting->message].envelope;
        hp_inbox_complete(model->inbox, posting->handle, found.source, found.tag, posting->message,
                          false);
        model->expected[HP_MATCHED]++;
    }
}

/* The merge learns of a send at any time, before or after its receive has ended. */
static void announce(struct model *model)
{
    int number = model->announced++;
    const struct message *message = &model->messages[number];
    hp_inbox_add_send(model->inbox, message->envelope,
                      (struct hp_send){number, message->doubted ? (uint32_t)number + 1 : 0, false});
}

static void resolve(struct model *model, int number)
{
    struct message *message = &model->messages[number];
    if (message->doubted)
        hp_inbox_resolve_send(model->inbox, message->envelope, (uint32_t)number + 1,
                              message->cancelled);
    message->doubted = false;
}

static void test_random_traffic(uint64_t seed)
{
    static struct model model;
    random_seed(seed);
    model = (struct model){.tags = seed % 2 ? 2 : 40};
    model.inbox =
        hp_inbox_create((struct hp_inbox_owner){describe, settle, &model, &model.watermark});
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = random_below(10);
        if (choice < 2)
            send(&model);
        else if (choice < 4)
            post(&model);
        else if (choice < 7 && model.posted)
            end(&model, &model.postings[model.posted - 1 - random_below(HP_MIN(model.posted, 30))]);
        else if (choice < 9 && model.announced < model.sent)
            announce(&model);
        else if (model.announced)
            resolve(&model, (int)random_below((uint64_t)model.announced));
    }
    for (int i = model.posted; i-- > 0;)
        end(&model, &model.postings[i]);
    for (int i = 0; i < model.sent; i++) {
        if (model.announced == i)
            announce(&model);
        resolve(&model, i);
        model.expected[HP_NEVER_RECEIVED] += !model.messages[i].taken;
    }
    /* Nothing that could be matched waits for the end. */
    CHECK(model.expected[HP_MATCHED] > 0);
    CHECK_EQUAL(model.outcomes[HP_MATCHED], model.expected[HP_MATCHED]);
    model.watermark = INT64_MAX;
    hp_inbox_destroy(model.inbox);
    for (int i = 0; i <= HP_NEVER_SENT; i++)
        CHECK_EQUAL(model.outcomes[i], model.expected[i]);
}

static void test_threads(void)
{
    static struct model model;
    struct hp_envelope channel = {0};
    model.inbox =
        hp_inbox_create((struct hp_inbox_owner){describe, settle, &model, &model.watermark});
    for (int64_t number = 0; number < 4; number++)
        hp_inbox_add_send(model.inbox, channel, (struct hp_send){.begin_ns = number});
    /* A blocking receive is seen when it ends, but was posted before the other thread's. */
    uint32_t late = hp_inbox_post(model.inbox, channel, (struct hp_posting){10, 11, 1});
    uint32_t early = hp_inbox_post(model.inbox, channel, (struct hp_posting){0, 20, 0});
    hp_inbox_complete(model.inbox, early, 0, 0, 0, false);
    hp_inbox_complete(model.inbox, late, 0, 0, 1, false);
    /* Of two that were posted at once, the first to end has the first message. */
    late = hp_inbox_post(model.inbox, channel, (struct hp_posting){30, 40, 0});
    early = hp_inbox_post(model.inbox, channel, (struct hp_posting){35, 41, 1});
    hp_inbox_complete(model.inbox, early, 0, 0, 2, false);
    hp_inbox_complete(model.inbox, late, 0, 0, 3, false);
    CHECK_EQUAL(model.outcomes[HP_MATCHED], 4);
    hp_inbox_destroy(model.inbox);
}

int main(void)
{
    for (uint64_t seed = 1; seed <= 200; seed++)
        test_random_traffic(seed);
    test_threads();
    return 0;
}
