/* faulty_folder FOLDER LOG FAULT... -- COMMAND...: a mock of a failing file system. It traces the
 * command and all that it starts, so it sees every system call on a path that begins with FOLDER,
 * whether libc, HDF5 or hprof itself makes it.
 *
 * A call is named "PROGRAM SYSCALL /PATH", with # for each word of the path that holds a digit. LOG
 * gets a line "call NAME" for each, and "fault FAULT" for each fault that it meets. A FAULT is
 * "NTH once|always KIND NUMBER NAME", with the kinds:
 *     error   the call does nothing, and fails with errno NUMBER
 *     late    the call takes effect, and then fails with errno NUMBER
 *     stall   the call begins after NUMBER milliseconds */
#include "../programs/common.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NONE = -1,
    MAX_FAULTS = 16,
    MAX_HELD = 64
};

/* clang-format off */
#define ON_PATH(name) {SYS_##name, #name, NONE, 0}
#define ON_FD(name) {SYS_##name, #name, 0, NONE}
#define AT(name) {SYS_##name, #name, 0, 1}
static const struct syscall {
    int number;
    const char *name;
    int fd, path; /* the positions of these arguments, or NONE */
} syscalls[] = {
    ON_PATH(open), ON_PATH(creat), ON_PATH(stat), ON_PATH(lstat), ON_PATH(access), ON_PATH(mkdir),
    ON_PATH(rmdir), ON_PATH(unlink), ON_PATH(rename), ON_PATH(link), ON_PATH(readlink),
    ON_PATH(chmod), ON_PATH(chown), ON_PATH(statfs), ON_PATH(truncate), ON_PATH(getxattr),
    AT(openat), AT(newfstatat), AT(statx), AT(faccessat), AT(faccessat2), AT(mkdirat), AT(unlinkat),
    AT(renameat), AT(renameat2), AT(linkat), AT(readlinkat), AT(fchmodat), AT(fchownat),
    ON_FD(read), ON_FD(pread64), ON_FD(write), ON_FD(pwrite64), ON_FD(writev), ON_FD(pwritev),
    ON_FD(close), ON_FD(fstat), ON_FD(fstatfs), ON_FD(fsync), ON_FD(fdatasync), ON_FD(ftruncate),
    ON_FD(fallocate), ON_FD(flock), ON_FD(fcntl), ON_FD(fchmod), ON_FD(fchown), ON_FD(getdents64),
    ON_FD(lseek), ON_FD(sendfile), ON_FD(sync_file_range), ON_FD(ioctl), ON_FD(quotactl_fd),
    {SYS_copy_file_range, "copy_file_range", 2, NONE},
    {SYS_symlink, "symlink", NONE, 1},
    {SYS_symlinkat, "symlinkat", 1, 2},
};
/* clang-format on */
enum {
    SYSCALLS = sizeof syscalls / sizeof *syscalls
};

static struct fault {
    const char *text, *name;
    char persistence[8], kind[8];
    int nth, number, seen;
} faults[MAX_FAULTS];

/* Threads in a call that will fail when it returns, or that is stalled until `until`. */
static struct held {
    pid_t thread;
    int error;
    double until;
} held[MAX_HELD];

static const char *folder;
static FILE *log_file;

static void read_proc_link(pid_t thread, int fd, char path[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/%d/cwd" : "/proc/%d/fd/%d", thread, fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
}

static void find_path(pid_t thread, const struct syscall *call, const unsigned long long *arguments,
                      char path[2 * PATH_MAX])
{
    char given[PATH_MAX] = "";
    for (size_t at = 0; call->path != NONE && at + 8 < sizeof given && strlen(given) == at; at += 8)
        process_vm_readv(thread, &(struct iovec){given + at, 8}, 1,
                         &(struct iovec){(char *)arguments[call->path] + at, 8}, 1, 0);
    path[0] = '\0';
    if (given[0] != '/')
        read_proc_link(thread, call->fd == NONE ? AT_FDCWD : (int)arguments[call->fd], path);
    const char *rest = strncmp(given, "./", 2) == 0 ? given + 2 : given;
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX, "%s%s", length && *rest ? "/" : "", rest);
}

/* False if the call is not on the folder. */
static int name_call(pid_t thread, const struct syscall *call, const struct user_regs_struct *regs,
                     char name[3 * PATH_MAX])
{
    const unsigned long long arguments[] = {regs->rdi, regs->rsi, regs->rdx};
    char path[2 * PATH_MAX], program[64];
    find_path(thread, call, arguments, path);
    if (strncmp(path, folder, strlen(folder)) != 0)
        return 0;
    snprintf(program, sizeof program, "/proc/%d/comm", thread);
    FILE *file = fopen(program, "r");
    if (!file || fscanf(file, "%63s", program) != 1)
        strcpy(program, "?");
    if (file)
        fclose(file);
    int creates = call->number == SYS_openat && (arguments[2] & O_CREAT);
    name += sprintf(name, "%s %s%s /", program, call->name, creates ? "+create" : "");
    const char *rest = path + strlen(folder);
    for (rest += *rest == '/'; *rest;) {
        size_t length = 1, digits = isdigit(*rest) != 0;
        while (isalnum(*rest) && isalnum(rest[length]))
            digits += isdigit(rest[length++]) != 0;
        name += sprintf(name, "%.*s", digits ? 1 : (int)length, digits ? "#" : rest);
        rest += length;
    }
    return 1;
}

static struct held *find_held(pid_t thread)
{
    for (struct held *each = held; each < held + MAX_HELD; each++)
        if (each->thread == thread)
            return each;
    abort();
}

static const struct fault *find_fault(const char *name)
{
    for (struct fault *fault = faults; fault->text; fault++)
        if (strcmp(fault->name, name) == 0 && ++fault->seen >= fault->nth &&
            (fault->seen == fault->nth || strcmp(fault->persistence, "always") == 0))
            return fault;
    return NULL;
}

static void enter_call(pid_t thread)
{
    struct user_regs_struct regs = {0};
    unsigned long index = 0;
    char name[3 * PATH_MAX];
    ptrace(PTRACE_GETREGS, thread, 0, &regs);
    ptrace(PTRACE_GETEVENTMSG, thread, 0, &index);
    const struct fault *fault = NULL;
    if (name_call(thread, &syscalls[index], &regs, name)) {
        fault = find_fault(name);
        if (!fault)
            fprintf(log_file, "call %s\n", name);
        else if (fault->seen == fault->nth)
            fprintf(log_file, "fault %s\n", fault->text);
    }
    if (fault && strcmp(fault->kind, "stall") == 0) {
        *find_held(0) = (struct held){thread, .until = wall_time() + fault->number / 1e3};
    } else if (fault && (strcmp(fault->kind, "late") == 0 || regs.orig_rax == SYS_close)) {
        *find_held(0) = (struct held){thread, .error = fault->number};
        ptrace(PTRACE_SYSCALL, thread, 0, 0);
    } else {
        if (fault) {
            regs.orig_rax = -1;
            regs.rax = -fault->number;
            ptrace(PTRACE_SETREGS, thread, 0, &regs);
        }
        ptrace(PTRACE_CONT, thread, 0, 0);
    }
}

static void leave_call(pid_t thread)
{
    struct held *call = find_held(thread);
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-call->error);
    *call = (struct held){0};
    ptrace(PTRACE_CONT, thread, 0, 0);
}

static void end_stalls(void)
{
    for (struct held *each = held; each < held + MAX_HELD; each++) {
        if (each->until > 0 && wall_time() >= each->until) {
            ptrace(PTRACE_CONT, each->thread, 0, 0);
            *each = (struct held){0};
        }
    }
}

static _Noreturn void trace(void)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    for (int status;; end_stalls()) {
        pid_t thread = waitpid(-1, &status, __WALL | WNOHANG);
        if (thread < 0)
            _exit(0);
        if (thread == 0)
            sigtimedwait(&child_signal, NULL, &(struct timespec){0, 50000000});
        else if (!WIFSTOPPED(status))
            continue;
        else if (status >> 16 == PTRACE_EVENT_SECCOMP)
            enter_call(thread);
        else if (WSTOPSIG(status) == (SIGTRAP | 0x80))
            leave_call(thread);
        else
            ptrace(PTRACE_CONT, thread, 0, status >> 16 ? 0L : (long)WSTOPSIG(status));
    }
}

/* The tracer is an orphan without the launcher's pipes, so the command's process stays its own. */
static void start_tracer(const char *log_path)
{
    const long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK |
                         PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE;
    pid_t command = getpid();
    int ready[2];
    CHECK(pipe(ready) == 0);
    if (fork() == 0) {
        if (fork() != 0)
            _exit(0);
        setsid();
        CHECK(ptrace(PTRACE_SEIZE, command, 0, options) == 0);
        CHECK(write(ready[1], "", 1) == 1);
        syscall(SYS_close_range, 0, ~0U, 0);
        CHECK((log_file = fopen(log_path, "w")) != NULL);
        setlinebuf(log_file);
        trace();
    }
    close(ready[1]);
    wait(NULL);
    CHECK(read(ready[0], &(char){0}, 1) == 1);
    close(ready[0]);
}

static void stop_at_file_calls(void)
{
    struct sock_filter code[2 * SYSCALLS + 2] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    for (unsigned i = 0; i < SYSCALLS; i++) {
        code[2 * i + 1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, syscalls[i].number, 0, 1);
        code[2 * i + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_TRACE | i);
    }
    code[2 * SYSCALLS + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {2 * SYSCALLS + 2, code};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc > 4);
    folder = argv[1];
    char **word = argv + 3;
    for (struct fault *fault = faults; strcmp(*word, "--") != 0; fault++, word++) {
        CHECK(fault + 1 < faults + MAX_FAULTS);
        char *rest;
        int length = 0;
        fault->nth = (int)strtol(*word, &rest, 10);
        CHECK(sscanf(rest, "%7s %7s%n", fault->persistence, fault->kind, &length) == 2);
        fault->number = (int)strtol(rest + length, &rest, 10);
        fault->text = *word;
        fault->name = rest + 1;
    }
    start_tracer(argv[2]);
    stop_at_file_calls();
    execvp(word[1], word + 1);
    return 127;
}
