/* The mock for CUDA: a libcudart that computes nothing, and a libcupti that reports what a GPU
 * would have done. Names of functions and the walk through buffers come from the real libcupti.
 *
 * A kernel takes 1 us for each block along x, and a copy or memset 1 us plus 1 ns for 16 bytes.
 * These variables, all numbers, make it misbehave as the real one can:
 *   MOCK_REORDER          1: deliver records, and waiting buffers, newest first
 *   MOCK_DROP             drop every Nth kernel, and count it
 *   MOCK_ZERO             give every Nth kernel no times
 *   MOCK_REVERSE          let every Nth kernel end before it starts
 *   MOCK_EARLY            put kernels so many nanoseconds too early
 *   MOCK_CORRUPT          give the Nth kernel an invalid kind
 *   MOCK_HANG             1: a forced flush never returns
 *   MOCK_VERSION          what cuptiGetVersion says
 *   MOCK_SUBSCRIBE_ERROR, MOCK_ENABLE_ERROR, MOCK_UNIFIED_ERROR   a CUptiResult
 *   MOCK_REGISTERS, MOCK_SHARED   of every kernel, instead of 40 and 512 bytes
 *   MOCK_CARVEOUT         the percentage of shared memory that every kernel asks for
 * profiler.h has those of the hardware counters. */
#ifndef HP_TESTS_MOCKS_CUDA_MOCK_H
#define HP_TESTS_MOCKS_CUDA_MOCK_H

#include <cupti.h>
#include <stdbool.h>

/* ---- libcupti ------------------------------------------------------------------------------ */

long mock_setting(const char *name); /* of MOCK_<name>; 0 if unset */
uint64_t mock_now(void);             /* CUPTI's clock */
void mock_sleep_until(uint64_t time);
_Noreturn void mock_fail(const char *what);
void *mock_real(const char *function);

/* Fails in a forked child, where the real CUPTI would hang or crash. */
void mock_check_process(void);

bool mock_is_enabled(CUpti_ActivityKind kind);
void mock_call_back(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
extern __thread bool mock_creates_context; /* this thread is in the callback for that */

/* Queues a copy of a record whose work ends at `finish`. Its name must stay valid. */
void mock_submit(const void *record, size_t size, uint64_t finish);
void mock_drop(size_t count);
void mock_discard(void); /* forgets what is not yet delivered */

struct mock_measurement {
    uint32_t passes;
    bool measured, untraced;
};

/* For each kernel that runs, before it is scheduled. */
struct mock_measurement mock_profile(const char *kernel, uint32_t blocks, bool in_graph);
void mock_load_module(void); /* the cubin that MOCK_CUBIN names, if any */

/* A context is its device's number, plus 1. */
#define MOCK_CONTEXT_OF(device) ((CUcontext)(uintptr_t)((device) + 1))

/* ---- libcudart ----------------------------------------------------------------------------- */

enum {
    MOCK_CONTEXT = 1
};

struct mock_call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    uint32_t correlation;
    int result;
    const void *parameters;
    const char *symbol; /* the kernel of a launch */
};

/* Loads CUDA_INJECTION64_PATH as the driver does, once. */
void mock_inject(void);

/* A `correlation` of 0 takes a new one. */
struct mock_call mock_enter(CUpti_CallbackDomain domain, CUpti_CallbackId id, uint32_t correlation);
struct mock_call mock_begin(struct mock_call call);
int mock_leave(struct mock_call *call);

/* Runs when the variable's scope ends, which also keeps the caller's frame on the stack. */
#define MOCK_SCOPED __attribute__((cleanup(mock_leave), unused)) struct mock_call
#define RUNTIME_CALL(name)                                                                         \
    MOCK_SCOPED call = mock_enter(CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, 0)
#define DRIVER_CALL(name, correlation)                                                             \
    MOCK_SCOPED driver_call =                                                                      \
        mock_enter(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, correlation)

#define REAL(function) ((__typeof__(&(function)))mock_real(#function))

/* For a call whose parameters the tool reads. */
#define CALL_WITH(kind, name, ...)                                                                 \
    MOCK_SCOPED call = mock_begin((struct mock_call){.domain = CUPTI_CB_DOMAIN_##kind##_API,       \
                                                     .id = CUPTI_##kind##_TRACE_CBID_##name,       \
                                                     .parameters = &(name##_params){__VA_ARGS__}})

struct mock_slot {
    uint64_t start, end;
    uint32_t stream;
};

/* Queues work of `length` nanoseconds on a stream, and returns when it will run. */
struct mock_slot mock_schedule(cudaStream_t stream, uint64_t length);
uint32_t mock_device(void); /* the calling thread's */
void mock_describe_devices(void);

/* What a compiled kernel does to the managed memory that no kernel has touched yet. */
void mock_touch_new_memory(void);

/* For programs: what touching `bytes` of unified memory on the GPU,
 * then on the CPU, would cause. */
void mock_touch_managed(const void *address, size_t bytes);

#endif
