/* An OTF2 archive. A rank is a location group, whose locations are its threads, its sub-tracks of
 * regions and its metrics; its GPUs' sub-tracks are another group. */
#include "analysis/export/otf2_trace.h"
#include "analysis/export/subtracks.h"
#include "analysis/export/value_tracks.h"
#include "analysis/text/clean.h"

#include <errno.h>
#include <stdlib.h>

enum {
    CHUNK_BYTES = 256 * 1024,    /* the least that the library takes */
    BYTES_PER_GROUP_MEMBER = 10, /* a group must fit a chunk of definitions */
    CHUNKS_PER_FLUSH = 16,
    MAX_RANKS = (OTF2_CHUNK_SIZE_MAX - 2 * CHUNK_BYTES) / BYTES_PER_GROUP_MEMBER
};

struct open_slice {
    int64_t end_ns;
    OTF2_RegionRef region;
};

struct otf2 {
    struct hp_otf2_trace trace;
    struct hp_otf2_mpi mpi;
    struct hp_export_launches launches;
    const struct hp_rank_row *rank;
    uint32_t thread;
    struct hp_otf2_location next; /* the location that is created by the next event */
    OTF2_LocationGroupRef process, gpus;
    HP_ARRAY(struct open_slice) open;
};

/* The library reports each failure here, so the results of its calls need no check. */
static OTF2_ErrorCode on_error(void *destination, const char *file, uint64_t line,
                               const char *function, OTF2_ErrorCode code, const char *format,
                               va_list arguments)
{
    (void)file, (void)line, (void)function, (void)format, (void)arguments;
    bool from_system = code > OTF2_SUCCESS && code <= OTF2_ERROR_EXDEV;
    if (code != OTF2_WARNING && code != OTF2_DEPRECATED)
        hp_destination_fail(destination, from_system ? errno : EIO);
    return code;
}

static OTF2_FlushType before_flush(void *context, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool final)
{
    (void)context, (void)type, (void)location, (void)caller, (void) final;
    return OTF2_FLUSH;
}

struct chunks {
    void *items[CHUNKS_PER_FLUSH];
    size_t count;
};

/* Refusing a chunk makes the library flush. By itself it would first fill 128 MB. */
static void *allocate_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location,
                            void **own, uint64_t size)
{
    (void)context, (void)type, (void)location;
    if (!*own)
        *own = hp_alloc(1, sizeof(struct chunks));
    struct chunks *chunks = *own;
    if (chunks->count == CHUNKS_PER_FLUSH)
        return NULL;
    return chunks->items[chunks->count++] = hp_alloc(size, 1);
}

static void free_chunks(void *context, OTF2_FileType type, OTF2_LocationRef location, void **own,
                        bool final)
{
    (void)context, (void)type, (void)location, (void) final;
    struct chunks *chunks = *own;
    for (size_t i = 0; chunks && i < chunks->count; i++)
        free(chunks->items[i]);
    free(chunks);
    *own = NULL;
}

static void open_location(struct otf2 *otf2)
{
    struct hp_otf2_trace *trace = &otf2->trace;
    trace->writer = OTF2_Archive_GetEvtWriter(trace->archive, trace->locations.count);
    *HP_PUSH(trace->locations) = otf2->next;
}

/* The writer for an event at that time. */
static OTF2_EvtWriter *writer_at(struct otf2 *otf2, int64_t ns)
{
    struct hp_otf2_trace *trace = &otf2->trace;
    if (!trace->writer && !hp_export_failed(trace->export))
        open_location(otf2);
    trace->first_ns = HP_MIN(trace->first_ns, ns);
    trace->last_ns = HP_MAX(trace->last_ns, ns);
    return trace->writer;
}

static void enter_region(struct otf2 *otf2, OTF2_RegionRef region, int64_t ns)
{
    OTF2_EvtWriter_Enter(writer_at(otf2, ns), otf2->trace.attributes, (OTF2_TimeStamp)ns, region);
}

static void leave_region(struct otf2 *otf2, OTF2_RegionRef region, int64_t ns)
{
    OTF2_EvtWriter_Leave(writer_at(otf2, ns), otf2->trace.attributes, (OTF2_TimeStamp)ns, region);
}

static void leave_slices_until(struct otf2 *otf2, int64_t ns)
{
    while (otf2->open.count && otf2->open.items[otf2->open.count - 1].end_ns <= ns) {
        struct open_slice slice = otf2->open.items[--otf2->open.count];
        leave_region(otf2, slice.region, slice.end_ns);
    }
}

static void close_location(struct otf2 *otf2)
{
    struct hp_otf2_trace *trace = &otf2->trace;
    leave_slices_until(otf2, INT64_MAX);
    if (!trace->writer)
        return;
    OTF2_EvtWriter_GetNumberOfEvents(trace->writer,
                                     &trace->locations.items[trace->locations.count - 1].events);
    OTF2_Archive_CloseEvtWriter(trace->archive, trace->writer);
    trace->writer = NULL;
}

static void plan_location(struct otf2 *otf2, const char *name, OTF2_LocationType type,
                          OTF2_LocationGroupRef group)
{
    close_location(otf2);
    otf2->next = (struct hp_otf2_location){
        .name = hp_otf2_string(&otf2->trace, name), .type = type, .group = group};
}

static void add_attribute(struct otf2 *otf2, enum hp_otf2_attribute attribute, uint64_t value)
{
    OTF2_AttributeList_AddUint64(otf2->trace.attributes, attribute, value);
}

static void enter(void *context, uint32_t function, int64_t ns)
{
    struct otf2 *otf2 = context;
    enter_region(otf2, hp_otf2_region(&otf2->trace, HP_OTF2_SAMPLED, function), ns);
}

static void leave(void *context, uint32_t function, int64_t ns)
{
    struct otf2 *otf2 = context;
    leave_region(otf2, hp_otf2_region(&otf2->trace, HP_OTF2_SAMPLED, function), ns);
}

static void write_gap(void *context, enum hp_export_gap gap, int64_t begin_ns, int64_t end_ns)
{
    struct otf2 *otf2 = context;
    OTF2_RegionRef region = hp_otf2_region(&otf2->trace, HP_OTF2_GAP, gap);
    enter_region(otf2, region, begin_ns);
    leave_region(otf2, region, end_ns);
}

static void write_call(void *context, const struct hp_export_call *call)
{
    struct otf2 *otf2 = context;
    OTF2_RegionRef region = hp_otf2_region(&otf2->trace, HP_OTF2_MEASURED, call->function);
    if (call->calls != 1)
        add_attribute(otf2, HP_OTF2_CALLS, call->calls);
    if (call->event->unfinished)
        add_attribute(otf2, HP_OTF2_UNFINISHED, 1);
    /* OTF2 has no record for a launch. */
    uint64_t correlation = hp_export_launches_add(&otf2->launches, otf2->thread, call);
    if (correlation)
        add_attribute(otf2, HP_OTF2_CORRELATION, correlation);
    enter_region(otf2, region, call->begin_ns);
    hp_otf2_mpi_write(&otf2->mpi, call);
    leave_region(otf2, region, call->end_ns);
}

static void write_slice(struct otf2 *otf2, const struct hp_slice *slice, uint64_t bytes,
                        bool unfinished, uint64_t correlation)
{
    leave_slices_until(otf2, slice->begin_ns);
    if (correlation)
        add_attribute(otf2, HP_OTF2_CORRELATION, correlation);
    if (slice->began_earlier)
        add_attribute(otf2, HP_OTF2_CALLS, 0);
    if (bytes)
        add_attribute(otf2, HP_OTF2_BYTES, bytes);
    if (unfinished)
        add_attribute(otf2, HP_OTF2_UNFINISHED, 1);
    OTF2_RegionRef region = hp_otf2_region(&otf2->trace, HP_OTF2_MEASURED, slice->function);
    enter_region(otf2, region, slice->begin_ns);
    *HP_PUSH(otf2->open) = (struct open_slice){.end_ns = slice->end_ns, .region = region};
}

static void write_region(void *context, const struct hp_region_slice *cut)
{
    write_slice(context, &cut->slice, cut->region.bytes, cut->region.shape == HP_REGION_NO_END, 0);
}

static void write_work(void *context, const struct hp_gpu_slice *work)
{
    const struct hp_gpu_row *row = &work->item.row;
    write_slice(context, &work->slice, row->kind == HP_GPU_FAULT ? 0 : row->bytes, false,
                work->launch.id);
}

static OTF2_LocationGroupRef add_process(struct otf2 *otf2, OTF2_LocationGroupRef creator)
{
    *HP_PUSH(otf2->trace.processes) =
        (struct hp_otf2_process){.rank = otf2->rank, .creator = creator};
    return (OTF2_LocationGroupRef)otf2->trace.processes.count - 1;
}

static void open_region_subtrack(void *context, const char *name)
{
    struct otf2 *otf2 = context;
    plan_location(otf2, name, OTF2_LOCATION_TYPE_CPU_THREAD, otf2->process);
}

static void open_gpu_subtrack(void *context, const char *name)
{
    struct otf2 *otf2 = context;
    if (otf2->gpus == OTF2_UNDEFINED_LOCATION_GROUP)
        otf2->gpus = add_process(otf2, otf2->process);
    plan_location(otf2, name, OTF2_LOCATION_TYPE_ACCELERATOR_STREAM, otf2->gpus);
}

static void write_point(void *context, const struct hp_track_point *point)
{
    struct otf2 *otf2 = context;
    OTF2_EvtWriter_Metric(writer_at(otf2, point->ns), NULL, (OTF2_TimeStamp)point->ns,
                          hp_otf2_metric(&otf2->trace, point->name, point->unit), 1,
                          &(OTF2_Type){OTF2_TYPE_DOUBLE},
                          &(OTF2_MetricValue){.floating_point = point->value});
}

/* Communicators know a rank by the location of its main thread, so that one always exists. */
static void plan_main_location(struct otf2 *otf2, const char *name)
{
    plan_location(otf2, name, OTF2_LOCATION_TYPE_CPU_THREAD, otf2->process);
    *HP_PUSH(otf2->trace.main_locations) = otf2->trace.locations.count;
    open_location(otf2);
}

static void write_threads(struct otf2 *otf2, const struct hp_rank_trace *rank_trace)
{
    const struct hp_rank_row *rank = rank_trace->row;
    if (rank->main_thread >= rank->threads.count)
        plan_main_location(otf2, "main");
    for (uint32_t thread = 0; thread < rank->threads.count; thread++) {
        char *name = hp_export_thread_name(otf2->trace.run, rank, thread);
        if (thread == rank->main_thread)
            plan_main_location(otf2, name);
        else
            plan_location(otf2, name, OTF2_LOCATION_TYPE_CPU_THREAD, otf2->process);
        free(name);
        otf2->thread = thread;
        hp_otf2_mpi_begin_thread(&otf2->mpi, rank, thread);
        hp_flame_walk(otf2->trace.export, rank_trace, thread,
                      &(struct hp_flame_visitor){.enter = enter,
                                                 .leave = leave,
                                                 .call = write_call,
                                                 .gap = write_gap,
                                                 .context = otf2});
    }
}

static void write_rank(void *context, const struct hp_rank_trace *rank_trace)
{
    struct otf2 *otf2 = context;
    struct hp_export *export = otf2->trace.export;
    otf2->rank = rank_trace->row;
    otf2->process = add_process(otf2, OTF2_UNDEFINED_LOCATION_GROUP);
    otf2->gpus = OTF2_UNDEFINED_LOCATION_GROUP;
    write_threads(otf2, rank_trace);
    hp_subtracks_visit_regions(export, rank_trace,
                               &(struct hp_subtrack_visitor){.open = open_region_subtrack,
                                                             .region = write_region,
                                                             .context = otf2});
    hp_subtracks_visit_gpu(&otf2->launches, rank_trace->row,
                           &(struct hp_subtrack_visitor){
                               .open = open_gpu_subtrack, .work = write_work, .context = otf2});
    plan_location(otf2, "metrics", OTF2_LOCATION_TYPE_METRIC, otf2->process);
    hp_value_tracks_visit_closed(export, rank_trace->row, write_point, otf2);
    close_location(otf2);
}

static OTF2_Archive *open_archive(const struct hp_export *export)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = before_flush};
    static const OTF2_MemoryCallbacks memory = {.otf2_allocate = allocate_chunk,
                                                .otf2_free_all = free_chunks};
    uint64_t definition_bytes =
        2 * CHUNK_BYTES + export->query->run.ranks.count * BYTES_PER_GROUP_MEMBER;
    OTF2_Archive *archive = OTF2_Archive_Open(export->destination->temporary_path, HP_ARCHIVE_NAME,
                                              OTF2_FILEMODE_WRITE, CHUNK_BYTES, definition_bytes,
                                              OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
    OTF2_Archive_SetMemoryCallbacks(archive, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    OTF2_Archive_SetCreator(archive, "hprof " HP_VERSION);
    char *command = hp_text_clean(hp_query_text(export->query, hp_summary(export->query)->command));
    char *description =
        hp_format("%.1000s%s", command, hp_summary(export->query)->complete ? "" : " (incomplete)");
    OTF2_Archive_SetDescription(archive, description);
    free(description);
    free(command);
    OTF2_Archive_OpenEvtFiles(archive);
    return archive;
}

int hp_export_otf2(struct hp_export *export, struct hp_error *err)
{
    if (export->query->run.ranks.count > MAX_RANKS)
        return hp_fail(err, "OTF2 holds at most %d ranks; choose some with --ranks", MAX_RANKS);
    OTF2_Error_RegisterCallback(on_error, export->destination);
    struct otf2 otf2 = {.trace = {.export = export,
                                  .run = export->run,
                                  .roles = hp_export_mpi_roles(export->run),
                                  .archive = open_archive(export),
                                  .attributes = OTF2_AttributeList_New(),
                                  .first_ns = INT64_MAX},
                        .launches.export = export};
    struct hp_otf2_trace *trace = &otf2.trace;
    hp_otf2_mpi_init(&otf2.mpi, trace);
    hp_export_ranks(export, write_rank, &otf2);
    hp_otf2_mpi_deinit(&otf2.mpi);
    OTF2_Archive_CloseEvtFiles(trace->archive);
    if (!hp_export_failed(export))
        hp_otf2_write_definitions(trace);
    OTF2_Archive_Close(trace->archive);
    OTF2_AttributeList_Delete(trace->attributes);
    hp_otf2_free_definitions(trace);
    free(trace->roles);
    free(otf2.open.items);
    return hp_destination_check(export->destination, err);
}
