#include "plan/spot_supply.h"

static const tc_spot_window never = {INFINITY, INFINITY};

static tc_spot_window trace_window(const tc_supply *supply) {
    tc_spot_window window = supply->trace->windows[supply->index];
    return (tc_spot_window){supply->lap_s + window.start_s, supply->lap_s + window.end_s};
}

tc_supply tc_supply_from_trace(const tc_spot_trace *trace, double start_s) {
    tc_supply supply = {
        .window = never, .most_events = TC_MOST_SPOT_EVENTS, .trace = trace, .lap_s = -start_s};
    if (trace->window_count == 0) {
        return supply;
    }
    size_t begun = 0;
    for (size_t above = trace->window_count; begun < above;) {
        size_t middle = (begun + above) / 2;
        if (trace->windows[middle].start_s <= start_s) {
            begun = middle + 1;
        } else {
            above = middle;
        }
    }
    /* Before the first window, the last one of the repeat before may still be open. */
    supply.index = (begun > 0 ? begun : trace->window_count) - 1;
    supply.lap_s -= begun > 0 ? 0 : trace->length_s;
    supply.window = trace_window(&supply);
    return supply;
}

tc_supply tc_supply_from_zone(const tc_spot_zone *zone, double machines, tc_random random) {
    tc_supply supply = {.most_events = TC_MOST_SPOT_EVENTS,
                        .zone = zone,
                        .life = tc_spot_group_life(zone, machines),
                        .random = random};
    supply.window.end_s = tc_mixture_draw(&supply.life, &supply.random);
    return supply;
}

tc_spot_window tc_supply_window(tc_supply *supply, double time_s) {
    while (supply->window.end_s <= time_s && isfinite(supply->window.end_s)) {
        if (++supply->events >= supply->most_events) {
            supply->window = never;
        } else if (supply->trace) {
            if (++supply->index == supply->trace->window_count) {
                supply->index = 0;
                supply->lap_s += supply->trace->length_s;
            }
            supply->window = trace_window(supply);
        } else {
            supply->window.start_s =
                supply->window.end_s + tc_mixture_draw(&supply->zone->wait, &supply->random);
            supply->window.end_s = supply->window.start_s + tc_mixture_draw(&supply->life, &supply->random);
        }
    }
    return supply->window;
}
