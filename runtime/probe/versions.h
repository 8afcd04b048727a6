/* Exports that only code which was linked against the real library gets.
 *
 * Names such as `select`, `send` and `wait` are not reserved, and a library of the program may have
 * a function or a variable of its own by that name. Code that means the system's asks the loader
 * for a version of it, and other code for none. So a wrapper is exported in every version that the
 * real library has used, and in none of them as the default. That also hides it from dlsym.
 * tools.c makes an exception where another tool wraps the same function.
 *
 * collectors/calls/versions.map must list each version. */
#ifndef HP_PROBE_VERSIONS_H
#define HP_PROBE_VERSIONS_H

#include "runtime/probe/dynsym.h"
#include "runtime/probe/probe.h"

#define HP_GLIBC_VERSIONS                                                                          \
    "GLIBC_2.2.5, GLIBC_2.3, GLIBC_2.3.2, GLIBC_2.3.3, GLIBC_2.3.4, GLIBC_2.4, GLIBC_2.6, "        \
    "GLIBC_2.7, GLIBC_2.9, GLIBC_2.10, GLIBC_2.16, GLIBC_2.17, GLIBC_2.26, GLIBC_2.27, "           \
    "GLIBC_2.28, GLIBC_2.30, GLIBC_2.33, GLIBC_2.34, GLIBC_2.38"
#define HP_GOMP_VERSIONS "GOMP_1.0, GOMP_2.0, GOMP_4.0, GOMP_4.5, GOMP_5.0"

/* Exports hp_wrap_SYMBOL as `symbol`. Before binutils 2.35, each version needs its own alias. */
#define HP_ASM_VERSIONS(versions, symbol)                                                          \
    ".irp version, " versions "\n"                                                                 \
    ".globl hp_wrap_" #symbol "_\\version\n"                                                       \
    ".set hp_wrap_" #symbol "_\\version, hp_wrap_" #symbol "\n"                                    \
    ".symver hp_wrap_" #symbol "_\\version, " #symbol "@\\version\n"                               \
    ".endr"

/* Begins the definition of hp_wrap_SYMBOL, and exports it. */
#define HP_VERSIONED(versions, type, symbol, parameters)                                           \
    __asm__(HP_ASM_VERSIONS(versions, symbol));                                                    \
    HP_EXPORT type hp_wrap_##symbol parameters

#endif
