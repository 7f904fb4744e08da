#include "report/devices.h"

void tc_devices_text(tc_page *page, const json_t *result) {
    static const char *const figures[] = {"memory_gib", "memory_gb_s", "fp32", "tf32",
                                          "fp16",       "bf16",        "fp8",  "tdp_w"};
    tc_table table = {.align = "llrrrrrrrrl"};
    tc_table_heading(&table, "device|architecture|GiB|GB/s|fp32|tf32|fp16|bf16|fp8|W|link");
    json_t *notes = json_array();
    enum { FEW = 8 };
    bool is_short = json_array_size(result) <= FEW; /* the whole table would bury its reader in notes */
    for (size_t i = 0; i < json_array_size(result); i++) {
        const json_t *device = json_array_get(result, i);
        tc_table_text(&table, tc_json_get_string(device, "device"));
        tc_table_text(&table, tc_json_get_string(device, "architecture"));
        for (size_t j = 0; j < TC_COUNT_OF(figures); j++) {
            double figure = tc_json_get_number(device, figures[j]);
            tc_table_label(&table,
                           figure >= 100 || j == 0 ? tc_format_integer(figure) : tc_format_number(figure));
        }
        tc_table_text(&table, tc_json_get_string(device, "link"));
        const json_t *assumed = json_object_get(device, "assumptions");
        for (size_t j = 0; is_short && j < json_array_size(assumed); j++) {
            tc_note(notes, "%s", json_string_value(json_array_get(assumed, j)));
        }
    }
    tc_page_table(page, &table);
    tc_text_puts(&page->text, "\n");
    tc_page_line(page, "",
                 "Rates are dense peak TFLOP/s. Short forms (H100) and the names of nvidia-smi, Slurm and "
                 "the clouds work too.");
    tc_page_list(page, "Assumptions", notes);
    json_decref(notes);
}
