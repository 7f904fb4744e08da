/* `estimate` for people: the answer, then where time and memory go, then the assumptions. */
#ifndef TC_REPORT_ESTIMATE_H
#define TC_REPORT_ESTIMATE_H

#include "report/page.h"

void tc_show_estimate(tc_page *page, const json_t *result);
void tc_show_comparison(tc_page *page, const json_t *result);

/* Job keys as they would be typed: "--batch-size 16 --grad-accum 4". */
void tc_write_flags(tc_text *out, const json_t *keys);

/* The run's time as the headline gives it: on spot, with start-up and revocations. */
typedef struct tc_run_time {
    double low_s, seconds, high_s;
} tc_run_time;

tc_run_time tc_run_time_of(const json_t *result);

/* Of the run or, without its length, of a billion tokens or a million samples. */
typedef struct tc_compared {
    tc_run_time time;
    double cost_usd;
} tc_compared;

tc_compared tc_compared_of(const json_t *estimate);

const json_t *tc_best_compared(const json_t *estimates);

/* The parts of memory, adding up to what the job needs: without the cache that the allocator can give up. */
void tc_needed_parts(double *parts, const json_t *result);

/* Phrases that the text and the page share. Each appends nothing where there is nothing to say. */
void tc_write_setup(tc_text *out, const json_t *result);
void tc_write_trainer(tc_text *out, const json_t *result);
void tc_write_basis(tc_text *out, const json_t *result); /* `out` must be empty */
void tc_write_offer(tc_text *out, const json_t *result); /* likewise */
void tc_write_as_rented(tc_text *out, const json_t *rented);
void tc_write_remedy(tc_text *out, const json_t *remedy);
void tc_write_swing(tc_text *out, const json_t *swing, const json_t *result);
void tc_write_comparison_verdict(tc_text *out, const json_t *result);
void tc_write_leading_gamble(tc_text *out, const json_t *estimates);
tc_label tc_format_fit_chance(const json_t *result); /* " (83% likely to fit)", where it is in doubt */
tc_label tc_format_batch(const json_t *estimate);    /* "4x8" */

void tc_show_basis(tc_page *page, const char *lead, const json_t *result);
void tc_show_revocations(tc_page *page, const char *lead, const json_t *result);

#endif
