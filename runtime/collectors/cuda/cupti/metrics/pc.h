/* --gpu-metrics pc: samples of where warps are and why they stall. Any thread may call these. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_PC_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_PC_H

#include "runtime/collectors/cuda/cupti/library.h"

void hp_pc_start(CUcontext context);
void hp_pc_stop(CUcontext context);
void hp_pc_note_module(const CUpti_ModuleResourceData *module);

/* `last` stops it in all contexts. */
void hp_pc_poll(bool last);

#endif
