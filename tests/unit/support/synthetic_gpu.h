/* GPU work and regions for synthetic runs, and the views of such runs. */
#ifndef HP_TESTS_SYNTHETIC_GPU_H
#define HP_TESTS_SYNTHETIC_GPU_H

#include "analysis/registry/views.h"
#include "tests/unit/support/synthetic.h"

/* A path from frames joined by ';'. A frame is "cuda:NAME", "gpu:NAME", "region:NAME", "os:NAME",
 * "omp:NAME", an MPI function, "MODULE!OFFSET" for code in a module that cannot be found,
 * or else a label. */
uint32_t synthetic_frames(struct synthetic_rank *rank, const char *frames);

void synthetic_device(struct synthetic_rank *rank, uint32_t number, const char *uuid);

/* Work on device 0, of unknown launch and in no region, for the caller to refine and write. */
struct hp_gpu_row synthetic_work(const struct synthetic_rank *rank, enum hp_gpu_kind kind,
                                 uint32_t path, int64_t begin_ns, int64_t length_ns);

/* Writes a kernel. */
void synthetic_kernel(struct synthetic_rank *rank, const char *frames, int64_t begin_ns,
                      int64_t length_ns);

/* Adds a call to thread 0. */
void synthetic_call(struct synthetic_rank *rank, const char *frames, int64_t begin_ns,
                    int64_t length_ns);

/* Merges if need be. NULL selects everything. The context, and the tables and texts that are taken
 * from it, last until the next context or synthetic_context_end. */
const struct hp_view_context *synthetic_context(const char *folder,
                                                const struct hp_selection *selection);
void synthetic_context_end(void);
const struct hp_table *synthetic_table(const char *view);
const char *synthetic_text(const char *view);

/* The cell in the row whose first column is the text `name`. */
union hp_cell synthetic_cell(const char *view, const char *name, const char *column);

#endif
