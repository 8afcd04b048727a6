#include "merge/merge.h"

#include "merge/parallel/broadcast.h"
#include "merge/parallel/pool.h"
#include "merge/parallel/transport.h"
#include "merge/passes.h"

#include <stdlib.h>

/* What the leader tells the other processes. */
struct order {
    bool merges; /* or else they may go */
    unsigned threads;
};

int hp_merge_as_root(const struct hp_merge_request *request, struct hp_location *location,
                     const char *folder, struct hp_merged_file *store, struct hp_error *err)
{
    hp_broadcast(&(struct order){true, request->threads}, sizeof(struct order));
    hp_broadcast_text((char **)&folder);
    hp_location_broadcast(location);
    int status = hp_passes_run(request, location, folder, store, err);
    hp_transport_leave();
    return status;
}

void hp_merge_serve(void)
{
    struct order order;
    hp_broadcast(&order, sizeof order);
    if (order.merges) {
        struct hp_merge_request request = {.threads = order.threads};
        struct hp_location location = {0};
        struct hp_error err; /* the leader gets it too, and reports it */
        char *folder = NULL;
        hp_broadcast_text(&folder);
        hp_location_broadcast(&location);
        hp_passes_run(&request, &location, folder, NULL, &err);
        hp_location_deinit(&location);
        free(folder);
    }
    hp_transport_leave();
}

void hp_merge_dismiss(void)
{
    hp_broadcast(&(struct order){.merges = false}, sizeof(struct order));
    hp_transport_leave();
}
