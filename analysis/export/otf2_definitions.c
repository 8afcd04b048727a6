#include "analysis/export/otf2_trace.h"

#include "analysis/text/clean.h"

#include <stdlib.h>
#include <string.h>

enum {
    NS_PER_SECOND = 1000000000,
    MAX_STRING_BYTES = 64 * 1024, /* well within a chunk of definitions */
    ALL_LOCATIONS_GROUP = 0,      /* the communicators' groups follow */
    MACHINE_NODE = 0              /* the hosts follow */
};

OTF2_StringRef hp_otf2_string(struct hp_otf2_trace *trace, const char *text)
{
    uint32_t offset = hp_string_table_add(&trace->texts, text);
    uint64_t *known = hp_map_at(&trace->string_index, offset);
    if (!*known) {
        *HP_PUSH(trace->strings) = offset;
        *known = trace->strings.count;
    }
    return (OTF2_StringRef)(*known - 1);
}

OTF2_RegionRef hp_otf2_region(struct hp_otf2_trace *trace, enum hp_otf2_use use, uint32_t function)
{
    uint64_t *known = hp_map_at(&trace->region_index, hp_key_of(use, function));
    if (!*known) {
        *HP_PUSH(trace->regions) = (struct hp_otf2_region){.use = use, .function = function};
        *known = trace->regions.count;
    }
    return (OTF2_RegionRef)(*known - 1);
}

OTF2_MetricRef hp_otf2_metric(struct hp_otf2_trace *trace, const char *name, const char *unit)
{
    struct hp_otf2_metric metric = {.name = hp_otf2_string(trace, name)};
    metric.unit = hp_otf2_string(trace, unit);
    uint64_t *known = hp_map_at(&trace->metric_index, hp_key_of(metric.name, metric.unit));
    if (!*known) {
        *HP_PUSH(trace->metrics) = metric;
        *known = trace->metrics.count;
    }
    return (OTF2_MetricRef)(*known - 1);
}

static int compare_with_rank(const void *rank, const void *row)
{
    return HP_COMPARE(*(const int64_t *)rank, ((const struct hp_rank_row *)row)->rank);
}

static struct hp_otf2_group make_group(const struct hp_query *query,
                                       const struct hp_member_row *rows, size_t count)
{
    struct hp_otf2_group group = {0};
    for (const struct hp_member_row *row = rows; row < rows + count; row++) {
        for (int64_t i = 0; row->first >= 0 && i < row->count; i++) {
            int64_t rank = row->first + i * row->stride;
            const struct hp_rank_row *found =
                bsearch(&rank, query->run.ranks.items, query->run.ranks.count, sizeof *found,
                        compare_with_rank);
            if (!found || hp_map_find(&group.member_index, (uint64_t)rank))
                continue;
            *hp_map_at(&group.member_index, (uint64_t)rank) = group.members.count;
            *HP_PUSH(group.members) = (uint64_t)(found - query->run.ranks.items);
        }
    }
    return group;
}

OTF2_CommRef hp_otf2_comm(struct hp_otf2_trace *trace, uint32_t object)
{
    uint64_t *known = hp_map_at(&trace->comm_index, object);
    if (*known)
        return (OTF2_CommRef)(*known - 1);
    struct hp_row_range members = trace->run->objects.items[object].members;
    const struct hp_member_row *rows = trace->run->members.items + members.first;
    uint64_t *group =
        hp_map_at(&trace->group_index, hp_hash_bytes(rows, members.count * sizeof *rows));
    if (!*group) {
        *HP_PUSH(trace->groups) = make_group(trace->export->query, rows, members.count);
        *group = trace->groups.count;
    }
    *HP_PUSH(trace->comms) =
        (struct hp_otf2_comm){.object = object, .group = (uint32_t)(*group - 1)};
    *known = trace->comms.count;
    return (OTF2_CommRef)(*known - 1);
}

OTF2_RmaWinRef hp_otf2_window(struct hp_otf2_trace *trace, uint32_t object)
{
    uint64_t *known = hp_map_at(&trace->window_index, object);
    if (!*known) {
        *HP_PUSH(trace->windows) = hp_otf2_comm(trace, object);
        *known = trace->windows.count;
    }
    return (OTF2_RmaWinRef)(*known - 1);
}

uint32_t hp_otf2_rank_in(const struct hp_otf2_trace *trace, OTF2_CommRef comm, int32_t rank)
{
    const struct hp_otf2_group *group = &trace->groups.items[trace->comms.items[comm].group];
    const uint64_t *place = hp_map_find(&group->member_index, (uint64_t)rank);
    return place ? (uint32_t)*place : OTF2_UNDEFINED_UINT32;
}

struct definition_writer {
    struct hp_otf2_trace *trace;
    OTF2_GlobalDefWriter *writer;
    size_t strings; /* written so far */
};

/* A string must be defined before anything that refers to it. */
static OTF2_StringRef define_string(struct definition_writer *definitions, const char *text)
{
    struct hp_otf2_trace *trace = definitions->trace;
    OTF2_StringRef string = hp_otf2_string(trace, text);
    for (; definitions->strings < trace->strings.count; definitions->strings++) {
        uint32_t offset = trace->strings.items[definitions->strings];
        char *cut =
            hp_format("%.*s", MAX_STRING_BYTES, hp_string_table_text(&trace->texts, offset));
        char *clean = hp_text_clean(cut);
        OTF2_GlobalDefWriter_WriteString(definitions->writer, (OTF2_StringRef)definitions->strings,
                                         clean);
        free(clean);
        free(cut);
    }
    return string;
}

static void define_attributes(struct definition_writer *definitions)
{
    static const char *const texts[HP_OTF2_ATTRIBUTES][2] = {
        [HP_OTF2_CALLS] = {"calls", "How many calls this counts for, if not one"},
        [HP_OTF2_SENT] = {"bytes_sent", "Those that are in no record of their own"},
        [HP_OTF2_RECEIVED] = {"bytes_received", "Those that are in no record of their own"},
        [HP_OTF2_BYTES] = {"bytes", "Of a GPU's copy or allocation, or of an NCCL call"},
        [HP_OTF2_UNFINISHED] = {"unfinished", "Its end was not recorded"},
        [HP_OTF2_CORRELATION] = {"correlation", "The same in a CUDA call and in its work on a GPU"},
    };
    for (OTF2_AttributeRef i = 0; i < HP_OTF2_ATTRIBUTES; i++) {
        OTF2_StringRef name = define_string(definitions, texts[i][0]);
        OTF2_GlobalDefWriter_WriteAttribute(definitions->writer, i, name,
                                            define_string(definitions, texts[i][1]),
                                            OTF2_TYPE_UINT64);
    }
}

static void define_system(struct definition_writer *definitions)
{
    const struct hp_otf2_trace *trace = definitions->trace;
    const struct hp_run *run = trace->run;
    OTF2_StringRef machine = define_string(definitions, "machine"),
                   node = define_string(definitions, "node");
    OTF2_GlobalDefWriter_WriteSystemTreeNode(definitions->writer, MACHINE_NODE, machine, machine,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    OTF2_SystemTreeNodeRef *nodes = hp_alloc(run->hosts.count, sizeof *nodes), last = MACHINE_NODE;
    for (OTF2_LocationGroupRef i = 0; i < trace->processes.count; i++) {
        const struct hp_otf2_process *process = &trace->processes.items[i];
        uint32_t host = process->rank->host;
        if (nodes[host] == MACHINE_NODE) {
            nodes[host] = ++last;
            OTF2_StringRef name =
                define_string(definitions, hp_run_text(run, run->hosts.items[host].name));
            OTF2_GlobalDefWriter_WriteSystemTreeNode(definitions->writer, last, name, node,
                                                     MACHINE_NODE);
        }
        bool is_gpu = process->creator != OTF2_UNDEFINED_LOCATION_GROUP;
        char *name = hp_format("%srank %d", is_gpu ? "GPUs of " : "", process->rank->rank);
        OTF2_GlobalDefWriter_WriteLocationGroup(
            definitions->writer, i, define_string(definitions, name),
            is_gpu ? OTF2_LOCATION_GROUP_TYPE_ACCELERATOR : OTF2_LOCATION_GROUP_TYPE_PROCESS,
            nodes[host], process->creator);
        free(name);
    }
    free(nodes);
    for (size_t i = 0; i < trace->locations.count; i++) {
        const struct hp_otf2_location *location = &trace->locations.items[i];
        OTF2_GlobalDefWriter_WriteLocation(definitions->writer, i, location->name, location->type,
                                           location->events, location->group);
    }
}

static OTF2_RegionRole mpi_region_role(enum hp_mpi_role role)
{
    switch (role) {
    case HP_MPI_OTHER:
    case HP_MPI_START_OR_WAIT:
        return OTF2_REGION_ROLE_FUNCTION;
    case HP_MPI_POINT_TO_POINT:
        return OTF2_REGION_ROLE_POINT2POINT;
    case HP_MPI_FILE:
        return OTF2_REGION_ROLE_FILE_IO;
    case HP_MPI_PUT:
    case HP_MPI_GET:
    case HP_MPI_ACCUMULATE:
    case HP_MPI_FETCH_AND_ACCUMULATE:
    case HP_MPI_COMPARE_AND_SWAP:
        return OTF2_REGION_ROLE_RMA;
    case HP_MPI_BARRIER:
        return OTF2_REGION_ROLE_BARRIER;
    case HP_MPI_BCAST:
    case HP_MPI_SCATTER:
    case HP_MPI_SCATTERV:
        return OTF2_REGION_ROLE_COLL_ONE2ALL;
    case HP_MPI_GATHER:
    case HP_MPI_GATHERV:
    case HP_MPI_REDUCE:
        return OTF2_REGION_ROLE_COLL_ALL2ONE;
    case HP_MPI_NEIGHBOUR:
    case HP_MPI_SCAN:
    case HP_MPI_EXSCAN:
        return OTF2_REGION_ROLE_COLL_OTHER;
    default:
        return OTF2_REGION_ROLE_COLL_ALL2ALL;
    }
}

static OTF2_Paradigm paradigm_of(enum hp_frame_kind kind)
{
    switch (kind) {
    case HP_FRAME_MPI:
        return OTF2_PARADIGM_MPI;
    case HP_FRAME_HPROF:
        return OTF2_PARADIGM_MEASUREMENT_SYSTEM;
    case HP_FRAME_CUDA:
    case HP_FRAME_GPU:
        return OTF2_PARADIGM_CUDA;
    case HP_FRAME_OPENMP:
        return OTF2_PARADIGM_OPENMP;
    case HP_FRAME_REGION:
        return OTF2_PARADIGM_USER;
    default:
        return OTF2_PARADIGM_NONE;
    }
}

static void define_region(struct definition_writer *definitions, OTF2_RegionRef number)
{
    const struct hp_otf2_trace *trace = definitions->trace;
    struct hp_otf2_region region = trace->regions.items[number];
    OTF2_StringRef empty_string = define_string(definitions, "");
    if (region.use == HP_OTF2_GAP) {
        OTF2_StringRef name = define_string(definitions, hp_export_gap_names[region.function]);
        OTF2_GlobalDefWriter_WriteRegion(definitions->writer, number, name, name, empty_string,
                                         OTF2_REGION_ROLE_ARTIFICIAL, OTF2_PARADIGM_NONE,
                                         OTF2_REGION_FLAG_NONE, empty_string, 0, 0);
        return;
    }
    const struct hp_function_row *function = &trace->run->functions.items[region.function];
    OTF2_StringRef name = define_string(definitions, hp_run_text(trace->run, function->name));
    OTF2_StringRef full_name =
        define_string(definitions, hp_run_text(trace->run, function->full_name));
    OTF2_StringRef module = define_string(definitions, hp_run_text(trace->run, function->module));
    bool sampled = region.use == HP_OTF2_SAMPLED;
    OTF2_GlobalDefWriter_WriteRegion(
        definitions->writer, number, name, full_name, module,
        mpi_region_role(sampled ? HP_MPI_OTHER : trace->roles[region.function]),
        sampled ? OTF2_PARADIGM_SAMPLING : paradigm_of(function->kind), OTF2_REGION_FLAG_NONE,
        empty_string, 0, 0);
}

/* OTF2 wants a communicator's members as places in the group of all locations. ViTE 1.2 ignores
 * such groups, and then draws no messages; it wants the locations themselves. */
static void define_group(struct definition_writer *definitions, uint32_t number)
{
    const struct hp_otf2_trace *trace = definitions->trace;
    const struct hp_otf2_group *group = &trace->groups.items[number];
    bool direct = trace->export->options->vite;
    uint64_t *members = hp_alloc(group->members.count, sizeof *members);
    for (size_t i = 0; i < group->members.count; i++) {
        uint64_t place = group->members.items[i];
        members[i] = direct ? trace->main_locations.items[place] : place;
    }
    OTF2_StringRef empty_string = define_string(definitions, "");
    OTF2_GlobalDefWriter_WriteGroup(
        definitions->writer, ALL_LOCATIONS_GROUP + 1 + number, empty_string,
        direct ? OTF2_GROUP_TYPE_COMM_LOCATIONS : OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
        OTF2_GROUP_FLAG_NONE, (uint32_t)group->members.count, members);
    free(members);
}

static void define_comms(struct definition_writer *definitions)
{
    const struct hp_otf2_trace *trace = definitions->trace;
    if (!trace->comms.count)
        return;
    OTF2_GlobalDefWriter_WriteParadigm(definitions->writer, OTF2_PARADIGM_MPI,
                                       define_string(definitions, "MPI"),
                                       OTF2_PARADIGM_CLASS_PROCESS);
    OTF2_StringRef empty_string = define_string(definitions, "");
    OTF2_GlobalDefWriter_WriteGroup(definitions->writer, ALL_LOCATIONS_GROUP, empty_string,
                                    OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI,
                                    OTF2_GROUP_FLAG_NONE, (uint32_t)trace->main_locations.count,
                                    trace->main_locations.items);
    for (uint32_t i = 0; i < trace->groups.count; i++)
        define_group(definitions, i);
    for (OTF2_CommRef i = 0; i < trace->comms.count; i++) {
        char *name = hp_export_object_name(trace->run, trace->comms.items[i].object);
        OTF2_GlobalDefWriter_WriteComm(definitions->writer, i, define_string(definitions, name),
                                       ALL_LOCATIONS_GROUP + 1 + trace->comms.items[i].group,
                                       OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
        free(name);
    }
}

static void define_windows(struct definition_writer *definitions)
{
    const struct hp_otf2_trace *trace = definitions->trace;
    for (OTF2_RmaWinRef i = 0; i < trace->windows.count; i++) {
        OTF2_CommRef comm = trace->windows.items[i];
        char *name = hp_export_object_name(trace->run, trace->comms.items[comm].object);
        OTF2_GlobalDefWriter_WriteRmaWin(definitions->writer, i, define_string(definitions, name),
                                         comm, OTF2_RMA_WIN_FLAG_NONE);
        free(name);
    }
}

static void define_metrics(struct definition_writer *definitions)
{
    for (OTF2_MetricRef i = 0; i < definitions->trace->metrics.count; i++) {
        struct hp_otf2_metric metric = definitions->trace->metrics.items[i];
        OTF2_GlobalDefWriter_WriteMetricMember(definitions->writer, i, metric.name, metric.name,
                                               OTF2_METRIC_TYPE_OTHER, OTF2_METRIC_ABSOLUTE_NEXT,
                                               OTF2_TYPE_DOUBLE, OTF2_BASE_DECIMAL, 0, metric.unit);
        OTF2_GlobalDefWriter_WriteMetricClass(
            definitions->writer, i, 1, &i, OTF2_METRIC_ASYNCHRONOUS, OTF2_RECORDER_KIND_ABSTRACT);
    }
}

/* Readers look for a file of definitions for each location, even if it has none. */
static void write_local_definitions(struct hp_otf2_trace *trace)
{
    OTF2_Archive_OpenDefFiles(trace->archive);
    for (size_t i = 0; i < trace->locations.count && !hp_export_failed(trace->export); i++)
        OTF2_Archive_CloseDefWriter(trace->archive, OTF2_Archive_GetDefWriter(trace->archive, i));
    OTF2_Archive_CloseDefFiles(trace->archive);
}

void hp_otf2_write_definitions(struct hp_otf2_trace *trace)
{
    write_local_definitions(trace);
    struct definition_writer definitions = {
        .trace = trace, .writer = OTF2_Archive_GetGlobalDefWriter(trace->archive)};
    int64_t first_ns = HP_MIN(trace->first_ns, trace->last_ns);
    OTF2_GlobalDefWriter_WriteClockProperties(definitions.writer, NS_PER_SECOND, (uint64_t)first_ns,
                                              (uint64_t)(trace->last_ns - first_ns),
                                              OTF2_UNDEFINED_TIMESTAMP);
    define_attributes(&definitions);
    define_system(&definitions);
    for (OTF2_RegionRef i = 0; i < trace->regions.count; i++)
        define_region(&definitions, i);
    define_comms(&definitions);
    define_windows(&definitions);
    define_metrics(&definitions);
}

void hp_otf2_free_definitions(struct hp_otf2_trace *trace)
{
    hp_string_table_deinit(&trace->texts);
    for (size_t i = 0; i < trace->groups.count; i++) {
        free(trace->groups.items[i].members.items);
        hp_map_deinit(&trace->groups.items[i].member_index);
    }
    hp_map_deinit(&trace->string_index);
    hp_map_deinit(&trace->region_index);
    hp_map_deinit(&trace->group_index);
    hp_map_deinit(&trace->comm_index);
    hp_map_deinit(&trace->window_index);
    hp_map_deinit(&trace->metric_index);
    free(trace->strings.items);
    free(trace->regions.items);
    free(trace->groups.items);
    free(trace->comms.items);
    free(trace->windows.items);
    free(trace->metrics.items);
    free(trace->locations.items);
    free(trace->processes.items);
    free(trace->main_locations.items);
}
