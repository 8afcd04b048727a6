/* Everything that calls.txt may use. */
#ifndef HP_MPIWRAP_HOOKS_H
#define HP_MPIWRAP_HOOKS_H

#include "mpiwrap/bind.h"
#include "mpiwrap/completion.h"
#include "mpiwrap/p2p.h"
#include "mpiwrap/partners.h"
#include "mpiwrap/requests.h"
#include "mpiwrap/transfers.h"
#include "mpiwrap/world.h"

#endif
