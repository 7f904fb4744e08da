/* `plan` for people: the best plan, its rivals, the front, then the assumptions. */
#ifndef TC_REPORT_PLAN_H
#define TC_REPORT_PLAN_H

#include "report/page.h"

/* A result with a `script` shows as that script alone. */
void tc_plan_text(tc_page *page, const json_t *result);

/* "16 x H100-SXM5-80GB on 2 x aws p5.48xlarge in us-east-1". */
void tc_write_machines(tc_text *out, const json_t *plan);

/* Why a plan is not safe; nothing if it is. */
void tc_write_risks(tc_text *out, const json_t *plan, bool briefly);

/* The same in brackets: " (tight, unmeasured)". */
tc_label tc_plan_marks(const json_t *plan);

/* Describes the safer, cheapest and fastest plans, where they are not the best one. */
void tc_each_alternative(const json_t *result, void (*show)(void *out, const char *name, const char *text),
                         void *out);

/* Never 0% or 100%: the forecast is not that sure. */
tc_label tc_format_chance(double chance);

#endif
