#include "runtime/probe/modules.h"

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/maps.h"
#include "runtime/probe/relink.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096, /* the smallest there is */
    MAX_SEGMENTS = 128,
    FAILED_SCANS_PER_SECOND = 20, /* wrong unwind tables yield addresses that are not code */
};

_Atomic uint32_t hp_module_generation;

static struct hp_mapped_module unknown_module;
static struct hp_mapped_module *modules[HP_MAX_MODULES] = {&unknown_module};
static _Atomic uint32_t module_count = 1; /* number 0 is not used */
static _Atomic uint32_t closes_running;
static atomic_bool unwind_lock, unwind_lock_is_stuck;

bool hp_unwind_lock_take(void)
{
    for (int turn = 0; turn < 1000; turn++) {
        if (!atomic_exchange_explicit(&unwind_lock, true, memory_order_acquire)) {
            unwind_lock_is_stuck = false;
            return true;
        }
        if (unwind_lock_is_stuck)
            return false;
        syscall(SYS_nanosleep, &(struct timespec){0, 50000}, NULL);
    }
    unwind_lock_is_stuck = true;
    return false;
}

bool hp_unwind_lock_is_held(void)
{
    return unwind_lock;
}

void hp_unwind_lock_release(void)
{
    atomic_store_explicit(&unwind_lock, false, memory_order_release);
}

/* The kernel copies the new mask in before it looks at `how`, so a bad `how` turns this system call
 * into a test of the address that needs no descriptor and changes nothing. */
bool hp_memory_readable(uintptr_t address, size_t size)
{
    if (address < PAGE_BYTES || address + size < address)
        return false;
    for (uintptr_t page = address & -(uintptr_t)PAGE_BYTES; page < address + size;
         page += PAGE_BYTES)
        if (syscall(SYS_rt_sigprocmask, ~0, page, NULL, sizeof(uint64_t)) < 0 && errno == EFAULT)
            return false;
    return true;
}

/* For memory that another thread may unmap at any moment, where a test before the read would not
 * do. The kernel makes the copy, unless a sandbox forbids that. */
static bool copy_memory(void *to, uintptr_t from, size_t size)
{
    long copied = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &(struct iovec){to, size}, 1L,
                          &(struct iovec){(void *)from, size}, 1L, 0L);
    if (copied >= 0 || errno == EFAULT)
        return copied == (long)size;
    return from && hp_memory_readable(from, size) && memcpy(to, (const void *)from, size);
}

/* The first page holds the program headers and, as linkers lay files out, the build id. */
static uint64_t fingerprint_of(uintptr_t header)
{
    char start[1024];
    return copy_memory(start, header, sizeof start) ? hp_hash_bytes(start, sizeof start) : 0;
}

static uint64_t check_of(uint32_t generation, bool loaded)
{
    return (uint64_t)generation << 1 | loaded;
}

static bool still_loaded(struct hp_mapped_module *module)
{
    uint32_t generation = hp_module_generation;
    uint64_t check = module->last_check;
    if (check >> 1 == generation && !closes_running)
        return check & 1;
    /* Code in no file cannot be checked, and a library may have taken its place. */
    bool loaded = module->header && fingerprint_of(module->header) == module->fingerprint;
    module->last_check = check_of(generation, loaded);
    return loaded;
}

static const struct hp_mapped_module *look_up(uintptr_t address)
{
    uint32_t count = atomic_load_explicit(&module_count, memory_order_acquire);
    for (uint32_t i = 1; i < count; i++)
        if (address >= modules[i]->start && address < modules[i]->end && still_loaded(modules[i]))
            return modules[i];
    return NULL;
}

struct search {
    uintptr_t address;
    struct hp_mapping found, file_start;
};

static bool is_before_address(const struct hp_mapping *mapping, void *argument)
{
    struct search *search = argument;
    if (mapping->offset == 0 && (mapping->inode || !strcmp(mapping->path, "[vdso]")))
        search->file_start = *mapping;
    search->found = *mapping;
    return mapping->end <= search->address;
}

/* Finds the mapping of `address`, and where the start of its file is mapped. The result's path is
 * in a static buffer, under the unwind lock. */
static bool scan_maps(uintptr_t address, struct hp_mapping *found, uintptr_t *header)
{
    static struct hp_maps_buffer buffer;
    struct search search = {.address = address};
    hp_maps_visit(&buffer, is_before_address, &search);
    *found = search.found;
    bool in_file = found->inode ? found->inode == search.file_start.inode
                                : found->start == search.file_start.start;
    *header = in_file ? search.file_start.start : 0;
    return address >= found->start && address < found->end;
}

uintptr_t hp_mapping_start(uintptr_t address)
{
    struct hp_mapping mapping;
    if (!hp_unwind_lock_take())
        return 0;
    bool is_mapped = scan_maps(address, &mapping, &(uintptr_t){0});
    hp_unwind_lock_release();
    return is_mapped ? mapping.start : 0;
}

/* Needs the unwind lock. */
static bool read_elf(struct hp_mapped_module *module, const struct hp_mapping *mapping,
                     uintptr_t header)
{
    static Elf64_Phdr segments[MAX_SEGMENTS];
    static unsigned char notes[PAGE_BYTES];
    Elf64_Ehdr elf;
    if (!copy_memory(&elf, header, sizeof elf) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    const Elf64_Phdr *end = segments + HP_MIN(elf.e_phnum, MAX_SEGMENTS), *code = NULL;
    if (!copy_memory(segments, header + elf.e_phoff, (end - segments) * sizeof *segments))
        return false;
    for (const Elf64_Phdr *segment = segments; segment < end && !code; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            mapping->offset < segment->p_offset + segment->p_filesz)
            code = segment;
    if (!code)
        return false;
    module->bias = mapping->start - (code->p_vaddr - code->p_offset + mapping->offset);
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        uintptr_t at = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            module->unwind_table = at;
        size_t size = HP_MIN(segment->p_filesz, sizeof notes);
        if (segment->p_type == PT_NOTE && copy_memory(notes, at, size))
            hp_build_id_find(notes, size, segment->p_align, module->build_id);
    }
    module->header = header;
    module->fingerprint = fingerprint_of(header);
    return true;
}

static const char *keep_path(const char *path)
{
    size_t length = strlen(path), suffix = strlen(" (deleted)");
    if (length > suffix && strcmp(path + length - suffix, " (deleted)") == 0)
        length -= suffix;
    char *kept = hp_heap_alloc_permanent(length + 1);
    if (!kept)
        return "";
    *(char *)mempcpy(kept, path, length) = '\0';
    return kept;
}

/* Code in no file is looked for anew after each dlclose, and must not fill the table that way. */
static struct hp_mapped_module *find_same(const struct hp_mapped_module *found, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++)
        if (modules[i]->start == found->start && modules[i]->end == found->end &&
            modules[i]->header == found->header && modules[i]->fingerprint == found->fingerprint)
            return modules[i];
    return NULL;
}

bool hp_path_is_openmp(const char *path)
{
    static const char *const names[] = {"libgomp", "libomp", "libomp5", "libiomp5"};
    const char *base = basename(path);
    size_t length = strcspn(base, ".-");
    for (size_t i = 0; i < HP_COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncmp(base, names[i], length) == 0)
            return !strstr(base, "-plugin-");
    return false;
}

static const struct hp_mapped_module *add_module(const struct hp_mapping *mapping, uintptr_t header)
{
    uint32_t count = module_count;
    uint64_t check = check_of(hp_module_generation, true);
    struct hp_mapped_module found = {.start = mapping->start, .end = mapping->end};
    bool in_file = read_elf(&found, mapping, header);
    struct hp_mapped_module *module = find_same(&found, count);
    if (!module && count < HP_MAX_MODULES && (module = hp_heap_alloc_permanent(sizeof *module))) {
        if (in_file) {
            found.number = count;
            found.path = keep_path(mapping->path);
            found.deleted = strlen(found.path) < strlen(mapping->path);
            found.is_hprof = strncmp(basename(found.path), "libhprof", strlen("libhprof")) == 0;
            found.is_openmp =
                (hp_setup.flags & HP_SETUP_TRACES_OPENMP) && hp_path_is_openmp(found.path);
        }
        modules[count] = memcpy(module, &found, sizeof found);
        atomic_store_explicit(&module_count, count + 1, memory_order_release);
    }
    if (module)
        module->last_check = check;
    return module;
}

static const struct hp_mapped_module *discover(uintptr_t address, bool is_guess)
{
    static int64_t second;
    static int failures;
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC) / HP_SECOND;
    failures = now == second ? failures : 0;
    second = now;
    if ((is_guess && failures >= FAILED_SCANS_PER_SECOND) || !hp_memory_readable(address, 1))
        return NULL;
    struct hp_mapping mapping;
    uintptr_t header;
    const struct hp_mapped_module *module = NULL;
    if (scan_maps(address, &mapping, &header) && mapping.executable)
        module = add_module(&mapping, header);
    failures += !module;
    return module;
}

static const struct hp_mapped_module *find(uintptr_t address, bool is_guess)
{
    const struct hp_mapped_module *module = look_up(address);
    if (module || !hp_unwind_lock_take())
        return module;
    module = look_up(address); /* the thread that held the lock may have added it */
    if (!module)
        module = discover(address, is_guess);
    hp_unwind_lock_release();
    return module;
}

const struct hp_mapped_module *hp_module_find(uintptr_t address)
{
    return find(address, true);
}

const struct hp_mapped_module *hp_module_find_running(uintptr_t address)
{
    return find(address, false);
}

const struct hp_mapped_module *hp_module_numbered(uint32_t number)
{
    return modules[number];
}

/* dlopen is left alone: it searches from its caller's place, which a wrapper would change. */
HP_EXPORT int dlclose(void *handle)
{
    closes_running++;
    hp_module_generation++;
    int status = HP_NEXT(dlclose)(handle);
    hp_module_generation++;
    closes_running--;
    hp_relink_after_close();
    return status;
}
