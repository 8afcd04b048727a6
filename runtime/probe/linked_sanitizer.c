/* Lets a sanitizer that is linked into the program find libhprof's wrappers as the next functions.
 *
 * tools.c does that for other tools. But a sanitizer looks its functions up before any constructor
 * runs, so the only moment is its first call of dlsym. libhprof's dlsym is a jump, which keeps the
 * caller that RTLD_NEXT depends on. Nothing here may call what a sanitizer intercepts. */
#include "runtime/probe/loaded.h"
#include "runtime/probe/versions.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak _r_debug /* musl has none, and never gets here */

__attribute__((used)) static void *_Atomic real_dlsym;

/* The version of the next definition, if that is the C library's. */
static const char *next_version(const struct link_map *object, const char *name)
{
    while ((object = object->l_next)) {
        struct hp_dynsym table;
        hp_dynsym_init(&table, object->l_addr, object->l_ld);
        uint32_t index = hp_dynsym_find(&table, name, HP_ANY_GLIBC);
        const char *version = index ? hp_dynsym_version(&table, index) : NULL;
        if (version)
            return version;
    }
    return NULL;
}

static void reveal_wrappers(const struct hp_dynsym *program, const struct link_map *hprof)
{
    struct hp_dynsym own;
    hp_dynsym_init(&own, hprof->l_addr, hprof->l_ld);
    Elf64_Half *versions = (Elf64_Half *)own.versions;
    uintptr_t begin = (uintptr_t)versions & -getauxval(AT_PAGESZ);
    size_t size = (uintptr_t)(versions + hp_dynsym_count(&own)) - begin;
    if (syscall(SYS_mprotect, begin, size, PROT_READ | PROT_WRITE) != 0)
        return;
    for (uint32_t index = 1, count = hp_dynsym_count(program); index < count; index++) {
        const char *name = hp_dynsym_name(program, index);
        if (program->symbols[index].st_shndx == SHN_UNDEF ||
            !hp_dynsym_find(&own, name, HP_ANY_VERSION))
            continue;
        const char *version = next_version(hprof, name);
        if (version)
            versions[hp_dynsym_find(&own, name, version)] &= ~HP_VERSION_IS_HIDDEN;
    }
    syscall(SYS_mprotect, begin, size, PROT_READ);
}

__attribute__((used)) static void *before_first_lookup(void)
{
    /* First, since another preload may call dlsym from within the calls below. */
    void *next = hp_probe_find_next("dlsym", HP_ANY_GLIBC);
    real_dlsym = next;
    const struct link_map *object = _r_debug.r_map;
    struct hp_dynsym program;
    hp_dynsym_init(&program, object->l_addr, object->l_ld);
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    /* There is no list of objects before the first constructor. */
    if (object && !hp_loaded.begin)
        reveal_wrappers(&program, object);
    return next;
}

/* clang-format off */
__asm__(".globl hp_wrap_dlsym\n" HP_ASM_FUNCTION("hp_wrap_dlsym")
        HP_ASM_JUMP_THROUGH("real_dlsym", "bind_dlsym")
        ".size hp_wrap_dlsym, .-hp_wrap_dlsym\n"
        HP_ASM_FUNCTION("bind_dlsym") HP_ASM_BINDER("before_first_lookup")
        HP_ASM_VERSIONS("GLIBC_2.2.5, GLIBC_2.17, GLIBC_2.34", dlsym));
/* clang-format on */
