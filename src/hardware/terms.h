/* How each cloud bills: data/prices/billing.csv and egress.csv. */
#ifndef TC_HARDWARE_TERMS_H
#define TC_HARDWARE_TERMS_H

#include "base/csv.h"

typedef struct tc_terms {
    const char *cloud;
    double increment_s, minimum_s;
    double startup_s;       /* from the request until the machine can work; billed */
    double server_usd_hour; /* a machine without accelerators, on demand */
} tc_terms;

typedef struct tc_terms_table {
    tc_terms *rows;
    tc_csv billing;
    tc_csv egress, continents; /* read on first use */
} tc_terms_table;

tc_status tc_terms_load(tc_terms_table *out, tc_error *err);
void tc_terms_free(tc_terms_table *table);

/* A cloud that has no row, or NULL, gets the last row. */
const tc_terms *tc_terms_of(const tc_terms_table *table, const char *cloud);

/* What one machine is charged for, to work for `work_s`. */
double tc_billed_s(const tc_terms *terms, double work_s);

/* The price of sending a GB from one region to another: 0 within one, NaN if it is not known. */
tc_status tc_egress_usd_gb(double *out, tc_terms_table *table, const char *cloud, const char *from,
                           const char *to, tc_error *err);

#endif
