/* The thread that measures a node's clock against its neighbours'. It shares no memory with the
 * rest of the recorder, which can therefore abandon it in a file system call that never returns. */
#ifndef HP_RECORDER_CLOCK_SYNC_PROTOCOL_H
#define HP_RECORDER_CLOCK_SYNC_PROTOCOL_H

#include "runtime/format/rows.h"
#include "runtime/recorder/clock_sync_socket.h"

enum {
    HP_SYNC_FINAL_MS = 100 /* the longest that the last exchange takes */
};

/* From the thread: an exchange, or else why there has been none. */
struct hp_sync_result {
    struct hp_host_name peer;   /* "" if there is a problem instead */
    struct hp_sync_row rows[2]; /* only their times are set */
    bool is_periodic;
    char problem[256]; /* the cause and the fix; "" once another node has measured this one */
};

/* Starts the thread, and returns a SOCK_SEQPACKET socket to it, or -1 with errno. Results come from
 * there. Any byte sent asks for an exchange with every neighbour. After shutdown(SHUT_WR) the
 * thread makes a last one, closes its end, and ends. */
int hp_sync_protocol_start(const char *folder, uint64_t launch);

#endif
