#include "runtime/recorder/clock_sync_socket.h"

#include "runtime/base/map.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct in6_addr from_ipv4(in_addr_t address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address}};
}

static struct in6_addr address_of(const struct sockaddr *any)
{
    if (any->sa_family == AF_INET)
        return from_ipv4(((const struct sockaddr_in *)any)->sin_addr.s_addr);
    return ((const struct sockaddr_in6 *)any)->sin6_addr;
}

/* Loopback and link-local addresses mean something else on every node. */
static bool names_one_node(const struct in6_addr *address)
{
    const uint8_t *v4 = &address->s6_addr[12];
    if (IN6_IS_ADDR_V4MAPPED(address))
        return v4[0] != 127 && !(v4[0] == 169 && v4[1] == 254);
    return !IN6_IS_ADDR_LOOPBACK(address) && !IN6_IS_ADDR_LINKLOCAL(address);
}

bool hp_contact_is_valid(const struct hp_contact *contact)
{
    return contact->address_count <= HP_MAX_ADDRESSES &&
           memchr(contact->host.text, '\0', sizeof contact->host.text);
}

void hp_sync_socket_init(struct hp_sync_socket *sock)
{
    *sock = (struct hp_sync_socket){.fd = -1};
    char name[65] = "", boot_id[41] = "";
    gethostname(name, sizeof name - 1);
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file && fgets(boot_id, sizeof boot_id, file))
        boot_id[strcspn(boot_id, "\n")] = '\0';
    if (file)
        fclose(file);
    snprintf(sock->own.host.text, sizeof sock->own.host.text, "%s %s", name, boot_id);
    struct stat namespace = {0};
    stat("/proc/self/ns/net", &namespace);
    const char *kernel = *boot_id ? boot_id : name;
    sock->own.network = hp_hash_mix(hp_hash_bytes(kernel, strlen(kernel)), namespace.st_ino);
}

void hp_sync_socket_deinit(struct hp_sync_socket *sock)
{
    if (sock->fd >= 0)
        close(sock->fd);
    free(sock->subnets.items);
}

static bool list_addresses(struct hp_sync_socket *sock)
{
    struct ifaddrs *list;
    if (getifaddrs(&list) < 0)
        return false;
    struct hp_contact *own = &sock->own;
    for (const struct ifaddrs *each = list; each; each = each->ifa_next) {
        int family = each->ifa_addr && each->ifa_netmask ? each->ifa_addr->sa_family : AF_UNSPEC;
        if (family != AF_INET && !(family == AF_INET6 && sock->has_ipv6))
            continue;
        struct hp_subnet subnet = {address_of(each->ifa_addr), address_of(each->ifa_netmask)};
        *HP_PUSH(sock->subnets) = subnet;
        if ((each->ifa_flags & IFF_RUNNING) && names_one_node(&subnet.address) &&
            own->address_count < HP_MAX_ADDRESSES)
            own->addresses[own->address_count++] = subnet.address;
    }
    freeifaddrs(list);
    return true;
}

/* One IPv6 socket serves IPv4 too, but many clusters boot without IPv6. */
bool hp_sync_socket_open(struct hp_sync_socket *sock)
{
    if (sock->fd >= 0)
        return true;
    const int type = SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int fd = socket(AF_INET6, type, 0);
    sock->has_ipv6 = fd >= 0;
    if (sock->has_ipv6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    else if ((fd = socket(AF_INET, type, 0)) < 0)
        return false;
    union address bound = {.v6 = {.sin6_family = sock->has_ipv6 ? AF_INET6 : AF_INET}};
    socklen_t size = sizeof bound;
    struct hp_secret *secret = &sock->own.secret;
    if (bind(fd, &bound.any, size) < 0 || getsockname(fd, &bound.any, &size) < 0 ||
        getrandom(secret, sizeof *secret, GRND_NONBLOCK) < 0 || !list_addresses(sock)) {
        int cause = errno;
        close(fd);
        errno = cause;
        return false;
    }
    sock->own.port = ntohs(sock->has_ipv6 ? bound.v6.sin6_port : bound.v4.sin_port);
    sock->fd = fd;
    return true;
}

/* As docker0 is, which has the same address on every node. */
static bool is_own(const struct hp_sync_socket *sock, const struct in6_addr *address)
{
    for (size_t i = 0; i < sock->subnets.count; i++)
        if (IN6_ARE_ADDR_EQUAL(address, &sock->subnets.items[i].address))
            return true;
    return false;
}

static bool is_near(const struct hp_sync_socket *sock, const struct in6_addr *address)
{
    for (size_t i = 0; i < sock->subnets.count; i++) {
        const struct hp_subnet *subnet = &sock->subnets.items[i];
        uint32_t differs = 0;
        for (int word = 0; word < 4; word++)
            differs |= (address->s6_addr32[word] ^ subnet->address.s6_addr32[word]) &
                       subnet->mask.s6_addr32[word];
        if (!differs)
            return true;
    }
    return false;
}

size_t hp_sync_socket_routes(const struct hp_sync_socket *sock, const struct hp_contact *peer,
                             bool prefer_near, struct in6_addr routes[HP_MAX_ADDRESSES])
{
    if (peer->network == sock->own.network) { /* containers that share a network */
        routes[0] = from_ipv4(htonl(INADDR_LOOPBACK));
        return 1;
    }
    size_t count = 0, near = 0; /* the near ones come first */
    for (size_t i = 0; i < peer->address_count; i++) {
        const struct in6_addr *address = &peer->addresses[i];
        if (!names_one_node(address) || is_own(sock, address))
            continue;
        routes[count++] = *address;
        if (is_near(sock, address)) {
            routes[count - 1] = routes[near];
            routes[near++] = *address;
        }
    }
    return prefer_near && near ? near : count;
}

bool hp_sync_socket_is_from(const struct hp_sync_socket *sock, const struct hp_contact *peer,
                            const struct sockaddr_in6 *source)
{
    struct in6_addr routes[HP_MAX_ADDRESSES];
    size_t count = hp_sync_socket_routes(sock, peer, false, routes);
    for (size_t i = 0; i < count; i++)
        if (IN6_ARE_ADDR_EQUAL(&routes[i], &source->sin6_addr))
            return ntohs(source->sin6_port) == peer->port;
    return false;
}

void hp_sync_socket_send(const struct hp_sync_socket *sock, struct in6_addr address, uint32_t port,
                         const void *bytes, size_t size)
{
    union address to = {
        .v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = address}};
    if (IN6_IS_ADDR_V4MAPPED(&address) && !sock->has_ipv6)
        to.v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {address.s6_addr32[3]}};
    sendto(sock->fd, bytes, size, 0, &to.any, sizeof to);
}

long hp_sync_socket_receive(const struct hp_sync_socket *sock, void *bytes, size_t size,
                            struct sockaddr_in6 *source)
{
    union address from = {.v6 = {0}};
    long length = recvfrom(sock->fd, bytes, size, MSG_TRUNC, &from.any, &(socklen_t){sizeof from});
    *source =
        (struct sockaddr_in6){.sin6_port = sock->has_ipv6 ? from.v6.sin6_port : from.v4.sin_port,
                              .sin6_addr = address_of(&from.any)};
    return length;
}
