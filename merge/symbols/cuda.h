/* Tells CUDA's own code, and that of its libraries, from the program's. */
#ifndef HP_MERGE_SYMBOLS_CUDA_H
#define HP_MERGE_SYMBOLS_CUDA_H

#include "merge/run/run.h"

/* Whether `function`, found just above the CUDA call `call`, is only CUDA's way to that call. */
bool hp_cuda_is_internal(const struct hp_run *run, uint32_t function, uint32_t call);

/* Whether `function` is part of cuBLAS, cuDNN, cuFFT, TensorRT, NCCL or the like. */
bool hp_cuda_is_library(const struct hp_run *run, uint32_t function);

/* Whether the kernel at `node` is one of NCCL's. */
bool hp_cuda_communicates(const struct hp_run *run, uint32_t node);

#endif
