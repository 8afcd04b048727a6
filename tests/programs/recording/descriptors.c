/* Reads from a file, and from each kind of descriptor that is none, in a function of its own. */
#include "../common.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static char data[8];

#define READER(name)                                                                               \
    static NOINLINE void name(int from, int to)                                                    \
    {                                                                                              \
        CHECK(write(to, "1234567\n", sizeof data) == sizeof data);                                 \
        CHECK(read(from, data, sizeof data) > 0);                                                  \
    }

READER(from_file)
READER(from_pipe)
READER(from_fifo)
READER(from_socket)
READER(from_terminal)
READER(from_event)

static NOINLINE void from_stream(FILE *from, int to)
{
    CHECK(write(to, "1\n", 2) == 2);
    CHECK(fgets(data, sizeof data, from) != NULL);
}

int main(void)
{
    int ends[2], file = creat("file", 0600);
    from_file(open("file", O_RDONLY), file);
    CHECK(pipe(ends) == 0);
    from_pipe(ends[0], ends[1]);
    from_stream(fdopen(ends[0], "r"), ends[1]);
    CHECK(mkfifo("fifo", 0600) == 0);
    int fifo = open("fifo", O_RDWR), event = eventfd(0, 0), terminal = posix_openpt(O_RDWR);
    from_fifo(fifo, fifo);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    from_socket(ends[0], ends[1]);
    from_event(event, event);
    CHECK(unlockpt(terminal) == 0);
    from_terminal(open(ptsname(terminal), O_RDWR | O_NOCTTY), terminal);
    return 0;
}
