/* Profiles sketched by hand, for the tests of the views. One exists at a time. */
#ifndef HP_TESTS_SKETCH_H
#define HP_TESTS_SKETCH_H

#include "analysis/registry/views.h"

#define MS INT64_C(1000000)
#define SKETCH_SAMPLE_NS (5 * MS)

/* Replaces the sketch with one of `ranks` complete ranks on one host, which spent no time. */
struct hp_query *sketch_begin(size_t ranks);
struct hp_rank_row *sketch_rank(size_t rank);

/* The node of a path such as "main@12;step@30;MPI_Send". A frame is [module!]name[@line], and its
 * name tells its kind. */
uint32_t sketch_node(const char *path);

/* Adds time at a path. Code gets a sample for every SKETCH_SAMPLE_NS,
 * and an MPI function a call. */
struct hp_profile_row *sketch_spend(size_t rank, const char *path, int64_t ns);
struct hp_profile_row *sketch_spend_at(size_t rank, uint32_t node, int64_t ns);

/* A node below `parent`, which may be HP_NONE, for paths too deep to spell. */
uint32_t sketch_child(uint32_t parent, const char *frame);

/* These look at the sketch as it is now. Results last until the next sketch_begin. */
struct hp_view_context *sketch_context(void);
const struct hp_table *sketch_table(const char *view);
const char *sketch_write(const char *view, const struct hp_table_writer *writer,
                         const struct hp_view_context *context);
const char *sketch_text(const char *view);
const char *sketch_overview(void);

/* The first row in which `column` is `text`. Fails the test if there is none. */
size_t row_with(const struct hp_table *table, const char *column, const char *text);
union hp_cell cell_at(const struct hp_table *table, size_t row, const char *column);

/* Fails the test unless `text` has `part`, taking any run of spaces and line ends as one space. */
#define CHECK_SAYS(text, part) check_says(__FILE__, __LINE__, text, part)
void check_says(const char *file, int line, const char *text, const char *part);

size_t count_lines(const char *text);
size_t widest_line(const char *text);

#endif
