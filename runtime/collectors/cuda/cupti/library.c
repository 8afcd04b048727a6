#include "runtime/collectors/cuda/cupti/library.h"

#include "runtime/base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define PATH_VARIABLE "HPROF_CUPTI"

enum {
    OLDEST_VERSION = 18 /* CUDA 12.1; since then records have only grown at their ends */
};

enum outcome {
    SUBSCRIBED,
    UNSUITABLE, /* another release may do better */
    REFUSED,
};

struct attempt {
    CUpti_CallbackFunc callback;
    char *problem;
    size_t room;
};

struct hp_cupti hp_cupti;

const char *hp_cupti_describe(CUptiResult result)
{
    const char *text = NULL;
    return hp_cupti.GetResultString(result, &text) == CUPTI_SUCCESS && text ? text : "an error";
}

/* Returns the name of a missing function, or NULL. Looking through the handle passes over
 * libhprof's own cuptiActivityRegisterCallbacks. */
static const char *bind_functions(void *library)
{
#define BIND(name)                                                                                 \
    hp_cupti.name = (__typeof__(hp_cupti.name))dlsym(library, "cupti" #name);                      \
    if (!hp_cupti.name)                                                                            \
        return "cupti" #name;
    HP_CUPTI_FUNCTIONS(BIND)
#undef BIND
    return NULL;
}

static enum outcome explain_refusal(const struct attempt *attempt, const char *name,
                                    CUptiResult result)
{
    switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
        snprintf(attempt->problem, attempt->room,
                 "CUPTI already has a subscriber; run without the other profiler");
        return REFUSED;
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
        snprintf(attempt->problem, attempt->room,
                 "CUPTI lacks privileges; ask an administrator to allow profiling, as with the "
                 "driver's option NVreg_RestrictProfilingToAdminUsers=0");
        return REFUSED;
    default:
        snprintf(attempt->problem, attempt->room,
                 "%s cannot attach to the driver (%s); set " PATH_VARIABLE
                 " to a libcupti no newer than the CUDA version that nvidia-smi shows",
                 name, hp_cupti_describe(result));
        return result == CUPTI_ERROR_NOT_INITIALIZED ? UNSUITABLE : REFUSED;
    }
}

/* The library stays open whatever happens, since CUPTI does not promise that it can be unloaded. */
static enum outcome try_library(const struct attempt *attempt, void *library, const char *name)
{
    const char *missing = bind_functions(library);
    if (missing) {
        snprintf(attempt->problem, attempt->room,
                 "%s has no %s; set " PATH_VARIABLE " to the libcupti of CUDA 12.1 or later", name,
                 missing);
        return UNSUITABLE;
    }
    if (hp_cupti.GetVersion(&hp_cupti.version) != CUPTI_SUCCESS ||
        hp_cupti.version < OLDEST_VERSION) {
        snprintf(attempt->problem, attempt->room,
                 "%s is too old; set " PATH_VARIABLE " to the libcupti of CUDA 12.1 or later",
                 name);
        return UNSUITABLE;
    }
    hp_cupti.library = library;
    if (!attempt->callback)
        return SUBSCRIBED;
    CUptiResult result = hp_cupti.Subscribe(&hp_cupti.subscriber, attempt->callback, NULL);
    return result == CUPTI_SUCCESS ? SUBSCRIBED : explain_refusal(attempt, name, result);
}

static void *open_in(const char *root, const char *folder, const char *soname)
{
    char path[PATH_MAX];
    if (!root || snprintf(path, sizeof path, "%s%s/%s", root, folder, soname) >= (int)sizeof path)
        return NULL;
    return dlopen(path, RTLD_LAZY);
}

/* Toolkits often keep CUPTI in a folder that their modules leave off the loader's path. */
static void *search_for(const char *soname)
{
    const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    void *library = dlopen(soname, RTLD_LAZY);
    if (!library)
        library = open_in(HP_CUPTI_FOLDER, "", soname);
    for (size_t i = 0; !library && i < HP_COUNT_OF(toolkits); i++) {
        library = open_in(toolkits[i], "/extras/CUPTI/lib64", soname);
        if (!library)
            library = open_in(toolkits[i], "/lib64", soname);
    }
    return library;
}

void *hp_driver_function(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *function = dlsym(driver ? driver : RTLD_DEFAULT, name);
    dlerror();
    return function;
}

/* This is the one question that a driver answers before it has started. */
static bool driver_is_before_13(void)
{
    CUresult (*get_version)(int *) = hp_driver_function("cuDriverGetVersion");
    int version;
    return get_version && get_version(&version) == CUDA_SUCCESS && version < 13000;
}

/* CUPTI 13 cannot work with such a driver, and 13.2 is known to crash on one that it cannot use. */
static enum outcome try_release_12(const struct attempt *attempt)
{
    void *library = search_for("libcupti.so.12");
    if (library)
        return try_library(attempt, library, "libcupti.so.12");
    snprintf(attempt->problem, attempt->room,
             "libcupti.so.12 was not found, and this driver is too old for CUDA 13; add its folder "
             "to LD_LIBRARY_PATH, or set " PATH_VARIABLE " to the file");
    return UNSUITABLE;
}

static enum outcome try_installed(const struct attempt *attempt)
{
    /* The program's own release comes first, in case it loads that CUPTI later. */
    bool uses_12 = dlopen("libcudart.so.12", RTLD_LAZY | RTLD_NOLOAD);
    const char *sonames[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};
    if (uses_12) {
        sonames[0] = "libcupti.so.12";
        sonames[1] = "libcupti.so.13";
    }
    /* A second copy beside the program's would compete with it for the driver. */
    for (size_t i = 0; i < HP_COUNT_OF(sonames); i++) {
        void *loaded = dlopen(sonames[i], RTLD_LAZY | RTLD_NOLOAD);
        if (loaded)
            return try_library(attempt, loaded, sonames[i]);
    }
    if (driver_is_before_13())
        return try_release_12(attempt);
    snprintf(attempt->problem, attempt->room,
             "libcupti was not found; add its folder, often $CUDA_HOME/extras/CUPTI/lib64, to "
             "LD_LIBRARY_PATH, or set " PATH_VARIABLE " to the file");
    enum outcome outcome = UNSUITABLE;
    for (size_t i = 0; outcome == UNSUITABLE && i < HP_COUNT_OF(sonames); i++) {
        void *library = search_for(sonames[i]);
        if (library)
            outcome = try_library(attempt, library, sonames[i]);
    }
    return outcome;
}

bool hp_cupti_subscribe(CUpti_CallbackFunc callback, char *problem, size_t room)
{
    struct attempt attempt = {callback, problem, room};
    const char *chosen = getenv(PATH_VARIABLE);
    if (!chosen || !*chosen)
        return try_installed(&attempt) == SUBSCRIBED;
    void *library = dlopen(chosen, RTLD_LAZY);
    if (library)
        return try_library(&attempt, library, chosen) == SUBSCRIBED;
    snprintf(problem, room, "%s; set " PATH_VARIABLE " to the path of libcupti, or unset it",
             dlerror());
    return false;
}
