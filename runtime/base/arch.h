/* Everything that depends on the processor: x86-64 and AArch64. */
#ifndef HP_BASE_ARCH_H
#define HP_BASE_ARCH_H

#include <elf.h>
#include <stdatomic.h>
#include <stdint.h>
#include <ucontext.h>

/* What unwinding needs. `link` is AArch64's link register, and 0 where it is unknown. */
struct hp_registers {
    uintptr_t ip, sp, fp, link;
};

#define HP_ASM_FUNCTION(name) ".text\n.p2align 4\n.type " name ", %function\n" name ":\n"

#if defined(__x86_64__)

#define HP_ARCH_CLOCKSOURCE "tsc" /* the kernel's name for the cycle counter */
#define HP_ARCH_ELF_MACHINE EM_X86_64
#define HP_ARCH_UNWIND_FP UNW_X86_64_RBP
#define HP_ARCH_UNWIND_LINK (-1)
#define HP_ARCH_UNWIND_RETURN UNW_X86_64_RIP
#define HP_ARCH_UNWIND_PC UNW_X86_64_RIP

/* Waits for earlier instructions. Without that, the cycle counter may be read 100 ns before they
 * are done. */
static inline void hp_arch_finish_instructions(void)
{
    __asm__ volatile("lfence" : : : "memory");
}

static inline uint64_t hp_arch_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

/* Takes the cache line from other cores. Without -mprfchw the compiler's builtin only shares it. */
static inline void hp_arch_prefetch_to_write(const char *address)
{
    __asm__("prefetchw %0" : : "m"(*address));
}

static inline struct hp_registers hp_arch_interrupted(const ucontext_t *context)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct hp_registers){saved[REG_RIP], saved[REG_RSP], saved[REG_RBP], 0};
}

/* Valid for as long as the calling function has not returned. */
static inline __attribute__((always_inline)) struct hp_registers hp_arch_here(void)
{
    struct hp_registers here = {0};
    __asm__ volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
                     : "=a"(here.ip), "=c"(here.sp), "=d"(here.fp));
    return here;
}

static inline uintptr_t hp_arch_strip_return(uintptr_t address)
{
    return address;
}

/* The body of void f(void *argument, void (*function)(void *), void *stack_top). */
#define HP_ASM_CALL_ON_STACK                                                                       \
    ".cfi_startproc\n endbr64\n push %rbp\n .cfi_def_cfa_offset 16\n .cfi_offset %rbp, -16\n"      \
    "mov %rsp, %rbp\n .cfi_def_cfa_register %rbp\n mov %rdx, %rsp\n call *%rsi\n"                  \
    "leave\n .cfi_def_cfa %rsp, 8\n ret\n .cfi_endproc\n"

/* Jumps to the address in `slot`, or while that is 0, to `binder` with the slot's address in a
 * scratch register. No argument and no stack word changes. */
#define HP_ASM_JUMP_THROUGH(slot, binder)                                                          \
    ".cfi_startproc\n endbr64\n mov " slot "(%rip), %r11\n test %r11, %r11\n jz 1f\n"              \
    "jmp *%r11\n 1: lea " slot "(%rip), %r11\n jmp " binder "\n .cfi_endproc\n"

/* The body of a binder: calls void *resolve(slot), and jumps there with the integer arguments as
 * they were. No MPI function takes a floating-point value. */
#define HP_ASM_BINDER(resolve)                                                                     \
    ".cfi_startproc\n sub $56, %rsp\n .cfi_def_cfa_offset 64\n"                                    \
    "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n mov %rdx, 16(%rsp)\n mov %rcx, 24(%rsp)\n"             \
    "mov %r8, 32(%rsp)\n mov %r9, 40(%rsp)\n mov %rax, 48(%rsp)\n"                                 \
    "mov %r11, %rdi\n call " resolve "\n mov %rax, %r11\n"                                         \
    "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n mov 16(%rsp), %rdx\n mov 24(%rsp), %rcx\n"             \
    "mov 32(%rsp), %r8\n mov 40(%rsp), %r9\n mov 48(%rsp), %rax\n"                                 \
    "add $56, %rsp\n .cfi_def_cfa_offset 8\n jmp *%r11\n .cfi_endproc\n"

#elif defined(__aarch64__)

#define HP_ARCH_CLOCKSOURCE "arch_sys_counter"
#define HP_ARCH_ELF_MACHINE EM_AARCH64
#define HP_ARCH_UNWIND_FP UNW_AARCH64_X29
#define HP_ARCH_UNWIND_LINK UNW_AARCH64_X30
#define HP_ARCH_UNWIND_RETURN UNW_AARCH64_X30
#define HP_ARCH_UNWIND_PC UNW_AARCH64_PC

static inline void hp_arch_finish_instructions(void)
{
    __asm__ volatile("isb" : : : "memory");
}

static inline uint64_t hp_arch_cycles(void)
{
    uint64_t cycles;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycles));
    return cycles;
}

static inline void hp_arch_prefetch_to_write(const char *address)
{
    __builtin_prefetch(address, 1);
}

static inline struct hp_registers hp_arch_interrupted(const ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    return (struct hp_registers){saved->pc, saved->sp, saved->regs[29], saved->regs[30]};
}

static inline __attribute__((always_inline)) struct hp_registers hp_arch_here(void)
{
    struct hp_registers here;
    __asm__ volatile("mov %3, x30\n mov %2, x29\n mov %1, sp\n adr %0, ."
                     : "=&r"(here.ip), "=&r"(here.sp), "=&r"(here.fp), "=&r"(here.link));
    return here;
}

/* Removes a pointer-authentication code. The instruction, xpaclri, does nothing on older cores. */
static inline uintptr_t hp_arch_strip_return(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

#define HP_ASM_CALL_ON_STACK                                                                       \
    ".cfi_startproc\n hint #34\n stp x29, x30, [sp, -16]!\n .cfi_def_cfa_offset 16\n"              \
    ".cfi_offset 29, -16\n .cfi_offset 30, -8\n mov x29, sp\n .cfi_def_cfa_register 29\n"          \
    "mov sp, x2\n blr x1\n mov sp, x29\n ldp x29, x30, [sp], 16\n .cfi_def_cfa sp, 0\n"            \
    ".cfi_restore 29\n .cfi_restore 30\n ret\n .cfi_endproc\n"

#define HP_ASM_JUMP_THROUGH(slot, binder)                                                          \
    ".cfi_startproc\n hint #34\n adrp x17, " slot "\n add x17, x17, :lo12:" slot "\n"              \
    "ldr x16, [x17]\n cbz x16, 1f\n br x16\n 1: b " binder "\n .cfi_endproc\n"

#define HP_ASM_BINDER(resolve)                                                                     \
    ".cfi_startproc\n stp x29, x30, [sp, -80]!\n .cfi_def_cfa_offset 80\n"                         \
    ".cfi_offset 29, -80\n .cfi_offset 30, -72\n mov x29, sp\n"                                    \
    "stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n stp x4, x5, [sp, 48]\n stp x6, x7, [sp, 64]\n"  \
    "mov x0, x17\n bl " resolve "\n mov x16, x0\n"                                                 \
    "ldp x0, x1, [sp, 16]\n ldp x2, x3, [sp, 32]\n ldp x4, x5, [sp, 48]\n ldp x6, x7, [sp, 64]\n"  \
    "ldp x29, x30, [sp], 80\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"         \
    "br x16\n .cfi_endproc\n"

#else
#error "hprof runs on x86-64 and AArch64"
#endif

/* Adds 1, in a step that a signal handler on the same thread cannot divide. */
static inline void hp_arch_increment(_Atomic uint64_t *counter)
{
#if defined(__x86_64__)
    __asm__("incq %0" : "+m"(*counter) : : "cc"); /* with no lock */
#else
    atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
#endif
}

/* The kinds of relocation that store a function's address, on each processor. */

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
