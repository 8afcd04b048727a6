/* One list of fields gives a row's struct, its HDF5 type, and the checks that a reader makes:
 *
 *     #define HP_NODE_FIELDS(FIELD, row)                                  \
 *         FIELD(row, uint32_t, function, HP_IS_ROW_OF(functions))         \
 *         FIELD(row, uint32_t, file, HP_IS_STRING)                        \
 *         FIELD(row, uint32_t[2], position, HP_IS_ANY)
 *     HP_DECLARE_ROW(hp_node_row, HP_NODE_FIELDS);
 *
 * declares `struct hp_node_row` and the array `hp_node_row_fields` that describes it. A field's
 * name is its column's name in the files, unless HP_COLUMN gives another. This header needs no
 * HDF5, so code inside the profiled program may include it. */
#ifndef HP_FORMAT_ROW_MACROS_H
#define HP_FORMAT_ROW_MACROS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Consecutive rows of another table. Stored as an array of two numbers. */
struct hp_row_range {
    uint64_t first, count;
};

enum hp_field_type {
    HP_U8,
    HP_U16,
    HP_U32,
    HP_U64,
    HP_I32,
    HP_I64,
    HP_F64,
    HP_STRUCT
};

/* What a field holds. Lists name these through the HP_IS_ macros below. */
enum hp_field_rule {
    HP_RULE_ANY,
    HP_RULE_PADDING,
    HP_RULE_BETWEEN,
    HP_RULE_SUMMAND,
    HP_RULE_STRING,
    HP_RULE_ROW,
    HP_RULE_ROW_OR_NONE,
    HP_RULE_ROW_RANGE,
    HP_RULE_WORLD_RANK,
    HP_RULE_RECORDED_RANK,
};

struct hp_field {
    const char *name;   /* NULL ends a list */
    const char *column; /* its name in files, if that is not `name` */
    size_t offset, size;
    enum hp_field_type type; /* a field larger than its type is an array */
    enum hp_field_rule rule;
    int64_t min, max;               /* of HP_RULE_BETWEEN, both included */
    const char *table;              /* the dataset that a row number or row range refers to */
    const struct hp_field *members; /* of HP_STRUCT */
    bool ascending;
};

#define HP_IS_ANY .rule = HP_RULE_ANY
#define HP_IS_PADDING .rule = HP_RULE_PADDING /* fills the struct, and is no column */
#define HP_IS_BETWEEN(low, high) .rule = HP_RULE_BETWEEN, .min = (low), .max = (high)
#define HP_IS_BELOW(limit) HP_IS_BETWEEN(0, (int64_t)(limit)-1)
#define HP_IS_NOT_NEGATIVE HP_IS_BETWEEN(0, INT64_MAX)
/* Not negative, and all summands of the table together fit an int64_t, so views may add them. */
#define HP_IS_SUMMAND .rule = HP_RULE_SUMMAND
#define HP_IS_STRING .rule = HP_RULE_STRING /* an offset into the table `strings` */
#define HP_IS_ROW_OF(dataset) .rule = HP_RULE_ROW, .table = #dataset
#define HP_IS_NONE_OR_ROW_OF(dataset) .rule = HP_RULE_ROW_OR_NONE, .table = #dataset
#define HP_IS_RANGE_OF(dataset) .rule = HP_RULE_ROW_RANGE, .table = #dataset
#define HP_IS_WORLD_RANK .rule = HP_RULE_WORLD_RANK       /* any rank of MPI_COMM_WORLD */
#define HP_IS_RECORDED_RANK .rule = HP_RULE_RECORDED_RANK /* one that has a row in `ranks` */
/* A struct from HP_DECLARE_ROW. Its fields become columns of the outer row, under their names. */
#define HP_IS_STRUCT(row) .members = row##_fields
/* May follow a rule: the table is sorted by this column. */
#define HP_ASCENDING .ascending = true
/* May follow a rule: files know this field under another name. */
#define HP_COLUMN(name_in_files) .column = (name_in_files)

/* clang-format off */
#define HP_FIELD_TYPE_OF(value)                                                                    \
    _Generic((value),                                                                              \
        uint8_t: HP_U8, uint8_t *: HP_U8, char *: HP_U8,                                           \
        uint16_t: HP_U16, uint16_t *: HP_U16,                                                      \
        uint32_t: HP_U32, uint32_t *: HP_U32,                                                      \
        uint64_t: HP_U64, uint64_t *: HP_U64, struct hp_row_range: HP_U64,                         \
        int32_t: HP_I32, int32_t *: HP_I32,                                                        \
        int64_t: HP_I64, int64_t *: HP_I64,                                                        \
        double: HP_F64, double *: HP_F64,                                                          \
        default: HP_STRUCT)

#define HP_STRUCT_MEMBER(row, c_type, member, ...) __typeof__(c_type) member;
#define HP_FIELD_DESCRIPTION(row, c_type, member, ...)                                             \
    {.name = #member, .offset = offsetof(struct row, member), .size = sizeof(c_type),              \
     .type = HP_FIELD_TYPE_OF(*(__typeof__(c_type) *)0), __VA_ARGS__},

#define HP_DECLARE_ROW_WITH(attributes, row, FIELDS)                                               \
    struct attributes row { FIELDS(HP_STRUCT_MEMBER, row) };                                       \
    __attribute__((unused)) static const struct hp_field row##_fields[] = {                        \
        FIELDS(HP_FIELD_DESCRIPTION, row) {0}}
/* clang-format on */

#define HP_DECLARE_ROW(row, FIELDS) HP_DECLARE_ROW_WITH(, row, FIELDS)
#define HP_DECLARE_PACKED_ROW(row, FIELDS) HP_DECLARE_ROW_WITH(__attribute__((packed)), row, FIELDS)

struct hp_schema {
    const char *name; /* of the dataset */
    size_t row_size;
    const struct hp_field *fields; /* NULL: plain bytes */
};

#define HP_SCHEMA(dataset, row)                                                                    \
    {                                                                                              \
        .name = (dataset), .row_size = sizeof(struct row), .fields = row##_fields                  \
    }

enum {
    HP_MAX_COLUMNS = 64
};

/* Lists the columns that files have: the fields without padding, and with each struct replaced by
 * its members. Offsets count from the start of the row. Returns how many there are. */
size_t hp_schema_columns(const struct hp_schema *schema, struct hp_field columns[HP_MAX_COLUMNS]);

#endif
