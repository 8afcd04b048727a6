/* A mock of a bad network, as a preload: of the datagrams that one thread sends, it loses some, and
 * sends others again much later. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    KEPT = 64
};

static struct datagram {
    char bytes[1024];
    size_t size;
    struct sockaddr_in6 to;
} kept[KEPT];

static ssize_t deliver(int fd, struct datagram *datagram)
{
    struct msghdr message = {.msg_name = &datagram->to,
                             .msg_namelen = sizeof datagram->to,
                             .msg_iov = &(struct iovec){datagram->bytes, datagram->size},
                             .msg_iovlen = 1};
    return sendmsg(fd, &message, 0);
}

ssize_t sendto(int fd, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t length)
{
    static unsigned seed = 1, count;
    if (length != sizeof kept->to || size > sizeof kept->bytes)
        return send(fd, bytes, size, flags);
    struct datagram *datagram = &kept[count++ % KEPT];
    memcpy(datagram->bytes, bytes, datagram->size = size);
    memcpy(&datagram->to, to.__sockaddr__, length);
    if (rand_r(&seed) % 4 == 0)
        deliver(fd, &kept[rand_r(&seed) % (count < KEPT ? count : KEPT)]);
    return rand_r(&seed) % 5 == 0 ? (ssize_t)size : deliver(fd, datagram);
}
