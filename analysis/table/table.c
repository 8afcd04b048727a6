#include "analysis/table/table.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void hp_table_init(struct hp_table *table, const char *name, const struct hp_column *columns)
{
    *table = (struct hp_table){.name = name};
    for (; columns && columns->name; columns++)
        hp_table_add_column(table, *columns);
}

void hp_table_add_column(struct hp_table *table, struct hp_column column)
{
    table->columns =
        hp_grow(table->columns, &table->column_capacity, table->column_count + 1, sizeof column);
    column.name = hp_strdup(column.name);
    table->columns[table->column_count++] = column;
}

size_t hp_table_column(const struct hp_table *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return i;
    abort(); /* a mistake in the view */
}

static void drop_rows_from(struct hp_table *table, size_t first)
{
    for (size_t row = first; row < table->row_count; row++)
        for (size_t i = 0; i < table->column_count; i++)
            if (hp_type_is_text(table->columns[i].type))
                free((char *)hp_table_row(table, row)[i].text);
    table->row_count = first;
    table->cells.count = first * table->column_count;
}

void hp_table_deinit(struct hp_table *table)
{
    drop_rows_from(table, 0);
    free(table->cells.items);
    for (size_t i = 0; i < table->notes.count; i++)
        free(table->notes.items[i]);
    free(table->notes.items);
    for (size_t i = 0; i < table->column_count; i++)
        free((char *)table->columns[i].name);
    free(table->columns);
    free(table->title);
}

void hp_table_append(struct hp_table *table, const union hp_cell *row, size_t cell_count)
{
    if (cell_count != table->column_count)
        abort(); /* a view's rows and columns disagree: every number would be mislabelled */
    for (size_t i = 0; i < cell_count; i++) {
        union hp_cell cell = row[i];
        if (hp_type_is_text(table->columns[i].type))
            cell.text = cell.text && *cell.text ? hp_strdup(cell.text) : NULL;
        *HP_PUSH(table->cells) = cell;
    }
    table->row_count++;
}

void hp_table_note(struct hp_table *table, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *HP_PUSH(table->notes) = hp_vformat(format, args);
    va_end(args);
}

void hp_table_copy_notes(struct hp_table *table, const struct hp_table *source)
{
    for (size_t i = 0; i < source->notes.count; i++)
        hp_table_note(table, "%s", source->notes.items[i]);
}

void hp_table_note_cut(struct hp_table *table, size_t shown, size_t all)
{
    if (shown < all)
        hp_table_note(table, HP_NOTE_CUT, shown, all);
}

void hp_table_cut(struct hp_table *table, size_t limit)
{
    hp_table_note_cut(table, limit, table->row_count);
    drop_rows_from(table, HP_MIN(limit, table->row_count));
}

bool hp_cell_is_known(union hp_cell cell, enum hp_type type)
{
    if (hp_type_is_text(type))
        return cell.text != NULL;
    return type >= HP_REAL ? isfinite(cell.real) : cell.integer != HP_UNKNOWN;
}
