#include "report/trace.h"

void tc_saved_trace_text(tc_page *page, const json_t *result) {
    tc_page_line(page, "", "Saved %s: %s parameters, %s a sample. Give it as the model to any command.",
                 tc_json_get_string(result, "output"),
                 tc_format_count(tc_json_get_number(result, "params")).text,
                 tc_format_flops(tc_json_get_number(result, "forward_flops")).text);
    tc_page_list(page, "Assumptions", json_object_get(result, "assumptions"));
}
