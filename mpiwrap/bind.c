/* Part of libhprof. Threads may bind at the same time without a lock: they all write the same
 * values, and a lock held across dlopen could deadlock with the loader's. */
#include "mpiwrap/bind.h"

#include "mpiwrap/exports.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum {
    MPI_ERROR_OTHER = 15, /* some error class in every MPI */
    VERSION_ROOM = 8192,  /* MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the largest there is */
    STACK_BYTES = 256 * 1024,
};

struct abi {
    const char *name; /* its wrappers are in libhprof-NAME.so */
    const char *title;
    uint32_t flag; /* --mpi */
    bool (*recognise)(void);
};

static atomic_bool is_prepared;

/* Open MPI 3 to 5. Another version must not get wrappers that would load this one beside it. */
static bool is_open_mpi(void)
{
    return hp_mpi_library.has_open_mpi_symbols &&
           strcmp(hp_mpi_library.soname, "libmpi.so.40") == 0;
}

/* MPICH and the libraries that keep its ABI. */
static bool is_mpich(void)
{
    static char version[VERSION_ROOM];
    int (*get_version)(char *, int *) = hp_mpi_export_find("PMPI_Get_library_version")->real;
    if (!get_version || !hp_mpi_library.has_mpich_symbols || get_version(version, &(int){0}) != 0)
        return false;
    return strstr(version, "MPICH") || strstr(version, "MVAPICH") ||
           strstr(version, "Intel(R) MPI");
}

/* The ABI of MPI 5. The standard prescribes the library's name; drafts had the number 0. */
static bool is_standard(void)
{
    return strcmp(hp_mpi_library.soname, "libmpi_abi.so.1") == 0;
}

/* The standard ABI is tested first, since its library may be a layer over Open MPI or MPICH. */
static const struct abi abis[] = {
    {"standard", "the standard ABI", 0, is_standard},
    {"openmpi", "Open MPI's ABI", HP_SETUP_OPEN_MPI, is_open_mpi},
    {"mpich", "MPICH's ABI", HP_SETUP_MPICH, is_mpich},
    {0},
};

static void give_up(const char *reason, const char *detail, const char *fix)
{
    char text[1024];
    snprintf(text, sizeof text, "MPI calls are not recorded, only samples: %.400s %s%s; %s",
             hp_mpi_library.path, reason, detail, fix);
    hp_probe_warn(text);
}

/* An unknown library may be declared a relative of MPICH, unless it is plainly none. */
static const struct abi *choose_abi(uint32_t forced)
{
    bool may_be_mpich =
        !hp_mpi_library.has_open_mpi_symbols && !strstr(hp_mpi_library.soname, "libmpi_abi.");
    for (const struct abi *abi = abis; abi->name; abi++)
        if (abi->recognise() || (forced == HP_SETUP_MPICH && abi->flag == forced && may_be_mpich))
            return abi;
    return NULL;
}

static const struct hp_wrapper_library *open_wrappers(void)
{
    const char *unknown = "is an MPI that this hprof has no wrappers for";
    uint32_t forced = hp_setup.flags & (HP_SETUP_OPEN_MPI | HP_SETUP_MPICH);
    const struct abi *abi = choose_abi(forced);
    if (!abi) {
        give_up(unknown, "",
                "if it has MPICH's ABI, build hprof with -DHPROF_MPICC=<its mpicc> and run with "
                "--mpi mpich");
        return NULL;
    }
    if (forced && forced != abi->flag) {
        give_up("has ", abi->title,
                forced == HP_SETUP_MPICH ? "leave --mpi mpich out" : "leave --mpi openmpi out");
        return NULL;
    }
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/libhprof-%s.so", hp_probe_library_folder(), abi->name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library)
        return dlsym(library, HP_WRAPPER_LIBRARY_SYMBOL);
    dlerror(); /* the program must not find an error of hprof's there */
    give_up(unknown, "",
            abi->flag ? "build hprof with -DHPROF_MPICC=<its mpicc>"
                      : "build hprof with -DHPROF_MPICC=<its mpicc_abi>");
    return NULL;
}

static void connect_wrappers(const struct hp_wrapper_library *library)
{
    *library->api = hp_api;
    for (const struct hp_wrapper *each = library->wrappers; each->name; each++) {
        struct hp_mpi_export *plain = hp_mpi_export_find(each->name), *profiling = plain + 1;
        *each->real = profiling->real;
        each->next[0] = plain->next;
        each->next[1] = profiling->next;
        plain->wrapper = profiling->wrapper = profiling->real ? each : NULL;
    }
}

/* For all functions at once, so that no later call needs the loader, or stack space for this. */
static void prepare(void *unused)
{
    (void)unused;
    if (!hp_mpi_library_pin())
        return;
    bool has_setup = hp_setup.flags != 0; /* without one, this process records nothing */
    const struct hp_wrapper_library *library = has_setup ? open_wrappers() : NULL;
    if (library)
        connect_wrappers(library);
    is_prepared = true;
}

/* The loader needs more stack than a thread of the program may have left, and on a rank that is
 * left out no thread has a work stack. */
static void prepare_on_own_stack(void)
{
    uintptr_t was_busy = hp_self.busy;
    hp_thread_set_busy(&hp_self, HP_BUSY_OUTSIDE_CALL);
    hp_call_on_new_stack(STACK_BYTES, prepare, NULL);
    hp_thread_set_busy(&hp_self, was_busy);
}

/* Returns the wrapper, or the next definition if this rank records no MPI calls. That is decided at
 * each function's first call, since MPI_Init may show that --ranks leaves the rank out. */
static void *choose_target(size_t index)
{
    const struct hp_mpi_export *export = &hp_mpi_exports[index];
    const struct hp_wrapper *wrapper = export->wrapper;
    uint32_t tracing = HP_SETUP_RECORDS | HP_SETUP_TRACES_MPI;
    if (!export->next || !wrapper ||
        !(wrapper->always_bound || (hp_setup.flags & tracing) == tracing))
        return export->next;
    return hp_mpi_symbols[index][0] == 'P' ? wrapper->profiling : wrapper->plain;
}

/* For a function that does not exist, in a program that the loader would have refused to start. */
static int answer_error(void)
{
    return MPI_ERROR_OTHER;
}

__attribute__((used)) static void *resolve(void *_Atomic *slot)
{
    int saved_errno = errno;
    if (!is_prepared) {
        hp_probe_start();
        prepare_on_own_stack();
    }
    errno = saved_errno;
    void *target = choose_target(slot - hp_mpi_slots);
    *slot = target;
    return target ? target : (void *)answer_error;
}

__asm__(".globl hp_mpi_binder\n.hidden hp_mpi_binder\n" HP_ASM_FUNCTION("hp_mpi_binder")
            HP_ASM_BINDER("resolve"));
