/* To balance a function, its time is taken out of every gap, and each rank is given the same amount
 * instead, in the gaps where ranks run it. At a synchronisation of all ranks that amount is taken
 * back. What all ranks do alike between two of those only delays the end of the run, so the mean
 * is added there once. The work in between is thus equal on all ranks, however it moved among them,
 * while a chain of messages still serialises it. To overlap a function, nothing is given in place.
 */
#ifndef HP_MERGE_WHATIF_BALANCING_H
#define HP_MERGE_WHATIF_BALANCING_H

#include "merge/whatif/time_division.h"

struct hp_shared_work {
    int64_t at_end_ns; /* what has to be added to the end of the replay */
    bool keeps_given;  /* work that is given to balance is not taken back */
};

/* Whether the ranks would get their shares in their own gaps. Only then does hp_share_work need
 * the classes of ranks that have none of the work. */
bool hp_work_is_shared_in_place(const struct hp_time_division *division, size_t scenario);

/* Sets `given_ns` in the classes of a scenario, which all have their rates. */
struct hp_shared_work hp_share_work(struct hp_time_division *division, size_t scenario);

#endif
