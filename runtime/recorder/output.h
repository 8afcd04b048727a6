/* The rank file over its life: opening, limits, flushes and closing. */
#ifndef HP_RECORDER_OUTPUT_H
#define HP_RECORDER_OUTPUT_H

#include "runtime/base/error.h"

#include <stdint.h>

struct hp_recorder;

struct hp_output {
    uint64_t late_object_rows; /* offered in profile mode */
    uint64_t clock_ticks;      /* of the latest clock row */
    uint64_t next_check_size;  /* at which to look at the file system again */
    int64_t next_check_ns;
};

int hp_output_open(struct hp_recorder *recorder, const char *path, char **facts,
                   struct hp_error *err);

/* Falls back to profile mode if the file has reached its limit, or the file system nearly has. */
void hp_output_limit(struct hp_recorder *recorder);
void hp_output_flush(struct hp_recorder *recorder);
void hp_output_close(struct hp_recorder *recorder);

/* A sentence for the file, and for standard error when the program ends. */
void hp_output_warn(struct hp_recorder *recorder, const char *text);

#endif
