/* The spot machines that one simulated run can have, from a trace or from a zone's rates. */
#ifndef TC_PLAN_SPOT_SUPPLY_H
#define TC_PLAN_SPOT_SUPPLY_H

#include "estimate/spot_rates.h"
#include "plan/spot_trace.h"

enum { TC_MOST_SPOT_EVENTS = 1000000 };

/* Times count from the run's start. */
typedef struct tc_supply {
    tc_spot_window window;
    size_t events, most_events; /* a run that made no progress would otherwise never end */

    const tc_spot_trace *trace; /* NULL with rates */
    size_t index;
    double lap_s; /* when the trace's current repeat began */

    const tc_spot_zone *zone;
    tc_mixture life;
    tc_random random;
} tc_supply;

tc_supply tc_supply_from_trace(const tc_spot_trace *trace, double start_s);

/* The machines are there at first. */
tc_supply tc_supply_from_zone(const tc_spot_zone *zone, double machines, tc_random random);

/* The first window that ends after `time_s`, which must never go back. It starts at infinity if there is
 * none, or if the supply is spent. */
tc_spot_window tc_supply_window(tc_supply *supply, double time_s);

#endif
