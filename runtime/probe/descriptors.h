/* hprof opens a descriptor now and then, for a moment. Another thread of the program may take that
 * number for free, and close it or dup2 onto it; hprof would then close the program's file. So the
 * two take turns. Neither waits for long, since the other may have been stopped or cancelled. Safe
 * in a signal handler; keeps errno. */
#ifndef HP_PROBE_DESCRIPTORS_H
#define HP_PROBE_DESCRIPTORS_H

#include <stddef.h>

enum hp_descriptor_use {
    HP_DESCRIPTOR_BORROWED, /* hprof has one open */
    HP_DESCRIPTOR_REPLACED, /* the program closes or replaces some */
    HP_DESCRIPTOR_USES
};

void hp_descriptors_begin(enum hp_descriptor_use use);
void hp_descriptors_end(enum hp_descriptor_use use);

/* Reads the start of a file into `text`, which must be all zeros. May change errno. */
void hp_read_small_file(const char *path, char *text, size_t size);

/* In a forked child, which has lost the other threads. */
void hp_descriptors_reset(void);

#endif
