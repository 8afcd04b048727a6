#include "runtime/probe/frame_rule.h"

#include "runtime/probe/probe.h"
#include "runtime/probe/relink.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The names in libhprof-unwind.so, the build's private copy of libunwind, begin so. */
#define _U hU /* NOLINT(bugprone-reserved-identifier) */
#include <libunwind.h>

/* Marks lie in the top byte, where no address of the program does. A word that is read at a marked
 * address comes back as that address plus LOADED. */
#define MARK(top_byte) ((uintptr_t)(top_byte) << 56)
#define MIDDLE ((uintptr_t)1 << 40) /* leaves room for negative offsets */
#define MARKED_SP (MARK(0x71) + MIDDLE)
#define MARKED_FP (MARK(0x72) + MIDDLE)
#define MARKED_LINK (MARK(0x73) + MIDDLE)
#define LOADED MARK(0x04)

enum {
    CACHE_BITS = 14
};

struct step {
    const struct hp_mapped_module *module;
    struct hp_registers registers;
    bool marked, has_table_entry;
    uintptr_t readable_page;
};

/* libunwind exports this for its ptrace and core-dump front ends, but installs no header for it. */
#define search_table UNW_OBJ(dwarf_search_unwind_table)
int search_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                 unw_proc_info_t *info, int need_unwind_info, void *argument);

static unw_addr_space_t own_space;

/* `check` is the key xor the rule, so a slot that two threads wrote at once matches no key. */
static struct {
    _Atomic uint64_t check, rule;
} cache[1 << CACHE_BITS];

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    /* The one form of .eh_frame_hdr that linkers write: 32-bit entries, relative to its start. */
    static const unsigned char form[] = {1, 0x1b, 0x03, 0x3b};
    struct step *step = argument;
    uintptr_t table = step->module->unwind_table;
    if (!hp_memory_readable(table, 12) || memcmp((const void *)table, form, sizeof form) != 0)
        return -UNW_EINVAL;
    unw_dyn_info_t index = {
        .start_ip = step->module->start,
        .end_ip = step->module->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = table,
                  .table_len = *(const uint32_t *)(table + 8) * 8 / sizeof(unw_word_t),
                  .table_data = table + 12},
    };
    /* "No information" would make libunwind guess, and a wrong caller is worse than none. */
    if (search_table(space, ip, &index, info, need_unwind_info, argument) < 0)
        return -UNW_EINVAL;
    step->has_table_entry = true;
    return 0;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space, (void)list, (void)argument;
    return -UNW_ENOINFO;
}

static bool near(uintptr_t value, uintptr_t mark)
{
    return value >> 56 == mark >> 56;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    struct step *step = argument;
    if (write)
        return -UNW_EINVAL;
    if (step->marked && (near(address, MARKED_SP) || near(address, MARKED_FP))) {
        *value = address + LOADED;
        return 0;
    }
    /* On AArch64 libunwind also reads instructions, at any alignment. */
    if (!step->readable_page || address >> 12 != step->readable_page || address % sizeof *value) {
        if (!hp_memory_readable(address, sizeof *value))
            return -UNW_EINVAL;
        step->readable_page = address >> 12;
    }
    memcpy(value, (const void *)address, sizeof *value);
    return 0;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                      void *argument)
{
    (void)space;
    const struct hp_registers *known = &((struct step *)argument)->registers;
    if (write)
        return -UNW_EREADONLYREG;
    if (number == UNW_REG_SP)
        *value = known->sp;
    else if (number == HP_ARCH_UNWIND_FP)
        *value = known->fp;
    else if (number == HP_ARCH_UNWIND_LINK && known->link)
        *value = known->link;
    else if (number == HP_ARCH_UNWIND_PC)
        *value = known->ip;
    else
        return -UNW_EBADREG;
    return 0;
}

/* Returns what unw_step does, with the caller's registers in *caller. Needs the unwind lock. */
static int run_step(struct step *step, struct hp_registers *caller, uintptr_t *source)
{
    static unw_cursor_t cursor; /* tens of KB on AArch64 */
    if (unw_init_remote(&cursor, own_space, step) < 0)
        return -1;
    int status = unw_step(&cursor);
    if (status <= 0)
        return status;
    unw_save_loc_t saved;
    *caller = (struct hp_registers){0};
    if (unw_get_reg(&cursor, UNW_REG_IP, &caller->ip) < 0 ||
        unw_get_reg(&cursor, UNW_REG_SP, &caller->sp) < 0 ||
        unw_get_save_loc(&cursor, HP_ARCH_UNWIND_RETURN, &saved) < 0)
        return -1;
    if (unw_get_reg(&cursor, HP_ARCH_UNWIND_FP, &caller->fp) < 0)
        caller->fp = 0;
    *source = saved.type == UNW_SLT_MEMORY ? saved.u.addr : 0;
    return 1;
}

static struct hp_frame_rule derive_rule(const struct hp_mapped_module *module, uintptr_t address)
{
    struct step step = {
        .module = module,
        .registers = {address, MARKED_SP, MARKED_FP, MARKED_LINK},
        .marked = true,
    };
    struct hp_registers caller;
    uintptr_t source;
    int status = run_step(&step, &caller, &source);
    if (!step.has_table_entry)
        return (struct hp_frame_rule){.kind = HP_UNWIND_UNKNOWN};
    if (status <= 0)
        return (struct hp_frame_rule){.kind = status ? HP_UNWIND_COMPLEX : HP_UNWIND_OUTERMOST};
    if (near(caller.sp, MARKED_SP + LOADED))
        return (struct hp_frame_rule){.kind = HP_UNWIND_SIGNAL};

    bool from_fp = near(caller.sp, MARKED_FP);
    int64_t frame = (int64_t)(caller.sp - (from_fp ? MARKED_FP : MARKED_SP));
    int64_t returns = caller.ip == MARKED_LINK ? 0 : (int64_t)(caller.ip - LOADED - caller.sp);
    int64_t fp = caller.fp == MARKED_FP ? 0 : (int64_t)(caller.fp - LOADED - caller.sp);
    struct hp_frame_rule rule = {from_fp ? HP_UNWIND_FROM_FP : HP_UNWIND_FROM_SP, returns, fp,
                                 frame};
    if (rule.frame_offset != frame || rule.return_offset != returns || rule.fp_offset != fp)
        return (struct hp_frame_rule){.kind = HP_UNWIND_COMPLEX};
    return rule;
}

struct hp_frame_rule hp_frame_rule_find(const struct hp_mapped_module *module, uintptr_t address)
{
    union {
        struct hp_frame_rule rule;
        uint64_t bits;
    } found = {.bits = 0};
    /* A library that takes another's place has another number, so no rule goes stale. */
    uint64_t key = (uint64_t)module->number << HP_FRAME_MODULE_SHIFT | (address - module->bias);
    size_t slot = (key * 0x9e3779b97f4a7c15u) >> (64 - CACHE_BITS);
    uint64_t bits = atomic_load_explicit(&cache[slot].rule, memory_order_relaxed);
    if ((atomic_load_explicit(&cache[slot].check, memory_order_relaxed) ^ bits) == key) {
        found.bits = bits;
    } else if (module->number && own_space && hp_unwind_lock_take()) {
        found.rule = derive_rule(module, address);
        atomic_store_explicit(&cache[slot].rule, found.bits, memory_order_relaxed);
        atomic_store_explicit(&cache[slot].check, key ^ found.bits, memory_order_relaxed);
        hp_unwind_lock_release();
    }
    return found.rule;
}

bool hp_frame_step(const struct hp_mapped_module *module, struct hp_registers *registers,
                   uintptr_t *source)
{
    if (!hp_unwind_lock_take())
        return false;
    struct step step = {.module = module, .registers = *registers};
    int status = run_step(&step, registers, source);
    hp_unwind_lock_release();
    return status > 0;
}

/* Before version 1.8, starting libunwind opens a pipe that only its local mode uses. */
static void start_without_pipe(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    close(ends[0]);
    close(ends[1]);
    derive_rule(&(struct hp_mapped_module){0}, 1);
    struct stat first, second;
    if (fstat(ends[0], &first) == 0 && fstat(ends[1], &second) == 0 && S_ISFIFO(first.st_mode) &&
        first.st_ino == second.st_ino) {
        close(ends[0]);
        close(ends[1]);
    }
}

const char *hp_frame_rules_load(void)
{
    static unw_accessors_t accessors = {
        .find_proc_info = find_proc_info,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = get_dyn_info_list_addr,
        .access_mem = access_mem,
        .access_reg = access_reg,
    };
    hp_relink_own_library(unw_step);
    own_space = unw_create_addr_space(&accessors, 0);
    if (!own_space)
        return "there is no memory for libunwind, so stacks have no callers; check 'ulimit -v'";
    start_without_pipe();
    unw_set_caching_policy(own_space, UNW_CACHE_NONE); /* which would otherwise be what starts it */
    return NULL;
}
