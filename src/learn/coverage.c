#include "learn/coverage.h"

#include "base/units.h"
#include "learn/family.h"

#include <math.h>

enum { SIZES = 5, CHOICES = 5 };

typedef struct {
    const char *key, *words;
    double value;
    double slack; /* how many times beyond the measured range still counts as inside */
} size;

typedef struct {
    const char *key, *value;
} choice;

typedef struct {
    size sizes[SIZES];
    choice choices[CHOICES];
} profile;

static profile profile_of(const tc_scenario *scenario) {
    const tc_job *job = &scenario->job;
    tc_counts counts = tc_graph_counts(scenario->mean_graph);
    double batch = (double)job->batch_size;
    bool cpu = scenario->device->vendor == TC_VENDOR_CPU;
    return (profile){{{"flops", "FLOPs in a forward pass", batch * counts.forward_flops, 3},
                      {"params", "parameters", counts.params, 3},
                      {"batch_size", "samples in a batch", batch, 3},
                      {"devices", "devices", (double)job->devices, 1},
                      {"threads", "threads", cpu ? scenario->device->multiprocessors : 1, 1}},
                     {{"family", tc_family_names[tc_graph_family(scenario->graph)]},
                      {"precision", tc_job_choice("precision", (int)job->precision)},
                      {"optimizer", tc_job_choice("optimizer", (int)job->optimizer)},
                      {"compile", job->compile ? "on" : "off"},
                      {"lora", job->lora_rank > 0 ? "on" : "off"}}};
}

void tc_coverage_add(json_t *coverage, const tc_scenario *scenario) {
    profile own = profile_of(scenario);
    for (const size *each = own.sizes; each < own.sizes + SIZES; each++) {
        const json_t *range = json_object_get(coverage, each->key);
        json_object_set_new(coverage, each->key,
                            json_pack("[oo]",
                                      tc_json_number(fmin(each->value, tc_json_get_number(range, "0"))),
                                      tc_json_number(fmax(each->value, tc_json_get_number(range, "1")))));
    }
    for (const choice *each = own.choices; each < own.choices + CHOICES; each++) {
        if (!json_object_get(coverage, each->key)) {
            json_object_set_new(coverage, each->key, json_object());
        }
        json_t *seen = json_object_get(coverage, each->key);
        json_object_set_new(seen, each->value,
                            json_integer(1 + json_integer_value(json_object_get(seen, each->value))));
    }
}

int tc_coverage_check(tc_text *reasons, const json_t *coverage, const tc_scenario *scenario) {
    profile own = profile_of(scenario);
    int count = 0;
    for (const size *each = own.sizes; each < own.sizes + SIZES; each++) {
        const json_t *range = json_object_get(coverage, each->key);
        double least = tc_json_get_number(range, "0"), most = tc_json_get_number(range, "1");
        bool above = each->value > most * each->slack, outside = above || each->value < least / each->slack;
        if (outside && reasons) {
            tc_text_printf(reasons, "%s%s %s, against at %s %s", count ? "; " : "",
                           tc_format_count(each->value).text, each->words, above ? "most" : "least",
                           tc_format_count(above ? most : least).text);
        }
        count += outside;
    }
    for (const choice *each = own.choices; each < own.choices + CHOICES; each++) {
        bool outside = !json_object_get(json_object_get(coverage, each->key), each->value);
        if (outside && reasons) {
            tc_text_printf(reasons, "%sno record has %s %s", count ? "; " : "", each->key, each->value);
        }
        count += outside;
    }
    return count;
}
