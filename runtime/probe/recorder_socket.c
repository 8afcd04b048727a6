#include "runtime/probe/recorder_socket.h"

#include "runtime/probe/descriptors.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* System calls are made directly: libc's versions are cancellation points, and a thread must not
 * be cancelled inside hprof. */

static struct hp_socket_message identity;

void hp_recorder_socket_set_identity(void)
{
    identity =
        (struct hp_socket_message){.type = HP_MESSAGE_WAKE, .pid = getpid(), .image = hp_now()};
    if (readlink("/proc/self/exe", identity.program, sizeof identity.program - 1) < 0)
        identity.program[0] = '\0';
}

static int connect_to_recorder(void)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_un address;
    socklen_t length = hp_setup_address(hp_setup.socket, &address);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    if (syscall(SYS_connect, fd, &address, length) < 0) {
        if (errno == ECONNREFUSED)
            hp_probe_lose_recorder();
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        /* Anyone may take the name of a recorder that has ended. */
        if (peer.uid == geteuid())
            return fd;
        hp_probe_lose_recorder();
    }
    syscall(SYS_close, fd);
    return -1;
}

/* Returns the connection, or -1. */
static int send_message(struct hp_socket_message *message, int attachment)
{
    int fd = connect_to_recorder();
    if (fd < 0)
        return -1;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof attachment)];
    } control = {.header = {CMSG_LEN(sizeof attachment), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &attachment, sizeof attachment);
    struct msghdr header = {
        .msg_iov = &(struct iovec){message, sizeof *message},
        .msg_iovlen = 1,
        .msg_control = attachment < 0 ? NULL : &control,
        .msg_controllen = attachment < 0 ? 0 : sizeof control,
    };
    if (syscall(SYS_sendmsg, fd, &header, MSG_NOSIGNAL) > 0)
        return fd;
    syscall(SYS_close, fd);
    return -1;
}

static bool send_and_close(struct hp_socket_message *message, int attachment)
{
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = send_message(message, attachment);
    if (fd >= 0)
        syscall(SYS_close, fd);
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    return fd >= 0;
}

bool hp_recorder_socket_send_memory(int fd, uint32_t ring, bool is_large_storage)
{
    struct hp_socket_message message = identity;
    message.type = HP_MESSAGE_RING;
    message.ring = ring;
    message.is_large_storage = is_large_storage;
    return send_and_close(&message, fd);
}

bool hp_recorder_socket_wake(void)
{
    return send_and_close(&identity, -1);
}

/* Returns false at the end of the answer, or when the time that is `left` has run out. */
static bool receive_packet(int fd, struct timespec *left, bool *wants_stats)
{
    /* Not on the stack, which may be small. Only one process of a job gets any. */
    static char packet[PATH_MAX];
    long ready; /* the kernel counts `left` down across interruptions */
    do
        ready = syscall(SYS_ppoll, &(struct pollfd){.fd = fd, .events = POLLIN}, 1, left, NULL, 0);
    while (ready < 0 && errno == EINTR);
    long length = syscall(SYS_read, fd, packet, sizeof packet - 1);
    if (length < 0 && errno == ECONNRESET) /* it has died without hearing the message */
        hp_probe_lose_recorder();
    if (length > 0 && packet[0] == '/') {
        *(char *)mempcpy(hp_setup.folder, packet, (size_t)length) = '\0';
        *wants_stats = true;
    } else if (length > 0) {
        hp_probe_print(packet, (size_t)length);
    }
    return length > 0;
}

bool hp_recorder_socket_report_end(enum hp_ending ending, int code, int timeout_ms)
{
    struct hp_socket_message message = identity;
    message.type = ending == HP_ENDING_ABORT ? HP_MESSAGE_ABORT : HP_MESSAGE_END;
    message.ending = ending;
    message.code = code;
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = send_message(&message, -1);
    struct timespec left = {timeout_ms / 1000, timeout_ms % 1000 * HP_MILLISECOND};
    bool wants_stats = false;
    while (fd >= 0 && receive_packet(fd, &left, &wants_stats))
        continue;
    if (fd >= 0)
        syscall(SYS_close, fd);
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    return wants_stats;
}
