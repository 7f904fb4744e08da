#include "pilot/logs/bar_gaps.h"

void tc_bar_gaps_reset(tc_bar_gaps all[TC_MOST_BARS], size_t at) {
    all[at] = (tc_bar_gaps){0};
    for (size_t i = 0; i < TC_MOST_BARS; i++) {
        all[at].seen_s[i] = all[i].spent_s;
        all[i].seen_s[at] = all[i].missed_s[at] = 0;
    }
}

void tc_bar_gaps_add(tc_bar_gaps all[TC_MOST_BARS], size_t at, const tc_drawn_bar *bar, bool switched) {
    tc_bar_gaps *own = &all[at];
    double rounding_s, seconds = tc_bar_seconds(bar, bar->done, &rounding_s);
    bool begins = own->passes == 0 || bar->done < own->done || (own->done >= bar->total && !own->animated);
    double gain_s = begins ? seconds : seconds - own->seconds;
    for (size_t i = 0; switched && i < TC_MOST_BARS; i++) {
        /* A bar that stays open, as Lightning's does, has the other's time on its own clock. */
        double other_s = all[i].spent_s - own->seen_s[i];
        own->missed_s[i] += begins || gain_s + 1 < other_s / 2 ? other_s : 0;
        own->seen_s[i] = all[i].spent_s;
    }
    own->passes += begins;
    own->spent_s += gain_s;
    own->done = bar->done;
    own->seconds = seconds;
    own->animated = own->animated || !(bar->done >= bar->total);
}
