#include "runtime/launch/program.h"

#include "runtime/base/arch.h"
#include "runtime/base/memory.h"
#include "runtime/protocol/folder.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Whether a failure says nothing of the file, so that the call is worth repeating. */
static bool is_worth_retrying(int failures)
{
    return errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != ELOOP &&
           errno != ENAMETOOLONG && hp_folder_retry(failures);
}

static bool is_file(const char *path)
{
    struct stat file;
    for (int failures = 1; stat(path, &file) != 0; failures++)
        if (!is_worth_retrying(failures))
            return false;
    return S_ISREG(file.st_mode);
}

static bool is_runnable(const char *path)
{
    if (!is_file(path))
        return false;
    for (int failures = 1; access(path, X_OK) != 0; failures++)
        if (!is_worth_retrying(failures))
            return false;
    return true;
}

static char *search_path(const char *name)
{
    const char *at = getenv("PATH");
    for (at = at ? at : "/usr/bin:/bin"; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        char *path = hp_format("%.*s/%s", length ? length : 1, length ? at : ".", name);
        if (is_runnable(path))
            return path;
        free(path);
        at += length;
    }
    return NULL;
}

char *hp_program_find(const char *name, struct hp_error *err)
{
    bool has_folder = strchr(name, '/');
    for (int look = 0; look < 2; look++) { /* the first may have had a stale view */
        char *path = has_folder ? NULL : search_path(name);
        if (path)
            return path;
        if (is_runnable(name))
            return hp_format("%s%s", has_folder ? "" : "./", name);
    }
    if (is_file(name))
        hp_fail(err, "cannot run %s: it is not executable; try chmod +x %s", name, name);
    else if (has_folder && access(name, F_OK) == 0)
        hp_fail(err, "cannot run %s: it is not a file; give the program's own path", name);
    else if (has_folder)
        hp_fail(err, "cannot run %s: %s; check the program's path", name, strerror(errno));
    else
        hp_fail(err, "cannot run %s: not found in PATH or this folder; give the program's path",
                name);
    return NULL;
}

/* Which program runs is left to libc, as it is without hprof. Unlike execv, execvp runs a script
 * that has no #! line. */
void hp_program_run(const char *path, char **arguments)
{
    execvp(arguments[0], arguments);
    execvp(path, arguments);
}

/* A header that cannot be read is no evidence of static linking. */
static bool may_have_loader(int fd, const Elf64_Ehdr *header)
{
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        off_t at = (off_t)(header->e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, at) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static bool gains_privileges(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 &&
           (((file.st_mode & S_ISUID) && file.st_uid != getuid()) ||
            ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid()) ||
            (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

int hp_program_check(const char *path, struct hp_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), status = 0;
    Elf64_Ehdr header;
    bool is_elf = fd >= 0 && read(fd, &header, sizeof header) == sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0;
    if (is_elf &&
        (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != HP_ARCH_ELF_MACHINE))
        status = hp_fail(err, "%s is built for another processor than hprof; rebuild either", path);
    else if (is_elf && !may_have_loader(fd, &header) && strncmp(basename(path), "ld", 2) != 0)
        status = hp_fail(err, "%s is linked statically; link it without -static", path);
    else if ((is_elf || fd < 0) && gains_privileges(path))
        status = hp_fail(err, "%s is setuid or otherwise privileged; profile a plain copy", path);
    if (fd >= 0)
        close(fd);
    return status;
}

static bool matches(const char *path, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, basename(path), 0) != 0)
        patterns++;
    return *patterns;
}

bool hp_program_is_launcher(char **arguments)
{
    static const char *const launchers[] = {
        "mpirun", "mpirun.*", "mpiexec", "mpiexec.*", "mpirun_rsh", "orterun", "prterun", "prun",
        "oshrun", "srun",     "sbatch",  "aprun",     "jsrun",      "lrun",    "ibrun",   NULL};
    /* Other programs are called flux too. */
    static const char *const flux_verbs[] = {"run", "submit", "batch", "alloc", "mini", NULL};
    if (strcmp(basename(arguments[0]), "flux") == 0)
        return arguments[1] && matches(arguments[1], flux_verbs);
    return matches(arguments[0], launchers);
}

const char *hp_program_name(char **arguments)
{
    static const char *const wrappers[] = {"env",         "numactl",    "taskset", "nice", "time",
                                           "timeout",     "stdbuf",     "sh",      "bash", "python",
                                           "python[23]*", "hwloc-bind", NULL};
    char **program = arguments;
    for (char **word = arguments + 1; *word && matches(*program, wrappers); word++) {
        char *found = strchr(*word, '/') ? NULL : search_path(*word);
        if (found || is_file(*word))
            program = word;
        free(found);
    }
    return basename(*program);
}
