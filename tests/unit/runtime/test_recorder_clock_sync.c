/* The clock sync's tree, and its choice of addresses. Nothing is sent. */
#include "runtime/recorder/clock_sync_root.h"
#include "tests/unit/support/check.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NODES = 10000
};

static const struct hp_secret NO_SECRET;

static struct hp_contact contact_of(uint64_t node, uint64_t recorder)
{
    struct hp_contact contact = {.secret = {{node, recorder + 1}}};
    snprintf(contact.host.text, sizeof contact.host.text, "node%d", (int)node);
    return contact;
}

static uint64_t join(struct hp_sync_tree *tree, uint64_t node, uint64_t recorder,
                     struct hp_secret lost)
{
    struct hp_contact root = contact_of(0, 0), child = contact_of(node, recorder);
    return hp_sync_tree_join(tree, &root, &child, lost)->secret.words[0];
}

static void test_tree_is_narrow_and_shallow(void)
{
    static int children[NODES], depths[NODES];
    struct hp_sync_tree tree = {0};
    for (uint64_t node = 1; node < NODES; node++) {
        uint64_t parent = join(&tree, node, 0, NO_SECRET);
        CHECK(parent < node && ++children[parent] <= 4);
        CHECK((depths[node] = depths[parent] + 1) <= 7);
        CHECK_EQUAL(join(&tree, node, 0, NO_SECRET), parent); /* the answer was lost */
        CHECK_EQUAL(join(&tree, node, 1, NO_SECRET), parent); /* another recorder took over */
    }
    hp_sync_tree_deinit(&tree);
}

static void test_orphans_get_a_living_parent(uint64_t seed)
{
    enum {
        COUNT = 200
    };
    random_seed(seed);
    struct hp_sync_tree tree = {0};
    uint64_t parents[COUNT];
    bool has_ended[COUNT] = {0};
    for (uint64_t node = 1; node < COUNT; node++) {
        parents[node] = join(&tree, node, 0, NO_SECRET);
        has_ended[node] = random_below(4) == 0;
    }
    for (uint64_t node = 1; node < COUNT; node++) {
        for (int tries = 0; !has_ended[node] && has_ended[parents[node]]; tries++) {
            CHECK(tries < COUNT);
            parents[node] = join(&tree, node, 0, contact_of(parents[node], 0).secret);
            CHECK(parents[node] < node);
        }
    }
    hp_sync_tree_deinit(&tree);
}

static struct in6_addr parse(const char *text)
{
    struct in6_addr address;
    CHECK(inet_pton(AF_INET6, text, &address) == 1);
    return address;
}

static void check_routes(const struct hp_sync_socket *sock, const struct hp_contact *peer,
                         bool prefer_near, const char *expected)
{
    struct in6_addr routes[HP_MAX_ADDRESSES];
    char found[1024] = "", text[INET6_ADDRSTRLEN];
    size_t count = hp_sync_socket_routes(sock, peer, prefer_near, routes);
    for (size_t i = 0; i < count; i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", i ? " " : "",
                 inet_ntop(AF_INET6, &routes[i], text, sizeof text));
    CHECK_TEXT(found, expected);
}

static void test_routes(void)
{
    struct hp_sync_socket sock = {.fd = -1, .own.network = 1};
    struct in6_addr mask = parse("::ffff:255.255.0.0");
    *HP_PUSH(sock.subnets) = (struct hp_subnet){parse("::ffff:172.17.0.1"), mask};
    struct hp_contact peer = {.network = 2};
    const char *const addresses[] = {
        "::ffff:172.17.0.1", "::ffff:127.0.0.2", "::ffff:169.254.0.9", "fe80::2", "::1",
        "::ffff:192.0.2.2",  "::ffff:10.1.7.2",  "2001:db8::2"};
    for (size_t i = 0; i < HP_COUNT_OF(addresses); i++)
        peer.addresses[peer.address_count++] = parse(addresses[i]);
    check_routes(&sock, &peer, true, "::ffff:192.0.2.2 ::ffff:10.1.7.2 2001:db8::2");
    *HP_PUSH(sock.subnets) = (struct hp_subnet){parse("::ffff:10.1.0.1"), mask};
    check_routes(&sock, &peer, true, "::ffff:10.1.7.2");
    check_routes(&sock, &peer, false, "::ffff:10.1.7.2 ::ffff:192.0.2.2 2001:db8::2");
    peer.network = sock.own.network;
    check_routes(&sock, &peer, true, "::ffff:127.0.0.1");
    hp_sync_socket_deinit(&sock);
}

int main(void)
{
    test_tree_is_narrow_and_shallow();
    for (uint64_t seed = 0; seed < 20; seed++)
        test_orphans_get_a_living_parent(seed);
    test_routes();
    return 0;
}
