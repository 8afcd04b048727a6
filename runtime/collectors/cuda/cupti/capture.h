/* The raw capture: all that CUPTI told the collector, in a file that the tests' mock of CUPTI
 * replays.
 *
 * A file is a series of entries in the machine's byte order. Each is a header, a body and a string
 * with its NUL, padded to a multiple of 8 bytes. The first is HP_CAPTURE_START. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_CAPTURE_H
#define HP_COLLECTORS_CUDA_CUPTI_CAPTURE_H

#include "runtime/collectors/cuda/cupti/library.h"

#define HP_CAPTURE_MAGIC "hprof CUPTI capture 1"

enum hp_capture_type {
    HP_CAPTURE_START,   /* CUPTI's version as a uint64_t; HP_CAPTURE_MAGIC */
    HP_CAPTURE_CALL,    /* struct hp_capture_call; the function's name */
    HP_CAPTURE_RECORD,  /* an activity record; the name of its kernel or device */
    HP_CAPTURE_DROPPED, /* a uint64_t */
    HP_CAPTURE_CLOCKS,  /* CLOCK_MONOTONIC nanoseconds as a uint64_t */
};

enum {
    HP_CAPTURE_MAX_BODY_BYTES = 512
};

struct hp_capture_header {
    uint32_t size; /* of the whole entry */
    uint16_t type, body_size;
    uint64_t realtime_ns;
};

struct hp_capture_call {
    uint32_t domain, id, site, correlation;
    int32_t tid;
    uint32_t failed; /* known only on exit from a function with roles */
};

/* Begins a capture if HPROF_CUPTI_CAPTURE names a folder. Otherwise the rest do nothing. */
void hp_capture_start(void);
void hp_capture_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                     const CUpti_CallbackData *call, bool failed);
void hp_capture_record(const CUpti_Activity *record, size_t size);
void hp_capture_dropped(uint64_t count);
void hp_capture_clocks(void);

#endif
