#include "runtime/probe/stack.h"

#include "runtime/base/memory.h"
#include "runtime/probe/frame_rule.h"
#include "runtime/probe/parallel_origin.h"
#include "runtime/probe/thread_buffer.h"

struct walk {
    struct hp_thread *thread;
    struct hp_registers registers;
    uintptr_t safe_low, safe_high; /* words in between can be read without a test */
    bool interrupted;              /* `ip` is not a return address */
    size_t innermost_openmp_steps;
    bool left_openmp;
    uint32_t frames_in_openmp; /* that are inside the runtime's outermost frame */
};

static bool read_word(struct walk *walk, uintptr_t address, uintptr_t *word)
{
    if (address % sizeof *word)
        return false;
    if ((address < walk->safe_low || address >= walk->safe_high) &&
        !hp_memory_readable(address, sizeof *word))
        return false;
    *word = *(const uintptr_t *)address;
    return true;
}

static bool apply_rule(struct walk *walk, struct hp_frame_rule rule, uintptr_t *source)
{
    struct hp_registers *registers = &walk->registers;
    uintptr_t base = rule.kind == HP_UNWIND_FROM_FP ? registers->fp : registers->sp;
    uintptr_t frame = base + rule.frame_offset;
    *source = rule.return_offset ? frame + rule.return_offset : 0;
    registers->ip = registers->link;
    if (frame < registers->sp ||
        !(*source ? read_word(walk, *source, &registers->ip) : registers->ip))
        return false;
    registers->sp = frame;
    registers->link = 0;
    return !rule.fp_offset || read_word(walk, frame + rule.fp_offset, &registers->fp);
}

/* Moves to the caller. Returns 1, or 0 in the outermost frame, or -1 if the caller is unknown. */
static int step_out(struct walk *walk, const struct hp_mapped_module *module, uintptr_t address)
{
    struct hp_captured_stack *stack = &walk->thread->buffer->stack;
    struct hp_frame_rule rule = hp_frame_rule_find(module, address);
    if (rule.kind == HP_UNWIND_UNKNOWN || rule.kind == HP_UNWIND_OUTERMOST)
        return rule.kind == HP_UNWIND_UNKNOWN ? -1 : 0;
    uintptr_t source;
    walk->registers.ip = address;
    bool simple = rule.kind == HP_UNWIND_FROM_SP || rule.kind == HP_UNWIND_FROM_FP;
    if (!(simple ? apply_rule(walk, rule, &source)
                 : hp_frame_step(module, &walk->registers, &source)))
        return -1;
    if (source)
        stack->sources[stack->source_count++] = (const uintptr_t *)source;
    walk->registers.ip = hp_arch_strip_return(walk->registers.ip);
    walk->interrupted = rule.kind == HP_UNWIND_SIGNAL;
    return 1;
}

/* An OpenMP runtime's frames are left out like hprof's, so that all threads of a team have the same
 * paths. Only a stack that ends in the runtime keeps one: the function that the program called. */
static void add_frame(struct walk *walk, const struct hp_mapped_module *module, uintptr_t address,
                      size_t step)
{
    struct hp_captured_stack *stack = &walk->thread->buffer->stack;
    uint64_t frame = module->number ? hp_module_frame(module, address) : 0;
    if (module->is_openmp) {
        if (step == walk->innermost_openmp_steps) {
            stack->frames[0] = frame;
            stack->frame_count = 1;
            walk->innermost_openmp_steps++;
        }
        walk->left_openmp = true;
        walk->frames_in_openmp = stack->frame_count;
    } else if (!module->is_hprof) {
        stack->frames[stack->frame_count++] = frame;
    }
}

void hp_stack_capture(struct hp_thread *thread, struct hp_registers registers)
{
    struct hp_captured_stack *stack = &thread->buffer->stack;
    struct walk walk = {.thread = thread, .registers = registers, .interrupted = true};
    if (hp_thread_owns_address(thread, registers.sp)) {
        walk.safe_low = registers.sp;
        walk.safe_high = thread->stack_high;
    }
    stack->frame_count = stack->source_count = 0;
    const struct hp_mapped_module *module = NULL;
    int status = 1;
    for (size_t steps = 0; status > 0 && steps < HP_COUNT_OF(stack->sources); steps++) {
        uintptr_t address = walk.registers.ip - !walk.interrupted;
        if (!module || address < module->start || address >= module->end)
            module = hp_module_find(address);
        if (!module || stack->frame_count == HP_MAX_FRAMES)
            break;
        add_frame(&walk, module, address, steps);
        status = step_out(&walk, module, address);
    }
    stack->truncated = status != 0;
    if (thread->origin && walk.left_openmp && !stack->truncated) {
        stack->frame_count = walk.frames_in_openmp;
        hp_parallel_origin_append(thread->origin, stack);
    }
}

static bool define_module(struct hp_thread *thread, uint32_t number)
{
    uint8_t *byte = &thread->buffer->defined_modules[number / 8], bit = 1 << number % 8;
    if (!number || (*byte & bit))
        return true;
    const struct hp_mapped_module *module = hp_module_numbered(number);
    struct hp_module_body body = {.number = number, .deleted = module->deleted};
    memcpy(body.build_id, module->build_id, sizeof body.build_id);
    struct iovec parts[] = {{&body, sizeof body}, {(void *)module->path, strlen(module->path) + 1}};
    if (!hp_ring_append(thread, HP_RECORD_MODULE, parts, HP_COUNT_OF(parts)))
        return false;
    *byte |= bit;
    return true;
}

bool hp_stack_define_path(struct hp_thread *thread, uint32_t number, enum hp_frame_kind leaf_kind,
                          const char *leaf_name)
{
    struct hp_captured_stack *stack = &thread->buffer->stack;
    for (uint32_t i = 0; i < stack->frame_count; i++)
        if (!define_module(thread, stack->frames[i] >> HP_FRAME_MODULE_SHIFT))
            return false;
    struct hp_path_body body = {number, stack->frame_count, leaf_kind, stack->truncated};
    struct iovec parts[] = {
        {&body, sizeof body},
        {stack->frames, stack->frame_count * sizeof *stack->frames},
        {(void *)leaf_name, strlen(leaf_name) + 1},
    };
    return hp_ring_append(thread, HP_RECORD_PATH, parts, HP_COUNT_OF(parts));
}
