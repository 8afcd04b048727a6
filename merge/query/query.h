/* A run cut to some ranks, an interval of time or a region: what the views read.
 *
 * Times are nanoseconds. Instants count from the start of the run, on the aligned timeline. Text
 * comes from the profiled program and may hold any byte but NUL. Every row number and string offset
 * was checked when the file was read. */
#ifndef HP_MERGE_QUERY_QUERY_H
#define HP_MERGE_QUERY_QUERY_H

#include "merge/run/run.h"
#include "merge/run/selection.h"

struct hp_query {
    /* `ranks` holds only the chosen ranks, at least one, so hp_run_find_rank gives an index among
     * those. Tables of results keep the rows of these ranks, and `pairs` those with one at either
     * end. Functions, nodes, hosts and objects are whole. Events cannot be read through it. */
    struct hp_run run;
    char *path;             /* of merged.h5 */
    int64_t wall_ns;        /* from the first start to the last end among the chosen ranks */
    int64_t from_ns, to_ns; /* as selected */
    char *region;           /* the same, or NULL */
    /* The run's, which grow as replays are asked for, even of a query that is const. */
    struct hp_predictions *predictions;
    bool is_of_interval, is_of_region; /* --from or --to was given; --region was */
    bool leaves_out_mpi;               /* some rank's --trace left MPI out */
    bool has_unseen_mpi; /* samples show MPI calls that no wrapper saw; the first note says which */
    uint32_t *site_callers; /* see hp_node_site_caller; NULL if no wrapper is looked through */
    struct hp_common_span *common_span; /* see hp_query_of_common_span; may be NULL */
};

/* `path` names a merged.h5. NULL on failure, which includes a selection with nothing in it. */
struct hp_query *hp_query_load(const char *path, const struct hp_selection *selection,
                               struct hp_error *err);
void hp_query_destroy(struct hp_query *query);

/* When the first of the chosen ranks stopped being recorded before its end, if that leaves it a
 * noticeably shorter record than another has. Else INT64_MAX. */
int64_t hp_query_common_end_ns(const struct hp_query *query);

/* The same selection up to that time, in which ranks can be compared; `query` itself if there is no
 * such time. NULL if the profile cannot be cut there, as totals cannot. The first call reads the
 * events again, and `query` owns the result. Functions and nodes have the same numbers in both. */
const struct hp_query *hp_query_of_common_span(const struct hp_query *query);

/* ---- The run as a whole --------------------------------------------------------------------- */

static inline const char *hp_query_text(const struct hp_query *query, uint32_t string)
{
    return hp_run_text(&query->run, string);
}

static inline const struct hp_summary_row *hp_summary(const struct hp_query *query)
{
    return query->run.summary.items;
}

static inline const char *hp_query_note(const struct hp_query *query, size_t note)
{
    return hp_query_text(query, query->run.notes.items[note].text);
}

static inline const char *hp_hostname(const struct hp_query *query, uint32_t host)
{
    return hp_query_text(query, query->run.hosts.items[host].name);
}

/* ---- Functions ------------------------------------------------------------------------------ */

static inline enum hp_frame_kind hp_function_kind(const struct hp_query *query, uint32_t function)
{
    return (enum hp_frame_kind)query->run.functions.items[function].kind;
}

/* Demangled, without parameters; or "module+0xOFFSET". */
static inline const char *hp_function_name(const struct hp_query *query, uint32_t function)
{
    return hp_query_text(query, query->run.functions.items[function].name);
}

/* With parameters, to tell overloads apart. */
static inline const char *hp_function_full_name(const struct hp_query *query, uint32_t function)
{
    return hp_query_text(query, query->run.functions.items[function].full_name);
}

/* A base name if the kind is HP_FRAME_CODE; else "" or HP_MODULE_PIPE. */
static inline const char *hp_function_module(const struct hp_query *query, uint32_t function)
{
    return hp_query_text(query, query->run.functions.items[function].module);
}

/* ---- Nodes of the call-path tree: a function at a source line ------------------------------- */

/* An earlier node, or HP_NONE. */
static inline uint32_t hp_node_parent(const struct hp_query *query, uint32_t node)
{
    return query->run.nodes.items[node].parent;
}

/* The node whose line is a call's site: its parent, or the one above the application's own wrapper
 * of an MPI call. */
static inline uint32_t hp_node_site_caller(const struct hp_query *query, uint32_t node)
{
    return query->site_callers ? query->site_callers[node] : hp_node_parent(query, node);
}

static inline uint32_t hp_node_function(const struct hp_query *query, uint32_t node)
{
    return query->run.nodes.items[node].function;
}

static inline enum hp_frame_kind hp_node_kind(const struct hp_query *query, uint32_t node)
{
    return hp_run_node_kind(&query->run, node);
}

static inline const char *hp_node_name(const struct hp_query *query, uint32_t node)
{
    return hp_function_name(query, hp_node_function(query, node));
}

/* ---- A rank's rows: the first of as many as its row range counts ---------------------------- */

/* By ascending node. */
static inline const struct hp_profile_row *hp_profile_rows_of(const struct hp_query *query,
                                                              const struct hp_rank_row *rank)
{
    return query->run.profile.items + rank->profile.first;
}

/* By ascending object. */
static inline const struct hp_object_profile_row *
hp_object_profile_rows_of(const struct hp_query *query, const struct hp_rank_row *rank)
{
    return query->run.object_profile.items + rank->object_profile.first;
}

/* By function and then bin. */
static inline const struct hp_size_bin *hp_sizes_of(const struct hp_query *query,
                                                    const struct hp_rank_row *rank)
{
    return query->run.sizes.items + rank->sizes.first;
}

/* Calls that had not returned when the rank was last recorded, whatever the interval. */
static inline const struct hp_unfinished_row *hp_open_calls_of(const struct hp_query *query,
                                                               const struct hp_rank_row *rank)
{
    return query->run.open_calls.items + rank->open_calls.first;
}

/* Likewise its non-blocking operations that had not completed, the oldest first. */
static inline const struct hp_unfinished_row *hp_pending_of(const struct hp_query *query,
                                                            const struct hp_rank_row *rank)
{
    return query->run.pending.items + rank->pending.first;
}

/* For an object's `members`, or a collective's `absent`. */
static inline const struct hp_member_row *hp_member_rows(const struct hp_query *query,
                                                         struct hp_row_range members)
{
    return query->run.members.items + members.first;
}

/* Whether some of the rank's time was recorded in profile mode. */
static inline bool hp_rank_has_totals(const struct hp_rank_row *rank)
{
    return rank->profile_since != 0;
}

/* Loops that declare `rank` or `spent` as a pointer to each row in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define HP_FOR_EACH_RANK(rank, query)                                                              \
    for (const struct hp_rank_row *rank = (query)->run.ranks.items;                                \
         rank != (query)->run.ranks.items + (query)->run.ranks.count; rank++)
#define HP_FOR_EACH_PROFILE_ROW(spent, query, rank)                                                \
    for (const struct hp_profile_row *spent = hp_profile_rows_of(query, rank);                     \
         spent != hp_profile_rows_of(query, rank) + (rank)->profile.count; spent++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
