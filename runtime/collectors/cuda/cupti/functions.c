#include "runtime/collectors/cuda/cupti/functions.h"

#include "runtime/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_IDS = 4096 /* in each domain; CUDA 13.0's driver has 807 */
};

/* The first part that a name contains gives its roles. A needless HP_FUNCTION_LAUNCHES costs one
 * small record, whereas a missing one costs work its call path. */
static const struct {
    const char *part;
    uint32_t roles;
} rules[] = {
    {"Node", 0}, /* builds a graph */
    {"ProfilerStart", HP_FUNCTION_STARTS_RANGE},
    {"ProfilerStop", HP_FUNCTION_STOPS_RANGE},
    {"DeviceReset", HP_FUNCTION_DESTROYS},
    {"ThreadExit", HP_FUNCTION_DESTROYS},
    {"PrimaryCtxReset", HP_FUNCTION_DESTROYS}, /* not CtxResetPersistingL2Cache */
    {"cuCtxDestroy", HP_FUNCTION_DESTROYS},    /* a green context leaves its parent running */
    {"PrimaryCtxRetain", HP_FUNCTION_RETAINS},
    {"PrimaryCtxRelease", HP_FUNCTION_RELEASES},
    {"BeginCapture", HP_FUNCTION_BEGINS_CAPTURE},
    {"EndCapture", HP_FUNCTION_ENDS_CAPTURE},
    {"EventQuery", HP_FUNCTION_QUERIES | HP_FUNCTION_COMPLETES | HP_FUNCTION_WAITS},
    {"StreamQuery", HP_FUNCTION_QUERIES | HP_FUNCTION_COMPLETES | HP_FUNCTION_WAITS},
    {"MemAdvise", HP_FUNCTION_MANAGES},
    {"llocManaged", HP_FUNCTION_LAUNCHES | HP_FUNCTION_MANAGES},
    {"lloc", HP_FUNCTION_LAUNCHES}, /* Alloc and Malloc */
    {"Free", HP_FUNCTION_LAUNCHES | HP_FUNCTION_COMPLETES},
    {"GraphLaunch", HP_FUNCTION_LAUNCHES | HP_FUNCTION_HAS_RECORD | HP_FUNCTION_RUNS_GRAPH},
    {"LaunchKernel", HP_FUNCTION_LAUNCHES | HP_FUNCTION_HAS_RECORD | HP_FUNCTION_RUNS_KERNEL},
    {"LaunchCooperativeKernel",
     HP_FUNCTION_LAUNCHES | HP_FUNCTION_HAS_RECORD | HP_FUNCTION_RUNS_KERNEL},
    {"Launch", HP_FUNCTION_LAUNCHES},
    {"Memcpy", HP_FUNCTION_LAUNCHES | HP_FUNCTION_HAS_RECORD | HP_FUNCTION_COMPLETES},
    {"Memset", HP_FUNCTION_LAUNCHES | HP_FUNCTION_HAS_RECORD},
    {"Synchronize", HP_FUNCTION_LAUNCHES | HP_FUNCTION_COMPLETES | HP_FUNCTION_WAITS},
    {"WaitEvent", HP_FUNCTION_LAUNCHES},
    {"Prefetch", HP_FUNCTION_LAUNCHES | HP_FUNCTION_MANAGES},
    {"Decompress", HP_FUNCTION_LAUNCHES},
    {"GraphUpload", HP_FUNCTION_LAUNCHES},
    {"MemCreate", HP_FUNCTION_LAUNCHES},
    {"MemRelease", HP_FUNCTION_LAUNCHES | HP_FUNCTION_COMPLETES},
    {"MemMap", HP_FUNCTION_LAUNCHES},
    {"MemUnmap", HP_FUNCTION_LAUNCHES},
    {"ArrayCreate", HP_FUNCTION_LAUNCHES},
    {"Array3DCreate", HP_FUNCTION_LAUNCHES},
    {"ArrayDestroy", HP_FUNCTION_LAUNCHES | HP_FUNCTION_COMPLETES},
    {"HostRegister", HP_FUNCTION_LAUNCHES},
    {"HostUnregister", HP_FUNCTION_LAUNCHES | HP_FUNCTION_COMPLETES},
};

static struct hp_cuda_function *_Atomic functions[2][MAX_IDS];

static bool is_variant(const char *suffix)
{
    if (suffix[1] == 'v')
        return suffix[2] && !suffix[2 + strspn(suffix + 2, "0123456789")];
    return strcmp(suffix, "_ptsz") == 0 || strcmp(suffix, "_ptds") == 0;
}

/* The name is the one in the program's source: "__cudaLaunchKernel_ptsz_v13000", which is what
 * <<<>>> compiles to, becomes "cudaLaunchKernel". */
static struct hp_cuda_function *create(const char *name)
{
    name += strspn(name, "_");
    size_t size = strlen(name) + 1;
    struct hp_cuda_function *function = calloc(1, sizeof *function + size);
    if (!function)
        return NULL;
    memcpy(function->name, name, size);
    for (char *suffix; (suffix = strrchr(function->name, '_')) && is_variant(suffix);)
        *suffix = '\0';
    function->callee = (struct hp_callee){.name = function->name, .kind = HP_FRAME_CUDA};
    size_t rule = 0;
    while (rule < HP_COUNT_OF(rules) && !strstr(function->name, rules[rule].part))
        rule++;
    function->roles = rule < HP_COUNT_OF(rules) ? rules[rule].roles : 0;
    return function;
}

const struct hp_cuda_function *hp_cuda_function_find(CUpti_CallbackDomain domain,
                                                     CUpti_CallbackId id, const char *name)
{
    if (id >= MAX_IDS || !name)
        return NULL;
    struct hp_cuda_function *_Atomic *slot = &functions[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
    struct hp_cuda_function *known = atomic_load_explicit(slot, memory_order_acquire);
    if (known)
        return known;
    struct hp_cuda_function *created = create(name);
    if (atomic_compare_exchange_strong(slot, &known, created))
        return created;
    free(created);
    return known;
}
