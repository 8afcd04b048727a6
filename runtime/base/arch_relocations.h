/* The kinds of relocation that store a function's address, on each processor. */
#ifndef HP_BASE_ARCH_RELOCATIONS_H
#define HP_BASE_ARCH_RELOCATIONS_H

#include <elf.h>

#if defined(__x86_64__)
#define HP_ARCH_RELOCATION_PLT R_X86_64_JUMP_SLOT
#define HP_ARCH_RELOCATION_GOT R_X86_64_GLOB_DAT
#define HP_ARCH_RELOCATION_DATA R_X86_64_64
#elif defined(__aarch64__)
#define HP_ARCH_RELOCATION_PLT R_AARCH64_JUMP_SLOT
#define HP_ARCH_RELOCATION_GOT R_AARCH64_GLOB_DAT
#define HP_ARCH_RELOCATION_DATA R_AARCH64_ABS64
#endif

#endif
