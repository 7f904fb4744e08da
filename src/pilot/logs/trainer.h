/* What the Trainer's log and its saved state have in common. */
#ifndef TC_PILOT_LOGS_TRAINER_H
#define TC_PILOT_LOGS_TRAINER_H

#include "pilot/logs/format.h"

/* The closing entry. In most versions its rates count the planned steps, even where a resumed run took fewer.
 */
void tc_trainer_add_summary(tc_observed *observed, double runtime_s, double steps_per_s,
                            double samples_per_s);

/* The latest count only the steps that were taken, which shows a resumed run that ended at `step`. */
void tc_trainer_notice_resume(tc_observed *observed, double step);

double tc_trainer_whole_epochs(double epoch);

#endif
