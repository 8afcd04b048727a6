/* Every matched message, from the beginning of its send to the end of its receive. */
#include "analysis/viewer/timeline/gather.h"
#include "merge/trace/messages.h"

struct walk {
    struct hp_scene *scene;
    uint32_t track;
};

static uint32_t thread_of(const struct hp_run *run, const struct hp_message_end *end)
{
    return (uint32_t)(run->ranks.items[end->rank].threads.first + end->thread);
}

static bool take(void *context, const struct hp_matched_message *message)
{
    struct walk *walk = context;
    struct hp_piece piece = hp_piece_of(message->send.begin_ns, message->receive.end_ns, HP_NONE);
    piece.from = thread_of(walk->scene->run, &message->send);
    piece.to = thread_of(walk->scene->run, &message->receive);
    piece.value = (double)message->bytes;
    piece.tag = message->tag;
    hp_shelf_add(&walk->scene->shelf, walk->track, piece);
    return !walk->scene->shelf.spool.failure;
}

void hp_gather_messages(struct hp_scene *scene, enum hp_gathering how)
{
    if (how < HP_GATHER_MESSAGES || !scene->run->pairs.count)
        return;
    struct walk walk = {
        scene, hp_shelf_track(&scene->shelf, hp_track_key_of(HP_TRACK_MESSAGES, HP_NONE, HP_NONE))};
    hp_messages_walk(scene->events, &(struct hp_message_query){
                                        .span = HP_WHOLE_RUN, .visit = take, .context = &walk});
}
