#include "runtime/recorder/clock_sync_root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct contents {
    struct hp_contact root;
    uint64_t checksum;
};

static uint64_t checksum_of(const struct hp_contact *root, uint64_t launch)
{
    return hp_hash_mix(hp_hash_bytes(root, sizeof *root), launch);
}

/* An exclusive create goes to the server, even where NFS has cached that the file is absent. */
int hp_root_file_create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || close(fd) < 0 ? errno : 0;
}

/* In a folder that others may write to, their file must neither get the secret nor direct this
 * recorder's datagrams. Opening anew each time makes NFS show the latest contents. */
static int open_private(const char *path, int access)
{
    int fd = open(path, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -1;
    struct stat status;
    int cause = fstat(fd, &status) < 0 ? errno : 0;
    if (!cause && (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077))
        cause = EPERM;
    if (!cause)
        return fd;
    close(fd);
    errno = cause;
    return -1;
}

int hp_root_file_write(const char *path, uint64_t launch, const struct hp_contact *root)
{
    struct contents contents = {*root, checksum_of(root, launch)};
    int fd = open_private(path, O_WRONLY);
    if (fd < 0)
        return errno;
    ssize_t written = write(fd, &contents, sizeof contents);
    int cause = written < 0 ? errno : written < (ssize_t)sizeof contents ? ENOSPC : 0;
    return close(fd) < 0 && !cause ? errno : cause;
}

int hp_root_file_read(const char *path, uint64_t launch, struct hp_contact *root)
{
    struct contents contents = {0};
    int fd = open_private(path, O_RDONLY);
    if (fd < 0)
        return errno;
    int cause = read(fd, &contents, sizeof contents) < 0 ? errno : 0;
    close(fd);
    if (cause)
        return cause;
    if (contents.checksum != checksum_of(&contents.root, launch) ||
        !hp_contact_is_valid(&contents.root))
        return EBADMSG;
    *root = contents.root;
    return 0;
}

static uint32_t first_with_room(const struct hp_sync_tree *tree, uint32_t before)
{
    for (uint32_t i = 0; i < before; i++)
        if (tree->nodes.items[i].children < HP_SYNC_FAN_OUT && !tree->nodes.items[i].is_lost)
            return i;
    return 0;
}

const struct hp_contact *hp_sync_tree_join(struct hp_sync_tree *tree, const struct hp_contact *root,
                                           const struct hp_contact *child, struct hp_secret lost)
{
    if (!tree->nodes.count)
        *HP_PUSH(tree->nodes) = (struct hp_sync_node){.contact = *root};
    uint64_t key = hp_hash_bytes(child->host.text, strlen(child->host.text));
    uint64_t *place = hp_map_at(&tree->index_by_key, hp_hash_mix(key, child->network));
    bool needs_parent = !*place;
    if (needs_parent) {
        *place = tree->nodes.count;
        *HP_PUSH(tree->nodes) = (struct hp_sync_node){0};
    }
    struct hp_sync_node *nodes = tree->nodes.items, *node = &nodes[*place];
    struct hp_sync_node *parent = &nodes[node->parent];
    if (node->parent && !parent->is_lost && hp_secrets_equal(parent->contact.secret, lost)) {
        parent->is_lost = true;
        nodes[parent->parent].children--;
    }
    if (parent->is_lost && !node->is_lost)
        parent->children--;
    if (needs_parent || parent->is_lost || node->is_lost) {
        node->parent = first_with_room(tree, (uint32_t)*place);
        nodes[node->parent].children++;
    }
    node->contact = *child;
    node->is_lost = false;
    return &nodes[node->parent].contact;
}

void hp_sync_tree_deinit(struct hp_sync_tree *tree)
{
    free(tree->nodes.items);
    hp_map_deinit(&tree->index_by_key);
}
