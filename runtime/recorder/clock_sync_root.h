/* The root of the clock sync's tree: the file that names it, and its list of the other nodes. */
#ifndef HP_RECORDER_CLOCK_SYNC_ROOT_H
#define HP_RECORDER_CLOCK_SYNC_ROOT_H

#include "runtime/base/map.h"
#include "runtime/recorder/clock_sync_socket.h"

#define HP_ROOT_FILE ".clock-sync" /* in the run's folder */

enum {
    HP_SYNC_FAN_OUT = 4
};

/* These return 0 or an errno. `launch` is a hash of the launch's id.
 *
 * A file that is not private to this user gives EPERM, and one that is half written or of another
 * launch EBADMSG. */
int hp_root_file_create(const char *path);
int hp_root_file_write(const char *path, uint64_t launch, const struct hp_contact *root);
int hp_root_file_read(const char *path, uint64_t launch, struct hp_contact *root);

struct hp_sync_node {
    struct hp_contact contact;
    uint32_t parent; /* an earlier node, so that there is no cycle */
    uint32_t children;
    bool is_lost;
};

/* All zeros is empty. The first node is the root. */
struct hp_sync_tree {
    HP_ARRAY(struct hp_sync_node) nodes;
    struct hp_map index_by_key; /* by host and network */
};

/* Returns the parent for `child`, valid until the next call. `lost` is the secret of the parent
 * that it had, if that has stopped answering. A repeated request gets the same answer, and a
 * recorder that takes over on a node gets that node's place. */
const struct hp_contact *hp_sync_tree_join(struct hp_sync_tree *tree, const struct hp_contact *root,
                                           const struct hp_contact *child, struct hp_secret lost);
void hp_sync_tree_deinit(struct hp_sync_tree *tree);

#endif
