/* The UDP socket of the clock sync, and the choice among another node's addresses. */
#ifndef HP_RECORDER_CLOCK_SYNC_SOCKET_H
#define HP_RECORDER_CLOCK_SYNC_SOCKET_H

#include "runtime/base/memory.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    HP_MAX_ADDRESSES = 16
};

/* The metadata `host` and `boot_id`, with a space between. Equal names mean one clock. */
struct hp_host_name {
    char text[112];
};

struct hp_secret {
    uint64_t words[2];
};

/* What a recorder publishes, so that the others of its run can reach it. */
struct hp_contact {
    struct hp_secret secret; /* random; a request without it is ignored */
    struct hp_host_name host;
    uint64_t network; /* a hash of the kernel's boot id and the network namespace */
    uint32_t port, address_count;
    struct in6_addr addresses[HP_MAX_ADDRESSES]; /* IPv4 as ::ffff:a.b.c.d, here and below */
};

struct hp_subnet {
    struct in6_addr address, mask;
};

struct hp_sync_socket {
    int fd; /* -1 until it is opened */
    bool has_ipv6;
    struct hp_contact own;              /* only `host` and `network` until then */
    HP_ARRAY(struct hp_subnet) subnets; /* of every interface, even one that is down */
};

/* Takes the same time wherever they differ. */
static inline bool hp_secrets_equal(struct hp_secret a, struct hp_secret b)
{
    return !((a.words[0] ^ b.words[0]) | (a.words[1] ^ b.words[1]));
}

/* Whether one that came from a file or a datagram is safe to use. */
bool hp_contact_is_valid(const struct hp_contact *contact);

void hp_sync_socket_init(struct hp_sync_socket *sock);
void hp_sync_socket_deinit(struct hp_sync_socket *sock);

/* Does nothing if it is open. False with errno on failure. */
bool hp_sync_socket_open(struct hp_sync_socket *sock);

/* The addresses at which to try `peer`; returns how many. With `prefer_near`, only those on one of
 * this node's subnets, if there are any. */
size_t hp_sync_socket_routes(const struct hp_sync_socket *sock, const struct hp_contact *peer,
                             bool prefer_near, struct in6_addr routes[HP_MAX_ADDRESSES]);

/* Whether `peer` has published this address and port. */
bool hp_sync_socket_is_from(const struct hp_sync_socket *sock, const struct hp_contact *peer,
                            const struct sockaddr_in6 *source);

/* Neither waits. A datagram that cannot be sent is lost like any other. Receiving returns the
 * datagram's whole length, which may exceed `size`, or -1 if there is none. */
void hp_sync_socket_send(const struct hp_sync_socket *sock, struct in6_addr address, uint32_t port,
                         const void *bytes, size_t size);
long hp_sync_socket_receive(const struct hp_sync_socket *sock, void *bytes, size_t size,
                            struct sockaddr_in6 *source);

#endif
