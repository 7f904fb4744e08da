#include "learn/filters.h"

#include "hardware/catalog.h"
#include "store/machine.h"
#include "store/opened.h"
#include "learn/family.h"

#include <math.h>
#include <string.h>
#include <time.h>

const tc_field tc_filter_options[] = {
    {{"device", "DEVICE", "only this device's records; local means this machine's hardware"}, TC_FIELD_TEXT},
    {{"hardware", "KEY", "only those of the hardware with this key, which `env` shows"}, TC_FIELD_TEXT},
    {{"framework", "NAME", "only those of pytorch, keras or another"}, TC_FIELD_TEXT},
    {{"family", "NAME", "only one family of models", tc_family_names}, TC_FIELD_CHOICE},
    {{"kind", "NAME", "only those made by measure, pilot or another command"}, TC_FIELD_TEXT},
    {{"source", "NAME", "only those with this source"}, TC_FIELD_TEXT},
    {{"status", "NAME", "only those that are ok, oom, crashed or timeout"}, TC_FIELD_TEXT},
    {{"since", "WHEN", "only those from a date on, such as 2026-07-20, or from the last 30d"}, TC_FIELD_TEXT},
    {{"before", "WHEN", "only older ones"}, TC_FIELD_TEXT},
    {{"limit", "N", "only the first N"}, TC_FIELD_COUNT},
    {{0}}};

typedef struct {
    const tc_device_table *table;
    const tc_device *device;
    const char *family;
    double left;
    tc_record_visitor visit;
    void *user;
} sieve;

static tc_status sift(json_t *record, void *user, tc_error *err) {
    sieve *through = user;
    const json_t *job = json_object_get(record, "job");
    const char *device = tc_json_get_string(job, "device");
    if (through->left <= 0 ||
        (through->device &&
         (!device || tc_device_table_find(through->table, device, NULL) != through->device)) ||
        (through->family && strcmp(tc_family_names[tc_job_family(job)], through->family) != 0)) {
        return TC_OK;
    }
    through->left--;
    return through->visit(record, through->user, err);
}

static tc_status read_moment(double *out, const tc_call *call, const char *option, tc_error *err) {
    const char *text = tc_call_text(call, option);
    double age_s;
    if (!text || !isnan(*out = tc_parse_time(text))) {
        return TC_OK;
    }
    if (!tc_parse_duration(text, &age_s)) {
        return tc_bad_input(err, "--%s takes a date such as 2026-07-20, or an age such as 30d, not \"%s\"",
                            option, text);
    }
    *out = (double)time(NULL) - age_s;
    return TC_OK;
}

tc_status tc_call_each_record(tc_call *call, tc_record_visitor visit, void *user, tc_error *err) {
    tc_query query = {.kind = tc_call_text(call, "kind"),
                      .source = tc_call_text(call, "source"),
                      .status = tc_call_text(call, "status"),
                      .hardware = tc_call_text(call, "hardware"),
                      .framework = tc_call_text(call, "framework")};
    sieve through = {.family = tc_call_text(call, "family"),
                     .left = tc_call_number(call, "limit", INFINITY),
                     .visit = visit,
                     .user = user};
    TC_TRY(read_moment(&query.since, call, "since", err));
    TC_TRY(read_moment(&query.before, call, "before", err));
    const char *device = tc_call_text(call, "device");
    if (tc_is_local_name(device)) {
        const tc_machine *machine;
        TC_TRY(tc_session_machine(&machine, call->session, err));
        query.hardware = machine->hardware.text;
    } else if (device) {
        TC_TRY(tc_session_devices(&through.table, call->session, err));
        through.device = tc_device_table_find(through.table, device, NULL);
        query.device = through.device ? NULL : device;
    }
    query.limit = through.device || through.family ? 0 : (size_t)tc_call_number(call, "limit", 0);
    tc_store *store;
    TC_TRY(tc_session_store(&store, call->session, err));
    return tc_store_each(store, &query, sift, &through, err);
}
