/* The value of the metadata key `sync_problem` that the merge must tell from the others. */
#ifndef HP_FORMAT_SYNC_PROBLEMS_H
#define HP_FORMAT_SYNC_PROBLEMS_H

#define HP_SYNC_ENDED_EARLY "a node's ranks ended before its clock could be measured"
#define HP_SYNC_ENDED_EARLY_FIX "let them run for longer, a second at least"

#endif
