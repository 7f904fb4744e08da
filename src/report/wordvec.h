/* Shows the scores of word vectors. */
#ifndef TC_REPORT_WORDVEC_H
#define TC_REPORT_WORDVEC_H

#include "report/page.h"

void tc_wordvec_text(tc_page *page, const json_t *scores);

/* With the digits that papers give: 35.72% and 0.678. */
tc_label tc_format_accuracy(double fraction);
tc_label tc_format_correlation(double value);

#endif
