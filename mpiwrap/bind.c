/* Part of libhprof. Threads may bind at the same time without a lock: they all write the same
 * values, and a lock held across dlopen could deadlock with the loader's. */
#include "mpiwrap/bind.h"

#include "runtime/probe/probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum {
    MPI_ERROR_OTHER = 15, /* some error class in every MPI */
    VERSION_ROOM = 8192   /* MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the largest there is */
};

struct abi {
    const char *name; /* its wrappers are in libhprof-NAME.so */
    uint32_t flag;    /* --mpi */
    bool (*recognise)(void *mpi);
};

static void *_Atomic mpi_library;
static const struct hp_wrapper *_Atomic wrappers;

/* Open MPI 3 to 5. Another version must not get wrappers that would load this one beside it. */
static bool is_open_mpi(void *mpi)
{
    return dlsym(mpi, "ompi_mpi_comm_world") &&
           dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD) == mpi;
}

/* MPICH and the libraries that keep its ABI, but not its build for the MPI standard's ABI. */
static bool is_mpich(void *mpi)
{
    static char version[VERSION_ROOM];
    int (*get_version)(char *, int *) = dlsym(mpi, "PMPI_Get_library_version");
    if (!get_version || !dlsym(mpi, "MPIR_Dup_fn") || get_version(version, &(int){0}) != 0)
        return false;
    return strstr(version, "MPICH") || strstr(version, "MVAPICH") ||
           strstr(version, "Intel(R) MPI");
}

static const struct abi abis[] = {
    {"openmpi", HP_SETUP_OPEN_MPI, is_open_mpi},
    {"mpich", HP_SETUP_MPICH, is_mpich},
    {0},
};

static void give_up(const char *path, const char *reason, const char *mend)
{
    char text[1024];
    snprintf(text, sizeof text, "MPI calls are not recorded, only samples: %.400s %s; %s", path,
             reason, mend);
    hp_probe_warn(text);
}

static const struct hp_wrapper_library *open_wrappers(void *mpi, const char *mpi_path)
{
    uint32_t forced = hp_setup.flags & (HP_SETUP_OPEN_MPI | HP_SETUP_MPICH);
    const struct abi *abi = abis;
    while (abi->name && !abi->recognise(mpi))
        abi++;
    /* An unknown library may be declared a relative of MPICH, unless it has Open MPI's symbols. */
    if (!abi->name && forced == HP_SETUP_MPICH && !dlsym(mpi, "ompi_mpi_comm_world"))
        abi = &abis[1];
    if (abi->name && forced && forced != abi->flag) {
        give_up(mpi_path, abi == abis ? "is Open MPI, not MPICH" : "is MPICH, not Open MPI",
                "leave --mpi out");
        return NULL;
    }
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/libhprof-%s.so", hp_probe_home(), abi->name ? abi->name : "");
    void *library = abi->name ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        give_up(mpi_path, "is an MPI that this hprof has no wrappers for",
                abi->name ? "build hprof with -DHPROF_MPICC=<its mpicc>"
                          : "if it has MPICH's ABI, build hprof with -DHPROF_MPICC=<its mpicc> and "
                            "run with --mpi mpich");
    return library ? dlsym(library, HP_WRAPPER_LIBRARY_SYMBOL) : NULL;
}

static void *next_definition(void *mpi, const char *symbol)
{
    void *address = symbol[0] == 'M' ? dlsym(RTLD_NEXT, symbol) : NULL;
    return address ? address : dlsym(mpi, symbol);
}

static void find_mpi(void)
{
    Dl_info info;
    void *init = hp_symbol_find("PMPI_Init");
    void *mpi =
        init && dladdr(init, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    const struct hp_wrapper_library *library =
        mpi && hp_setup.flags ? open_wrappers(mpi, info.dli_fname) : NULL;
    if (library) {
        *library->api = &hp_probe_api;
        for (const struct hp_wrapper *each = library->wrappers; each->name; each++) {
            *each->real = dlsym(mpi, each->name);
            *each->next = next_definition(mpi, each->name + 1);
        }
        wrappers = library->wrappers;
    }
    mpi_library = mpi;
}

static void *choose_target(const char *symbol)
{
    void *next = mpi_library ? next_definition(mpi_library, symbol) : NULL;
    if (!next) /* such as a serial library that imitates MPI */
        return hp_symbol_find(symbol);
    uint32_t tracing = HP_SETUP_RECORDS | HP_SETUP_TRACES_MPI;
    bool plain = symbol[0] == 'M';
    for (const struct hp_wrapper *each = wrappers; each && each->name; each++)
        if (strcmp(each->name + plain, symbol) == 0 && *each->real &&
            (each->always_bound || (hp_setup.flags & tracing) == tracing))
            return plain ? each->plain : each->profiling;
    return next;
}

/* Some programs look for MPI with weak symbols or dlsym, and find the trampolines though no MPI is
 * there. They then ask one of two questions. */
static int answer_no(int *flag)
{
    *flag = 0;
    return 0;
}

static int answer_error(void)
{
    return MPI_ERROR_OTHER;
}

__attribute__((used)) static void *resolve(void *_Atomic *slot)
{
    int saved_errno = errno;
    const char *symbol = hp_mpi_symbols[slot - hp_mpi_slots];
    hp_probe_start();
    if (!mpi_library)
        find_mpi();
    void *target = choose_target(symbol);
    *slot = target;
    if (!target && (strstr(symbol, "_Initialized") || strstr(symbol, "_Finalized")))
        target = answer_no;
    dlerror(); /* the program must not find an error of hprof's there */
    errno = saved_errno;
    return target ? target : (void *)answer_error;
}

__asm__(".globl hp_mpi_binder\n.hidden hp_mpi_binder\n" HP_ASM_FUNCTION("hp_mpi_binder")
            HP_ASM_BINDER("resolve"));
