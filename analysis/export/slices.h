/* A rank's regions and GPU events, cut to the interval as the reports cut them. */
#ifndef HP_ANALYSIS_EXPORT_SLICES_H
#define HP_ANALYSIS_EXPORT_SLICES_H

#include "analysis/export/export.h"
#include "analysis/export/sorter.h"
#include "merge/trace/gpu_cursor.h"
#include "merge/trace/regions.h"

/* The first member of both kinds of slice. */
struct hp_slice {
    int64_t begin_ns, end_ns;
    uint64_t row;      /* slices that belong on one row of a timeline have the same */
    uint32_t subtrack; /* set by subtracks.h */
    uint32_t function;
    bool began_earlier; /* than the interval, so it counts for no call */
    bool nests;         /* it may lie inside another of its row */
};

struct hp_region_slice {
    struct hp_slice slice;
    struct hp_region region;
    bool untimed; /* only one of its ends is known, and the slice is that instant */
};

void hp_region_slices_visit(struct hp_export *export, const struct hp_rank_trace *rank,
                            void (*visit)(void *context, const struct hp_region_slice *region),
                            void *context);

/* A call of CUDA. */
struct hp_export_launch {
    uint64_t ticks; /* of its entry, which its GPU events name as `launched` */
    uint64_t id;    /* from 1; 0 stands for no call */
    int64_t begin_ns, end_ns;
    uint32_t thread;
};

struct hp_gpu_slice {
    struct hp_slice slice;
    struct hp_gpu_event item;
    uint32_t gpu;                   /* the physical one, as the reports number it; or HP_NONE */
    struct hp_export_launch launch; /* if that call is in the interval */
};

/* Collects one rank's calls of CUDA, to join its GPU events with them.
 * The caller sets `export`; the rest start as zeros. */
struct hp_export_launches {
    struct hp_export *export;
    struct hp_sorter *calls;
    uint64_t count; /* over all ranks */
};

/* Returns the call's id, or 0 if it is not one of CUDA. */
uint64_t hp_export_launches_add(struct hp_export_launches *launches, uint32_t thread,
                                const struct hp_export_call *call);

/* Visits in the order of launching, and leaves `launches` ready for the next rank. */
void hp_gpu_slices_visit(struct hp_export_launches *launches, const struct hp_rank_row *rank,
                         void (*visit)(void *context, const struct hp_gpu_slice *work),
                         void *context);

/* Such as "GPU 0 stream 7". The caller frees it. */
char *hp_gpu_row_name(const struct hp_gpu_slice *work);

#endif
