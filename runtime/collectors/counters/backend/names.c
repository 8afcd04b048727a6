#include "runtime/collectors/counters/backend/names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define SEPARATORS ", \t\n"
#define PERF_PREFIX "perf::"

#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
/* The layout of a cache event is given in perf_event_open(2). */
#define LOADS(cache, result)                                                                       \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |           \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

const struct hp_generic_event hp_generic_events[] = {
    {"cycles", "cpu-cycles", "PAPI_TOT_CYC", HARDWARE(CPU_CYCLES), "Processor cycles"},
    {"instructions", NULL, "PAPI_TOT_INS", HARDWARE(INSTRUCTIONS), "Instructions completed"},
    {"ref-cycles", "ref-cpu-cycles", "PAPI_REF_CYC", HARDWARE(REF_CPU_CYCLES),
     "Cycles at the nominal frequency"},
    {"branches", "branch-instructions", "PAPI_BR_INS", HARDWARE(BRANCH_INSTRUCTIONS),
     "Branch instructions"},
    {"branch-misses", NULL, "PAPI_BR_MSP", HARDWARE(BRANCH_MISSES), "Mispredicted branches"},
    {"cache-references", NULL, NULL, HARDWARE(CACHE_REFERENCES),
     "Cache accesses, usually at the last level"},
    {"cache-misses", NULL, NULL, HARDWARE(CACHE_MISSES), "Cache misses, usually at the last level"},
    {"stalled-cycles-frontend", NULL, NULL, HARDWARE(STALLED_CYCLES_FRONTEND),
     "Cycles stalled while issuing"},
    {"stalled-cycles-backend", NULL, NULL, HARDWARE(STALLED_CYCLES_BACKEND),
     "Cycles stalled while retiring"},
    {"L1-dcache-loads", NULL, NULL, LOADS(L1D, ACCESS), "Loads from the level 1 data cache"},
    {"L1-dcache-load-misses", NULL, NULL, LOADS(L1D, MISS), "Loads that missed it"},
    {"LLC-loads", NULL, NULL, LOADS(LL, ACCESS), "Loads from the last-level cache"},
    {"LLC-load-misses", NULL, NULL, LOADS(LL, MISS), "Loads that missed it"},
    {"dTLB-load-misses", NULL, NULL, LOADS(DTLB, MISS), "Loads that missed the data TLB"},
    {"task-clock", NULL, NULL, SOFTWARE(TASK_CLOCK), "Nanoseconds on the CPU"},
    {"page-faults", "faults", NULL, SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"minor-faults", "page-faults-min", NULL, SOFTWARE(PAGE_FAULTS_MIN),
     "Page faults that needed no I/O"},
    {"major-faults", "page-faults-maj", NULL, SOFTWARE(PAGE_FAULTS_MAJ),
     "Page faults that needed I/O"},
    {"context-switches", "cs", NULL, SOFTWARE(CONTEXT_SWITCHES),
     "Times that the thread left the CPU"},
    {"cpu-migrations", "migrations", NULL, SOFTWARE(CPU_MIGRATIONS), "Moves to another core"},
    {0},
};

const struct hp_named_set hp_named_sets[] = {
    {"ipc", "PAPI_TOT_CYC,PAPI_TOT_INS", "Instructions per cycle"},
    {"cache", "PAPI_TOT_INS,PAPI_L1_DCM,PAPI_L2_DCM,cache-misses",
     "Cache misses per 1,000 instructions"},
    {"flops", "PAPI_TOT_CYC,PAPI_FP_OPS,PAPI_DP_OPS,PAPI_SP_OPS",
     "Floating-point operations per second and per cycle"},
    {"branch", "PAPI_TOT_INS,PAPI_BR_INS,PAPI_BR_MSP",
     "The share of branches that are mispredicted"},
    {"os", "task-clock,page-faults,context-switches",
     "What the kernel counts without hardware counters"},
    {0},
};

/* Known here so that a misspelt one is refused even on a node without PAPI. */
const char *const hp_preset_names[] = {
    "PAPI_L1_DCM",  "PAPI_L1_ICM",  "PAPI_L2_DCM",  "PAPI_L2_ICM",  "PAPI_L3_DCM",  "PAPI_L3_ICM",
    "PAPI_L1_TCM",  "PAPI_L2_TCM",  "PAPI_L3_TCM",  "PAPI_CA_SNP",  "PAPI_CA_SHR",  "PAPI_CA_CLN",
    "PAPI_CA_INV",  "PAPI_CA_ITV",  "PAPI_L3_LDM",  "PAPI_L3_STM",  "PAPI_BRU_IDL", "PAPI_FXU_IDL",
    "PAPI_FPU_IDL", "PAPI_LSU_IDL", "PAPI_TLB_DM",  "PAPI_TLB_IM",  "PAPI_TLB_TL",  "PAPI_L1_LDM",
    "PAPI_L1_STM",  "PAPI_L2_LDM",  "PAPI_L2_STM",  "PAPI_BTAC_M",  "PAPI_PRF_DM",  "PAPI_L3_DCH",
    "PAPI_TLB_SD",  "PAPI_CSR_FAL", "PAPI_CSR_SUC", "PAPI_CSR_TOT", "PAPI_MEM_SCY", "PAPI_MEM_RCY",
    "PAPI_MEM_WCY", "PAPI_STL_ICY", "PAPI_FUL_ICY", "PAPI_STL_CCY", "PAPI_FUL_CCY", "PAPI_HW_INT",
    "PAPI_BR_UCN",  "PAPI_BR_CN",   "PAPI_BR_TKN",  "PAPI_BR_NTK",  "PAPI_BR_MSP",  "PAPI_BR_PRC",
    "PAPI_FMA_INS", "PAPI_TOT_IIS", "PAPI_TOT_INS", "PAPI_INT_INS", "PAPI_FP_INS",  "PAPI_LD_INS",
    "PAPI_SR_INS",  "PAPI_BR_INS",  "PAPI_VEC_INS", "PAPI_RES_STL", "PAPI_FP_STAL", "PAPI_TOT_CYC",
    "PAPI_LST_INS", "PAPI_SYC_INS", "PAPI_L1_DCH",  "PAPI_L2_DCH",  "PAPI_L1_DCA",  "PAPI_L2_DCA",
    "PAPI_L3_DCA",  "PAPI_L1_DCR",  "PAPI_L2_DCR",  "PAPI_L3_DCR",  "PAPI_L1_DCW",  "PAPI_L2_DCW",
    "PAPI_L3_DCW",  "PAPI_L1_ICH",  "PAPI_L2_ICH",  "PAPI_L3_ICH",  "PAPI_L1_ICA",  "PAPI_L2_ICA",
    "PAPI_L3_ICA",  "PAPI_L1_ICR",  "PAPI_L2_ICR",  "PAPI_L3_ICR",  "PAPI_L1_ICW",  "PAPI_L2_ICW",
    "PAPI_L3_ICW",  "PAPI_L1_TCH",  "PAPI_L2_TCH",  "PAPI_L3_TCH",  "PAPI_L1_TCA",  "PAPI_L2_TCA",
    "PAPI_L3_TCA",  "PAPI_L1_TCR",  "PAPI_L2_TCR",  "PAPI_L3_TCR",  "PAPI_L1_TCW",  "PAPI_L2_TCW",
    "PAPI_L3_TCW",  "PAPI_FML_INS", "PAPI_FAD_INS", "PAPI_FDV_INS", "PAPI_FSQ_INS", "PAPI_FNV_INS",
    "PAPI_FP_OPS",  "PAPI_SP_OPS",  "PAPI_DP_OPS",  "PAPI_VEC_SP",  "PAPI_VEC_DP",  "PAPI_REF_CYC",
    NULL,
};

static const char *after_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

/* Without regard to case, and with '_' for '-'. */
static bool spells(const char *typed, const char *name)
{
    if (!name)
        return false;
    for (; *typed; typed++, name++) {
        bool is_dash = *typed == '_' && *name == '-';
        if (!is_dash && tolower((unsigned char)*typed) != tolower((unsigned char)*name))
            return false;
    }
    return !*name;
}

static const struct hp_generic_event *find_by_perf_name(const char *name)
{
    for (const struct hp_generic_event *event = hp_generic_events; event->name; event++)
        if (spells(name, event->name) || spells(name, event->alias))
            return event;
    return NULL;
}

const struct hp_generic_event *hp_generic_find(const char *name)
{
    for (const struct hp_generic_event *event = hp_generic_events; event->name; event++)
        if (spells(name, event->preset))
            return event;
    name = after_prefix(name, PERF_PREFIX);
    name = after_prefix(name, "PERF_COUNT_HW_");
    return find_by_perf_name(after_prefix(name, "PERF_COUNT_SW_"));
}

struct perf_event_attr hp_generic_attributes(const struct hp_generic_event *event)
{
    return (struct perf_event_attr){.type = event->type,
                                    .size = sizeof(struct perf_event_attr),
                                    .config = event->config,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
}

bool hp_counter_bypasses_papi(const char *name)
{
    return find_by_perf_name(name);
}

static const char *find_preset(const char *name)
{
    for (const char *const *preset = hp_preset_names; *preset; preset++)
        if (strcasecmp(name, *preset) == 0)
            return *preset;
    return NULL;
}

bool hp_counter_is_preset(const char *name)
{
    return find_preset(name);
}

bool hp_counter_is_sde(const char *name)
{
    return strncmp(name, HP_SDE_PREFIX, strlen(HP_SDE_PREFIX)) == 0;
}

static void correct_case(char name[HP_COUNTER_NAME_ROOM])
{
    const struct hp_generic_event *event = find_by_perf_name(name);
    const char *known = event ? event->name : find_preset(name);
    if (known) {
        snprintf(name, HP_COUNTER_NAME_ROOM, "%s", known);
    } else if (after_prefix(name, PERF_PREFIX) != name && hp_generic_find(name)) {
        for (size_t i = 0; name[i]; i++)
            name[i] =
                (char)(i < strlen(PERF_PREFIX) ? PERF_PREFIX[i] : toupper((unsigned char)name[i]));
    }
}

static int add_name(struct hp_counter_list *list, char name[HP_COUNTER_NAME_ROOM],
                    struct hp_error *err)
{
    correct_case(name);
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->names[i], name) == 0)
            return 0;
    if (list->count == HP_MAX_COUNTERS)
        return hp_fail(err, "that is more than %d counters; divide them among several runs",
                       HP_MAX_COUNTERS);
    memcpy(list->names[list->count++], name, HP_COUNTER_NAME_ROOM);
    return 0;
}

/* Copies the next word and moves past it. Returns its whole length, which is 0 at the end. */
static size_t take_word(const char **text, char word[HP_COUNTER_NAME_ROOM])
{
    *text += strspn(*text, SEPARATORS);
    size_t length = strcspn(*text, SEPARATORS);
    memset(word, 0, HP_COUNTER_NAME_ROOM);
    memcpy(word, *text, length < HP_COUNTER_NAME_ROOM ? length : HP_COUNTER_NAME_ROOM - 1);
    *text += length;
    return length;
}

static const char *expand(const char *word)
{
    for (const struct hp_named_set *set = hp_named_sets; set->name; set++)
        if (strcasecmp(word, set->name) == 0)
            return set->members;
    return word;
}

int hp_counter_list_parse(struct hp_counter_list *list, const char *text, struct hp_error *err)
{
    char word[HP_COUNTER_NAME_ROOM], name[HP_COUNTER_NAME_ROOM];
    list->count = 0;
    for (size_t length; (length = take_word(&text, word));) {
        if (length >= HP_COUNTER_NAME_ROOM)
            return hp_fail(err, "'%.40s...' is too long; an event's name has at most %d bytes",
                           word, HP_COUNTER_NAME_ROOM - 1);
        for (const char *members = expand(word); take_word(&members, name);)
            if (add_name(list, name, err) < 0)
                return -1;
    }
    return 0;
}
