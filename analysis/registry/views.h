/* The list of all views, in the order in which `hprof-report --help` shows them. */
#ifndef HP_ANALYSIS_REGISTRY_VIEWS_H
#define HP_ANALYSIS_REGISTRY_VIEWS_H

#include "analysis/profile/view.h"

#define HP_VIEWS(X)                                                                                \
    X(hp_summary_view)                                                                             \
    X(hp_verdict_view)                                                                             \
    X(hp_waits_view)                                                                               \
    X(hp_causes_view)                                                                              \
    X(hp_critical_path_view)                                                                       \
    X(hp_efficiency_view)                                                                          \
    X(hp_what_if_view)                                                                             \
    X(hp_periods_view)                                                                             \
    X(hp_steps_view)                                                                               \
    X(hp_hosts_view)                                                                               \
    X(hp_ranks_view)                                                                               \
    X(hp_imbalance_view)                                                                           \
    X(hp_flat_view)                                                                                \
    X(hp_callgraph_view)                                                                           \
    X(hp_tree_view)                                                                                \
    X(hp_callers_view)                                                                             \
    X(hp_lines_view)                                                                               \
    X(hp_source_view)                                                                              \
    X(hp_mpi_view)                                                                                 \
    X(hp_mpi_sites_view)                                                                           \
    X(hp_messages_view)                                                                            \
    X(hp_message_sizes_view)                                                                       \
    X(hp_one_sided_view)                                                                           \
    X(hp_communicators_view)                                                                       \
    X(hp_osrt_view)                                                                                \
    X(hp_osrt_sites_view)                                                                          \
    X(hp_openmp_view)                                                                              \
    X(hp_threads_view)                                                                             \
    X(hp_cores_view)                                                                               \
    X(hp_memory_view)                                                                              \
    X(hp_memory_timeline_view)                                                                     \
    X(hp_io_view)                                                                                  \
    X(hp_gpu_api_view)                                                                             \
    X(hp_gpu_kernels_view)                                                                         \
    X(hp_gpu_copies_view)                                                                          \
    X(hp_gpu_memory_view)                                                                          \
    X(hp_gpu_idle_view)                                                                            \
    X(hp_gpu_gaps_view)                                                                            \
    X(hp_counters_view)                                                                            \
    X(hp_counter_rates_view)                                                                       \
    X(hp_counter_tree_view)                                                                        \
    X(hp_counter_ranks_view)                                                                       \
    X(hp_counter_regions_view)                                                                     \
    X(hp_counter_imbalance_view)                                                                   \
    X(hp_counter_timeline_view)                                                                    \
    X(hp_kernel_view)                                                                              \
    X(hp_gpu_occupancy_view)                                                                       \
    X(hp_gpu_metrics_view)                                                                         \
    X(hp_gpu_roofline_view)                                                                        \
    X(hp_gpu_stalls_view)                                                                          \
    X(hp_gpu_lines_view)                                                                           \
    X(hp_gpu_activity_view)                                                                        \
    X(hp_regions_view)                                                                             \
    X(hp_timeline_view)                                                                            \
    X(hp_overhead_view)                                                                            \
    X(hp_hangs_view)                                                                               \
    X(hp_clocks_view)

#define HP_DECLARE_VIEW(view) extern const struct hp_view view;
HP_VIEWS(HP_DECLARE_VIEW)

extern const struct hp_view *const hp_views[]; /* NULL ends it */

/* Ignores case, and takes '_' for '-'. NULL if there is none. */
const struct hp_view *hp_view_find(const char *name);

#endif
