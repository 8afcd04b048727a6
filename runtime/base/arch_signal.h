/* The kernel's signal frame, on x86-64 and AArch64. */
#ifndef HP_BASE_ARCH_SIGNAL_H
#define HP_BASE_ARCH_SIGNAL_H

#include "runtime/base/arch.h"

#include <signal.h>
#include <stdbool.h>

/* What HP_ASM_SIGNAL_ENTRY's function returns: the handler to jump to or NULL, and the distance by
 * which it has moved the frame. */
struct hp_signal_jump {
    void (*handler)(int, siginfo_t *, void *);
    intptr_t shift;
};

enum {
    HP_ARCH_FRAME_ALIGNMENT = 64
};

#if defined(__x86_64__)

enum {
    HP_ARCH_RED_ZONE_BYTES = 128 /* below the stack pointer, which a function may use */
};

/* Whether a handler that began with this stack pointer was entered by the kernel. */
static inline bool hp_arch_is_kernel_frame(const char *sp, const siginfo_t *info,
                                           const ucontext_t *context)
{
    (void)info;
    return (const char *)context == sp + sizeof(void *);
}

/* Corrects the pointers within a frame that has been moved by `shift`. */
static inline void hp_arch_shift_context(ucontext_t *context, intptr_t shift)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (void *)((char *)context->uc_mcontext.fpregs + shift);
}

/* The body of a signal handler. It calls `decide` with its three arguments and its stack pointer,
 * and goes on as if the kernel had called the returned handler on the moved frame. */
#define HP_ASM_SIGNAL_ENTRY(decide)                                                                \
    ".cfi_startproc\n endbr64\n mov %rsp, %rcx\n sub $24, %rsp\n .cfi_def_cfa_offset 32\n"         \
    "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n mov %rdx, 16(%rsp)\n call " decide "\n"                \
    "mov %rdx, %rcx\n mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n mov 16(%rsp), %rdx\n"                 \
    "add $24, %rsp\n .cfi_def_cfa_offset 8\n test %rax, %rax\n jnz 1f\n ret\n"                     \
    "1: add %rcx, %rsi\n add %rcx, %rdx\n add %rcx, %rsp\n mov %rax, %r11\n xor %eax, %eax\n"      \
    "jmp *%r11\n .cfi_endproc\n"

#else

enum {
    HP_ARCH_RED_ZONE_BYTES = 0
};

static inline bool hp_arch_is_kernel_frame(const char *sp, const siginfo_t *info,
                                           const ucontext_t *context)
{
    return (const char *)info == sp && (const void *)context == info + 1;
}

/* Large vector registers do not fit the context, which then points to them. */
static inline void hp_arch_shift_context(ucontext_t *context, intptr_t shift)
{
    struct _aarch64_ctx *record = (struct _aarch64_ctx *)context->uc_mcontext.__reserved;
    while (record->magic && record->magic != EXTRA_MAGIC)
        record = (struct _aarch64_ctx *)((char *)record + record->size);
    if (record->magic)
        ((struct extra_context *)record)->datap += (uint64_t)shift;
}

/* The kernel points x29 at a frame record within the frame. */
#define HP_ASM_SIGNAL_ENTRY(decide)                                                                \
    ".cfi_startproc\n hint #34\n mov x3, sp\n stp x29, x30, [sp, -48]!\n .cfi_def_cfa_offset 48\n" \
    ".cfi_offset 29, -48\n .cfi_offset 30, -40\n mov x29, sp\n stp x0, x1, [sp, 16]\n"             \
    "str x2, [sp, 32]\n bl " decide "\n mov x16, x0\n mov x3, x1\n ldp x0, x1, [sp, 16]\n"         \
    "ldr x2, [sp, 32]\n ldp x29, x30, [sp], 48\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n"        \
    ".cfi_restore 30\n cbnz x16, 1f\n ret\n 1: add x1, x1, x3\n add x2, x2, x3\n"                  \
    "add x29, x29, x3\n add sp, sp, x3\n br x16\n .cfi_endproc\n"

#endif

#endif
