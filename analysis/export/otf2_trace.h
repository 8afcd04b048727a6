/* What the files of the OTF2 export share. Events are written one location at a time, and the
 * definitions that they refer to at the end. */
#ifndef HP_ANALYSIS_EXPORT_OTF2_TRACE_H
#define HP_ANALYSIS_EXPORT_OTF2_TRACE_H

#include "analysis/export/complete_collectives.h"
#include "analysis/export/flame.h"
#include "analysis/export/names.h"
#include "analysis/export/sorter.h"
#include "runtime/base/string_table.h"

#include <otf2/otf2.h>

enum hp_otf2_attribute {
    HP_OTF2_CALLS,
    HP_OTF2_SENT,
    HP_OTF2_RECEIVED,
    HP_OTF2_BYTES,
    HP_OTF2_UNFINISHED,
    HP_OTF2_CORRELATION,
    HP_OTF2_ATTRIBUTES
};

/* What a region stands for, along with a function or an enum hp_export_gap. */
enum hp_otf2_use {
    HP_OTF2_MEASURED,
    HP_OTF2_SAMPLED,
    HP_OTF2_GAP
};

struct hp_otf2_region {
    enum hp_otf2_use use;
    uint32_t function;
};

struct hp_otf2_location {
    OTF2_StringRef name;
    OTF2_LocationType type;
    OTF2_LocationGroupRef group;
    uint64_t events;
};

/* A rank, or the work that it had on GPUs. */
struct hp_otf2_process {
    const struct hp_rank_row *rank;
    OTF2_LocationGroupRef creator; /* for GPU work, the group of its rank */
};

/* Ranks that are not in the export are left out of every group. */
struct hp_otf2_group {
    HP_ARRAY(uint64_t) members; /* places among the exported ranks */
    struct hp_map member_index; /* a rank of MPI_COMM_WORLD to its place among the members */
};

struct hp_otf2_comm {
    uint32_t object, group;
};

struct hp_otf2_metric {
    OTF2_StringRef name, unit;
};

struct hp_otf2_trace {
    struct hp_export *export;
    const struct hp_run *run;
    enum hp_mpi_role *roles; /* by function */
    OTF2_Archive *archive;
    OTF2_EvtWriter *writer;         /* of the last location, while that is open */
    OTF2_AttributeList *attributes; /* for the next event */
    int64_t first_ns, last_ns;      /* of all events */

    struct hp_string_table texts;

    /* An OTF2 reference is a place in one of these arrays. Each map gives 1 + such a place. */
    struct hp_map string_index, region_index, group_index, comm_index, window_index, metric_index;
    HP_ARRAY(uint32_t) strings; /* offsets in `texts` */
    HP_ARRAY(struct hp_otf2_region) regions;
    HP_ARRAY(struct hp_otf2_group) groups;
    HP_ARRAY(struct hp_otf2_comm) comms;
    HP_ARRAY(OTF2_CommRef) windows; /* each has a communicator of its own, with its name */
    HP_ARRAY(struct hp_otf2_metric) metrics;
    HP_ARRAY(struct hp_otf2_location) locations;
    HP_ARRAY(struct hp_otf2_process) processes;
    HP_ARRAY(uint64_t) main_locations; /* by exported rank */
};

/* ---- otf2_definitions.c: these define a thing on its first use ------------------------------ */

OTF2_StringRef hp_otf2_string(struct hp_otf2_trace *trace, const char *text);
OTF2_RegionRef hp_otf2_region(struct hp_otf2_trace *trace, enum hp_otf2_use use, uint32_t function);
OTF2_CommRef hp_otf2_comm(struct hp_otf2_trace *trace, uint32_t object);
OTF2_RmaWinRef hp_otf2_window(struct hp_otf2_trace *trace, uint32_t object);
OTF2_MetricRef hp_otf2_metric(struct hp_otf2_trace *trace, const char *name, const char *unit);

/* OTF2_UNDEFINED_UINT32 if `rank`, of MPI_COMM_WORLD, is not among its exported members. */
uint32_t hp_otf2_rank_in(const struct hp_otf2_trace *trace, OTF2_CommRef comm, int32_t rank);

void hp_otf2_write_definitions(struct hp_otf2_trace *trace);
void hp_otf2_free_definitions(struct hp_otf2_trace *trace);

/* ---- otf2_mpi.c ----------------------------------------------------------------------------- */

/* Readers pair messages and collectives by their order. One whose other end is missing would shift
 * all later ones, so it is left out. */
struct hp_otf2_mpi {
    struct hp_otf2_trace *trace;
    struct hp_sorter *ends; /* of the messages to write, in the order in which they are written */
    HP_ARRAY(bool) kept;    /* by operation of the current call: whether it is such an end */
    struct hp_complete_collectives collectives;
    uint32_t rank, thread;
    struct hp_map request_index; /* of the thread: a number to 1 + its place */
    HP_ARRAY(struct hp_otf2_request) requests;
    uint64_t request_count;
};

void hp_otf2_mpi_init(struct hp_otf2_mpi *mpi, struct hp_otf2_trace *trace);
void hp_otf2_mpi_deinit(struct hp_otf2_mpi *mpi);

/* Ranks and their threads must come in ascending order. */
void hp_otf2_mpi_begin_thread(struct hp_otf2_mpi *mpi, const struct hp_rank_row *rank,
                              uint32_t thread);

/* Writes what lies between a call's entry and its leaving. */
void hp_otf2_mpi_write(struct hp_otf2_mpi *mpi, const struct hp_export_call *call);

#endif
