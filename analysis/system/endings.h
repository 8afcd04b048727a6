/* How ranks ended. */
#ifndef HP_ANALYSIS_SYSTEM_ENDINGS_H
#define HP_ANALYSIS_SYSTEM_ENDINGS_H

#include "analysis/text/format.h"
#include "merge/query/query.h"

/* "exit 0", "signal 11 (SIGSEGV)", "MPI_Abort 3", "killed" or "running or recorder killed". */
struct hp_short_text hp_ending_text(const struct hp_rank_row *rank);

/* Equal for ranks that ended in the same way. */
int64_t hp_ending_key(const struct hp_rank_row *rank);

/* "rank 2: signal 11 (SIGSEGV); ranks 0-1,3: killed", rarest first. The caller frees it. */
char *hp_endings_describe(const struct hp_query *query);

#endif
