/* Text for commands that the reader is meant to run. */
#ifndef HP_ANALYSIS_TEXT_ARGUMENT_H
#define HP_ANALYSIS_TEXT_ARGUMENT_H

/* The run as an argument that can be pasted into a shell. The caller frees it. */
char *hp_run_argument(const char *merged_path);

#endif
