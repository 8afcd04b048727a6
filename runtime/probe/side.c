#include "runtime/probe/side.h"

#include "runtime/probe/lane.h"

#include <string.h>

enum {
    MAX_TEXT_BYTES = 4096 /* so that every row fits a record */
};

bool hp_side_emit(struct hp_thread *thread, enum hp_side_id table, const void *row, size_t size,
                  const char *const *texts)
{
    struct hp_side_body body = {.table = table, .flags = hp_event_flags};
    struct iovec parts[2 + 2 * HP_SIDE_MAX_STRINGS] = {{&body, sizeof body}, {(void *)row, size}};
    size_t count = 2;
    for (; texts && body.text_count < HP_SIDE_MAX_STRINGS && *texts; texts++, body.text_count++) {
        parts[count++] = (struct iovec){(void *)*texts, strnlen(*texts, MAX_TEXT_BYTES)};
        parts[count++] = (struct iovec){"", 1};
    }
    return hp_lane_append(thread, HP_RECORD_SIDE, parts, count);
}
