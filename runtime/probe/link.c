#include "runtime/probe/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

/* System calls are made directly: libc's versions are cancellation points, and a thread must not
 * be cancelled inside hprof. */

static struct hp_message identity;

void hp_link_introduce(void)
{
    identity = (struct hp_message){.pid = getpid(), .image = hp_now()};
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
            hp_recording = false;
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0) {
        /* Anyone may take the name of a recorder that has ended. */
        if (peer.uid == geteuid())
            return fd;
        hp_recording = false;
    }
    syscall(SYS_close, fd);
    return -1;
}

/* Returns the connection, or -1. */
static int send_message(struct hp_message *message, int attachment)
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

static bool tell(enum hp_message_type type, int attachment)
{
    struct hp_message message = identity;
    message.type = type;
    int fd = send_message(&message, attachment);
    if (fd >= 0)
        syscall(SYS_close, fd);
    return fd >= 0;
}

bool hp_link_send_ring(int fd)
{
    return tell(HP_MESSAGE_RING, fd);
}

bool hp_link_wake(void)
{
    return tell(HP_MESSAGE_WAKE, -1);
}

void hp_link_flush(enum hp_ending ending, int code, int patience_ms)
{
    struct hp_message message = identity;
    message.type = ending == HP_ENDING_ABORT ? HP_MESSAGE_ABORT : HP_MESSAGE_END;
    message.ending = ending;
    message.code = code;
    struct pollfd answer = {.fd = send_message(&message, -1), .events = POLLIN};
    if (answer.fd < 0)
        return;
    /* The kernel counts this down across interruptions. */
    struct timespec left = {patience_ms / 1000, patience_ms % 1000 * HP_MILLISECOND};
    while (syscall(SYS_ppoll, &answer, 1, &left, NULL, 0) < 0 && errno == EINTR)
        continue;
    char warning[1024];
    long length = syscall(SYS_read, answer.fd, warning, sizeof warning);
    if (length > 0)
        syscall(SYS_write, STDERR_FILENO, warning, length);
    syscall(SYS_close, answer.fd);
}
