/* How ranks ended. */
#ifndef HP_ANALYSIS_SYSTEM_ENDINGS_H
#define HP_ANALYSIS_SYSTEM_ENDINGS_H

#include "analysis/text/format.h"
#include "merge/query/query.h"

/* It exited, after MPI_Finalize if it began MPI. */
bool hp_rank_has_finished(const struct hp_rank_row *rank);

/* It ended by a fault of its own or MPI_Abort, rather than being told to. */
bool hp_rank_crashed(const struct hp_rank_row *rank);

/* It crashed or exited. */
bool hp_rank_ended_itself(const struct hp_rank_row *rank);

/* True if any chosen rank did not run to its end. */
bool hp_query_is_unfinished(const struct hp_query *query);

/* True if the merge saw the file of any chosen rank being written. */
bool hp_query_is_running(const struct hp_query *query);

/* "complete", "running" or "INCOMPLETE". */
const char *hp_completeness_text(const struct hp_query *query);

/* "exit 0", "signal 11 (SIGSEGV)", "MPI_Abort 3", "killed" or "running". A file that is neither
 * closed nor seen to grow, as is also a copy of a running job's, has "running or recorder killed".
 */
struct hp_short_text hp_ending_text(const struct hp_rank_row *rank);

/* Equal for ranks that ended in the same way. */
int64_t hp_ending_key(const struct hp_rank_row *rank);

/* "rank 2: signal 11 (SIGSEGV); ranks 0-1,3: killed", rarest first. The caller frees it. */
char *hp_endings_describe(const struct hp_query *query);

#endif
