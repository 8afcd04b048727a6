/* The system's own libraries, whose routines say less about a program than their callers do. */
#ifndef HP_MERGE_SYMBOLS_SYSTEM_H
#define HP_MERGE_SYMBOLS_SYSTEM_H

#include "runtime/base/memory.h"

#include <stdbool.h>
#include <string.h>

/* `module` is a base name. */
static inline bool hp_module_is_system(const char *module)
{
    static const char *const prefixes[] = {
        "libc.so",   "libc-",     "libm.so",     "libm-",  "libmvec", "libpthread",
        "libgcc_s.", "libstdc++", "libgfortran", "libc++", "ld-",     "[vdso]",
    };
    for (size_t i = 0; i < HP_COUNT_OF(prefixes); i++)
        if (strncmp(module, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static inline bool hp_module_is_openmp(const char *module)
{
    return strncmp(module, "libgomp", strlen("libgomp")) == 0 ||
           strncmp(module, "libomp", strlen("libomp")) == 0 ||
           strncmp(module, "libiomp", strlen("libiomp")) == 0;
}

static inline bool hp_module_is_interpreter(const char *module)
{
    return strncmp(module, "python", strlen("python")) == 0 ||
           strncmp(module, "libpython", strlen("libpython")) == 0;
}

/* The C++ library's templates are compiled into the program, but are no more its own. */
static inline bool hp_name_is_system(const char *name)
{
    return strncmp(name, "std::", strlen("std::")) == 0 ||
           strncmp(name, "__gnu_cxx::", strlen("__gnu_cxx::")) == 0;
}

static inline bool hp_function_is_system(const char *module, const char *name)
{
    return hp_module_is_system(module) || hp_name_is_system(name);
}

#endif
