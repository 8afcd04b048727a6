/* The entry points that code built with -pg calls, for each processor.
 *
 * HP_ASM_MCOUNT(quick, slow, others) defines them all. Each does what `bool quick(from, at)` does
 * with the profiled function's return address and its own, and if that is false, calls
 * `slow(from, at, 0)`. `others` is an array of addresses in the order of HP_ARCH_MCOUNT_NAMES:
 * where one is not 0, the entry point only jumps there. */
#ifndef HP_BASE_ARCH_MCOUNT_H
#define HP_BASE_ARCH_MCOUNT_H

#include "runtime/base/arch.h"

#define HP_ASM_EXPORTED(name) ".globl " name "\n" HP_ASM_FUNCTION(name)

/* clang-format off */
#if defined(__x86_64__)

#include <cpuid.h>
#include <stdbool.h>

#define HP_ARCH_MCOUNT_NAMES {"mcount", "__fentry__"}

#define HP_ASM_PUSH(name) "push %" name "\n .cfi_adjust_cfa_offset 8\n"
#define HP_ASM_POP(name) "pop %" name "\n .cfi_adjust_cfa_offset -8\n"

/* count_known of collectors/calls/hooks.c, which asserts this layout. Compiled C would have to save
 * eight registers, and is then barely faster than glibc. It takes %rdi and %rsi, changes %rax and
 * %r11, and goes to 1 when it is done or else to 2. */
#define HP_ASM_COUNT_KNOWN                                                                         \
    "cmpb $0, idle(%rip)\n jne 1f\n cmpw $0, hp_event_flags(%rip)\n jne 1f\n"                      \
    "mov hp_own_arcs@gottpoff(%rip), %r11\n mov %fs:(%r11), %r11\n test %r11, %r11\n jz 2f\n"      \
    "mov %rsi, %rax\n shl $8, %rax\n add %rdi, %rax\n imul $0x61c88647, %eax\n shr $19, %eax\n"    \
    "mov (%r11, %rax, 8), %r11\n mov hp_module_generation(%rip), %eax\n"                           \
    "4: test %r11, %r11\n jz 2f\n"                                                                 \
    "cmp %rdi, 8(%r11)\n jne 5f\n cmp %rsi, 16(%r11)\n jne 5f\n cmp %eax, 40(%r11)\n jne 5f\n"     \
    "incq 32(%r11)\n"

/* The compiler has saved nothing, so every register that may hold an argument is kept. `from` is
 * where the profiled function's return address lies after the three pushes. */
#define HP_ASM_COUNTER(from, other)                                                                \
    ".cfi_startproc\n endbr64\n cmpq $0, " other "(%rip)\n jne 3f\n"                               \
    HP_ASM_PUSH("rdi") HP_ASM_PUSH("rsi") HP_ASM_PUSH("rax")                                       \
    "mov " from ", %rdi\n mov 24(%rsp), %rsi\n" HP_ASM_COUNT_KNOWN                                 \
    "1: .cfi_remember_state\n" HP_ASM_POP("rax") HP_ASM_POP("rsi") HP_ASM_POP("rdi") "ret\n"       \
    "5: .cfi_restore_state\n mov (%r11), %r11\n jmp 4b\n"                                          \
    "2: call hp_mcount_keeping_all\n jmp 1b\n"                                                     \
    "3: .cfi_def_cfa_offset 8\n jmp *" other "(%rip)\n .cfi_endproc\n"

/* libc may change any vector register. xsave keeps those of SSE, AVX and AVX-512 (mask 0xe6) in at
 * most 2,688 bytes, of which the header at 512 must start as zeros. */
#define HP_ASM_KEEPING_ALL(slow)                                                                   \
    ".cfi_startproc\n push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"                \
    "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n"                                                \
    ".irp name, rdx, rcx, r8, r9, r10, r11, rdi, rsi\n push %\\name\n .endr\n"                     \
    "call hp_arch_has_xsave\n pop %rsi\n pop %rdi\n"                                               \
    "sub $2688, %rsp\n and $-64, %rsp\n test %al, %al\n jz 1f\n"                                   \
    ".irp word, 0, 1, 2, 3, 4, 5, 6, 7\n movq $0, 512 + 8 * \\word(%rsp)\n .endr\n"                \
    "mov $0xe6, %eax\n xor %edx, %edx\n xsave (%rsp)\n call " slow "\n"                            \
    "mov $0xe6, %eax\n xor %edx, %edx\n xrstor (%rsp)\n jmp 2f\n"                                  \
    "1: fxsave (%rsp)\n xor %edx, %edx\n call " slow "\n fxrstor (%rsp)\n"                         \
    "2: lea -48(%rbp), %rsp\n .irp name, r11, r10, r9, r8, rcx, rdx\n pop %\\name\n .endr\n"       \
    "pop %rbp\n .cfi_def_cfa %rsp, 8\n ret\n .cfi_endproc\n"

/* Remembered, because cpuid takes microseconds in a virtual machine. */
__attribute__((used, target("general-regs-only"))) static bool hp_arch_has_xsave(void)
{
    static _Atomic unsigned features;
    if (!features) {
        unsigned eax, ebx, ecx, edx;
        __cpuid(1, eax, ebx, ecx, edx);
        features = ecx;
    }
    return features & bit_OSXSAVE;
}

/* A library may have a variable or function of its own called mcount, so that name is exported
 * only to code that asks for glibc's version of it; see collectors/calls/versions.map. */
#define HP_ASM_MCOUNT(quick, slow, others)                                                         \
    HP_ASM_FUNCTION("hp_mcount_keeping_all") HP_ASM_KEEPING_ALL(slow)                              \
    HP_ASM_EXPORTED("_mcount") HP_ASM_COUNTER("8(%rbp)", others)                                   \
    ".symver _mcount, mcount@GLIBC_2.2.5\n"                                                        \
    HP_ASM_EXPORTED("__fentry__") HP_ASM_COUNTER("32(%rsp)", others "+8")

#elif defined(__aarch64__)

#define HP_ARCH_MCOUNT_NAMES {"_mcount"}

/* This is an ordinary call, so the compiler has saved the arguments. GCC also passes the return
 * address, but Clang does not: it is taken from the frame record, and stripped by xpaclri. */
#define HP_ASM_MCOUNT(quick, slow, others)                                                         \
    HP_ASM_EXPORTED("_mcount")                                                                     \
    ".cfi_startproc\n hint #34\n adrp x16, " others "\n ldr x16, [x16, :lo12:" others "]\n"        \
    "cbz x16, 1f\n br x16\n"                                                                       \
    "1: stp x29, x30, [sp, -32]!\n .cfi_def_cfa_offset 32\n"                                       \
    ".cfi_offset 29, -32\n .cfi_offset 30, -24\n"                                                  \
    "mov x1, x30\n ldr x30, [x29, 8]\n hint #7\n mov x0, x30\n mov x29, sp\n"                      \
    "stp x0, x1, [sp, 16]\n bl " quick "\n tbnz w0, 0, 2f\n"                                       \
    "ldp x0, x1, [sp, 16]\n mov x2, 0\n bl " slow "\n"                                             \
    "2: ldp x29, x30, [sp], 32\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"      \
    "ret\n .cfi_endproc\n"

#endif
/* clang-format on */

#endif
