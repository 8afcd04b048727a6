/* Nodes grouped by their place in the source, whatever path led there. */
#ifndef HP_ANALYSIS_PROFILE_SITES_H
#define HP_ANALYSIS_PROFILE_SITES_H

#include "analysis/profile/call_tree.h"

struct hp_site {
    uint32_t function;
    uint32_t caller;  /* of an MPI call, else HP_NONE */
    const char *file; /* "" if unknown */
    uint32_t line;    /* 0 if unknown */
    int64_t self_ns;
    uint64_t calls, samples, sent, received;
};

#define HP_NO_SITE ((struct hp_site){.function = HP_NONE, .caller = HP_NONE, .file = ""})

struct hp_sites {
    HP_ARRAY(struct hp_site) all;
    struct hp_order by_time;
    uint32_t *site_of_node; /* HP_NONE for a node that has none */
};

/* The lines that call MPI functions. */
void hp_sites_init_mpi(struct hp_sites *sites, const struct hp_call_tree *tree);
/* The lines of code that took time themselves. */
void hp_sites_init_code(struct hp_sites *sites, const struct hp_call_tree *tree);
void hp_sites_deinit(struct hp_sites *sites);

/* Where a node is, with no time or counts: for an intercepted call, that is in its caller, above
 * any MPI wrapper of the application's own. */
struct hp_site hp_site_of_node(const struct hp_query *query, uint32_t node);

/* The line, or HP_UNKNOWN. */
static inline int64_t hp_site_line(const struct hp_site *site)
{
    return site->line ? (int64_t)site->line : HP_UNKNOWN;
}

/* Orders by location, ignoring time and counts. */
int hp_site_compare(const struct hp_site *a, const struct hp_site *b);

/* "MPI_Recv at solver.c:88 (exchange)", or as much of that as is known. The caller frees it. */
char *hp_site_describe(const struct hp_site *site, const struct hp_call_tree *tree);

#endif
