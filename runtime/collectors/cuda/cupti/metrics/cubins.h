/* The source lines of device code, from the cubins that the program loads. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_CUBINS_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_CUBINS_H

#include <stddef.h>
#include <stdint.h>

struct hp_source_line {
    const char *file; /* "" if unknown; valid as long as the process */
    uint32_t line;
};

/* Keeps a copy if it has line information. Any thread may call it. */
void hp_cubins_keep(const void *cubin, size_t size);

/* For one thread at a time. */
struct hp_source_line hp_cubins_locate(uint64_t crc, const char *function, uint64_t offset);

#endif
