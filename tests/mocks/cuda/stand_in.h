/* The stand-in for CUDA: a libcudart that computes nothing, and a libcupti that reports what a GPU
 * would have done. Names of functions and the walk through buffers come from the real libcupti.
 *
 * A kernel takes 1 us for each block along x, and a copy or memset 1 us plus 1 ns for 16 bytes.
 * These variables, all numbers, make it misbehave as the real one can:
 *   STAND_IN_REORDER          1: deliver records, and waiting buffers, newest first
 *   STAND_IN_DROP             drop every Nth kernel, and count it
 *   STAND_IN_ZERO             give every Nth kernel no times
 *   STAND_IN_REVERSE          let every Nth kernel end before it starts
 *   STAND_IN_EARLY            put kernels so many nanoseconds too early
 *   STAND_IN_CORRUPT          give the Nth kernel an invalid kind
 *   STAND_IN_HANG             1: a forced flush never returns
 *   STAND_IN_VERSION          what cuptiGetVersion says
 *   STAND_IN_SUBSCRIBE_ERROR, STAND_IN_ENABLE_ERROR, STAND_IN_UNIFIED_ERROR   a CUptiResult
 *   STAND_IN_REGISTERS, STAND_IN_SHARED   of every kernel, instead of 40 and 512 bytes
 *   STAND_IN_CARVEOUT         the percentage of shared memory that every kernel asks for
 * profiler.h has those of the hardware counters. */
#ifndef TESTS_STAND_IN_H
#define TESTS_STAND_IN_H

#include <cupti.h>
#include <stdbool.h>

/* ---- libcupti ------------------------------------------------------------------------------ */

long stand_in_setting(const char *name); /* of STAND_IN_<name>; 0 if unset */
uint64_t stand_in_now(void);             /* CUPTI's clock */
void stand_in_sleep_until(uint64_t time);
_Noreturn void stand_in_fail(const char *what);
void *stand_in_real(const char *function);

/* Fails in a forked child, where the real CUPTI would hang or crash. */
void stand_in_check_process(void);

bool stand_in_is_enabled(CUpti_ActivityKind kind);
void stand_in_call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
extern __thread bool stand_in_creates_context; /* this thread is in the callback for that */

/* Queues a copy of a record whose work ends at `finish`. Its name must stay valid. */
void stand_in_submit(const void *record, size_t size, uint64_t finish);
void stand_in_drop(size_t count);
void stand_in_discard(void); /* forgets what is not yet delivered */

struct stand_in_run {
    uint32_t passes;
    bool measured, untraced;
};

/* For each kernel that runs, before it is scheduled. */
struct stand_in_run stand_in_profile(const char *kernel, uint32_t blocks, bool in_graph);
void stand_in_load_module(void); /* the cubin that STAND_IN_CUBIN names, if any */

/* A context is its device's number, plus 1. */
#define STAND_IN_CONTEXT_OF(device) ((CUcontext)(uintptr_t)((device) + 1))

/* ---- libcudart ----------------------------------------------------------------------------- */

enum {
    STAND_IN_CONTEXT = 1
};

struct stand_in_call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    uint32_t correlation;
    int result;
    const void *parameters;
    const char *symbol; /* the kernel of a launch */
};

/* Loads CUDA_INJECTION64_PATH as the driver does, once. */
void stand_in_inject(void);

/* A `correlation` of 0 takes a new one. */
struct stand_in_call stand_in_enter(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    uint32_t correlation);
struct stand_in_call stand_in_begin(struct stand_in_call call);
int stand_in_leave(struct stand_in_call *call);

/* Runs when the variable's scope ends, which also keeps the caller's frame on the stack. */
#define STAND_IN_SCOPED __attribute__((cleanup(stand_in_leave), unused)) struct stand_in_call
#define RUNTIME_CALL(name)                                                                         \
    STAND_IN_SCOPED call =                                                                         \
        stand_in_enter(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, 0)
#define DRIVER_CALL(name, correlation)                                                             \
    STAND_IN_SCOPED driver_call =                                                                  \
        stand_in_enter(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, correlation)

#define REAL(function) ((__typeof__(&(function)))stand_in_real(#function))

/* For a call whose parameters the tool reads. */
#define CALL_WITH(kind, name, ...)                                                                 \
    STAND_IN_SCOPED call =                                                                         \
        stand_in_begin((struct stand_in_call){.domain = CUPTI_CB_DOMAIN_##kind##_API,              \
                                              .id = CUPTI_##kind##_TRACE_CBID_##name,              \
                                              .parameters = &(name##_params){__VA_ARGS__}})

struct stand_in_slot {
    uint64_t start, end;
    uint32_t stream;
};

/* Gives work of `length` nanoseconds its turn on a stream. */
struct stand_in_slot stand_in_schedule(cudaStream_t stream, uint64_t length);
uint32_t stand_in_device(void); /* the calling thread's */
void stand_in_describe_devices(void);

/* What a compiled kernel does to the managed memory that no kernel has touched yet. */
void stand_in_touch_new_memory(void);

/* For programs: what touching `bytes` of unified memory on the GPU, then on the CPU, would cause.
 */
void stand_in_touch_managed(const void *address, size_t bytes);

#endif
