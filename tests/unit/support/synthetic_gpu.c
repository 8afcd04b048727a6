#include "tests/unit/support/synthetic_gpu.h"

#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <stdlib.h>
#include <string.h>

static struct {
    struct hp_query *query;
    struct hp_call_tree tree;
    struct hp_view_context context;
    HP_ARRAY(struct hp_table *) tables;
    HP_ARRAY(char *) texts;
} current;

static struct hp_path_row frame_of(struct synthetic_rank *rank, char *frame, uint32_t parent)
{
    static const char *const marks[HP_FRAME_KINDS] = {[HP_FRAME_CUDA] = "cuda:",
                                                      [HP_FRAME_GPU] = "gpu:",
                                                      [HP_FRAME_REGION] = "region:",
                                                      [HP_FRAME_OS] = "os:",
                                                      [HP_FRAME_OPENMP] = "omp:"};
    for (uint32_t kind = 0; kind < HP_FRAME_KINDS; kind++)
        if (marks[kind] && strncmp(frame, marks[kind], strlen(marks[kind])) == 0)
            return (struct hp_path_row){hp_writer_string(rank->writer, frame + strlen(marks[kind])),
                                        parent, HP_NONE, kind};
    char *offset = strchr(frame, '!');
    if (!offset)
        return (struct hp_path_row){hp_writer_string(rank->writer, frame), parent, HP_NONE,
                                    strncmp(frame, "MPI_", 4) ? HP_FRAME_LABEL : HP_FRAME_MPI};
    *offset++ = '\0';
    struct hp_module_row module = {.path = hp_writer_string(rank->writer, frame)};
    return (struct hp_path_row){strtoull(offset, NULL, 16), parent,
                                hp_writer_append(rank->writer, HP_TABLE_MODULES, &module, 1),
                                HP_FRAME_CODE};
}

uint32_t synthetic_frames(struct synthetic_rank *rank, const char *frames)
{
    uint32_t path = HP_NONE;
    char *copy = hp_strdup(frames), *rest = NULL;
    for (char *frame = strtok_r(copy, ";", &rest); frame; frame = strtok_r(NULL, ";", &rest)) {
        struct hp_path_row row = frame_of(rank, frame, path);
        path = hp_writer_append(rank->writer, HP_TABLE_PATHS, &row, 1);
    }
    free(copy);
    return path;
}

void synthetic_device(struct synthetic_rank *rank, uint32_t number, const char *uuid)
{
    struct hp_device_row row = {.number = number, .name = hp_writer_string(rank->writer, "H100")};
    row.uuid = hp_writer_string(rank->writer, uuid);
    hp_writer_device(rank->writer, &row);
}

struct hp_gpu_row synthetic_work(const struct synthetic_rank *rank, enum hp_gpu_kind kind,
                                 uint32_t path, int64_t begin_ns, int64_t length_ns)
{
    return (struct hp_gpu_row){.begin = synthetic_ticks(rank, begin_ns),
                               .end = synthetic_ticks(rank, begin_ns + length_ns),
                               .path = path,
                               .region = HP_NONE,
                               .kind = kind};
}

void synthetic_kernel(struct synthetic_rank *rank, const char *frames, int64_t begin_ns,
                      int64_t length_ns)
{
    struct hp_gpu_row row =
        synthetic_work(rank, HP_GPU_KERNEL, synthetic_frames(rank, frames), begin_ns, length_ns);
    hp_writer_gpu(rank->writer, &row);
}

void synthetic_call(struct synthetic_rank *rank, const char *frames, int64_t begin_ns,
                    int64_t length_ns)
{
    synthetic_event(rank, 0, HP_EVENT_CALL, synthetic_frames(rank, frames), begin_ns, length_ns);
}

void synthetic_context_end(void)
{
    for (size_t i = 0; i < current.tables.count; i++) {
        hp_table_deinit(current.tables.items[i]);
        free(current.tables.items[i]);
    }
    for (size_t i = 0; i < current.texts.count; i++)
        free(current.texts.items[i]);
    free(current.tables.items);
    free(current.texts.items);
    hp_call_tree_deinit(&current.tree);
    hp_query_destroy(current.query);
    memset(&current, 0, sizeof current);
}

const struct hp_view_context *synthetic_context(const char *folder,
                                                const struct hp_selection *selection)
{
    static const struct hp_selection all = {.to_ns = INT64_MAX};
    struct hp_error err;
    synthetic_context_end();
    char *path =
        hp_merge_ensure(&(struct hp_merge_request){.run = folder, .command = "test"}, &err);
    current.query = path ? hp_query_load(path, selection ? selection : &all, &err) : NULL;
    if (!current.query)
        check_failed(__FILE__, __LINE__, err.text);
    free(path);
    hp_call_tree_init(&current.tree, current.query);
    current.context = (struct hp_view_context){.query = current.query, .tree = &current.tree};
    return &current.context;
}

const struct hp_table *synthetic_table(const char *view)
{
    struct hp_table *table = *HP_PUSH(current.tables) = hp_alloc(1, sizeof *table);
    hp_view_tabulate(hp_view_find(view), &current.context, table);
    return table;
}

const char *synthetic_text(const char *view)
{
    return *HP_PUSH(current.texts) =
               hp_strdup(sketch_write(view, &hp_text_writer, &current.context));
}

union hp_cell synthetic_cell(const char *view, const char *name, const char *column)
{
    const struct hp_table *table = synthetic_table(view);
    return cell_at(table, row_with(table, table->columns[0].name, name), column);
}
