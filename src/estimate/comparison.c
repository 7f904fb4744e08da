/* One job on several devices. */
#include "base/files.h"
#include "base/notes.h"
#include "estimate/estimate.h"
#include "estimate/prices.h"
#include "hardware/catalog.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    json_t *name, *notes;
    const tc_device *device;
    tc_estimate estimate;
} row;

typedef struct {
    tc_call *call;
    const tc_scenario *unplaced;
    json_t *names, *left_out;
    row *rows;
    size_t count;
} comparison;

bool tc_wants_comparison(const tc_job *job) {
    const char *name = json_string_value(job->device);
    return !job->device || json_is_array(job->device) || (name && strchr(name, ',') && !tc_file_exists(name));
}

static tc_status list_devices(json_t **out, tc_session *session, json_t *given, tc_error *err) {
    static const tc_field list = {{"device"}, TC_FIELD_LIST};
    if (json_array_size(given) > 0) {
        *out = json_incref(given);
        return TC_OK;
    }
    if (given) {
        return tc_field_normalize(out, &list, given, err);
    }
    const tc_device_table *table;
    TC_TRY(tc_session_devices(&table, session, err));
    *out = json_array();
    for (size_t i = 0; i < table->count; i++) {
        json_array_append_new(*out, json_string(table->devices[i].name));
    }
    return TC_OK;
}

/* A `batch` of 0 leaves the job's own. Otherwise the row reaches it in as many passes as it needs. */
static tc_status estimate_row(row *one, const comparison *all, int64_t batch, tc_error *err) {
    tc_scenario scenario = *all->unplaced;
    tc_job *job = &scenario.job;
    job->device = one->name;
    if (batch > 0) {
        int64_t own = one->estimate.setup.scenario.job.batch_size;
        job->batch_size = job->grad_accum || batch % own != 0 ? batch : own;
        job->grad_accum = job->grad_accum ? job->grad_accum : batch / job->batch_size;
    }
    json_array_clear(one->notes);
    TC_TRY(tc_session_device(&one->device, all->call->session, one->name, one->notes, err));
    return tc_estimate_on(&one->estimate, all->call->session, &scenario, one->device,
                          tc_call_rents(all->call, &all->unplaced->job), one->notes, err);
}

static bool has_offers(const comparison *all, const tc_device *device) {
    tc_prices *prices;
    size_t count = 0;
    if (tc_job_has_own_price(&all->unplaced->job) ||
        tc_session_prices(&prices, all->call->session, NULL) != TC_OK) {
        return true;
    }
    tc_offers_for(&count, &prices->offers, device);
    return count > 0;
}

/* A device that cannot run the job is left out, with the reason. */
static tc_status add_row(comparison *all, json_t *name, tc_error *err) {
    bool named = all->unplaced->job.device != NULL;
    tc_scenario trial = *all->unplaced;
    const tc_device *device;
    TC_TRY(tc_session_device(&device, all->call->session, name, NULL, err));
    if (!named && !has_offers(all, device)) {
        return TC_OK;
    }
    tc_status status = tc_session_place(&trial, all->call->session, device, NULL, err);
    if (status == TC_BAD_INPUT) {
        tc_json_set_string(all->left_out, device->name, err->message);
        return TC_OK;
    }
    TC_TRY(status);
    row *one = &all->rows[all->count];
    *one = (row){name, json_array()};
    status = estimate_row(one, all, 0, err);
    if (status == TC_OK && (named || !isnan(one->estimate.setup.rental.quote.usd_hour))) {
        all->count++;
    } else {
        json_decref(one->notes);
    }
    return status;
}

/* The batch changes what is learnt, so every row takes that of the device with the most room. */
static tc_status share_batch(comparison *all, json_t *notes, tc_error *err) {
    int64_t batch = 0;
    for (const row *one = all->rows; one < all->rows + all->count; one++) {
        int64_t own = one->estimate.setup.scenario.job.batch_size;
        batch = own > batch ? own : batch;
    }
    for (row *one = all->rows; one < all->rows + all->count; one++) {
        TC_TRY(estimate_row(one, all, batch, err));
    }
    tc_note_default(
        notes, "batch_size",
        "The global batch is %.0f on every device, a usual one; those with less room accumulate it.",
        all->rows->estimate.setup.time.global_batch);
    return TC_OK;
}

static double cost_of(const tc_setup *setup) {
    const tc_quote *quote = &setup->rental.quote;
    double cost = isnan(quote->cost_usd) ? quote->usd_hour * setup->time.step_s : quote->cost_usd;
    return isnan(cost) ? INFINITY : cost;
}

/* Those that fit, and at a sure price; then by cost, speed and name. */
static int better_first(const void *left, const void *right) {
    const tc_setup *a = &((const row *)left)->estimate.setup, *b = &((const row *)right)->estimate.setup;
    const double keys[][2] = {
        {!a->memory.fits, !b->memory.fits},
        {tc_quote_is_doubtful(&a->rental.quote), tc_quote_is_doubtful(&b->rental.quote)},
        {cost_of(a), cost_of(b)},
        {a->time.step_s, b->time.step_s}};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        if (keys[i][0] != keys[i][1]) {
            return keys[i][0] < keys[i][1] ? -1 : 1;
        }
    }
    return strcmp(a->scenario.device->name, b->scenario.device->name);
}

static bool has_note(const json_t *notes, const json_t *note) {
    for (size_t i = 0; i < json_array_size(notes); i++) {
        if (json_equal(json_array_get(notes, i), note)) {
            return true;
        }
    }
    return false;
}

/* Once, with the devices that it holds for. Of the cautions, only the leading rows' are pressing. */
static void merge_note(json_t *notes, const comparison *all, size_t first, const json_t *note) {
    enum { MOST_NAMED = 4, LEADING_ROWS = 3 };
    tc_text names = {0};
    size_t holders = 0;
    for (const row *one = all->rows + first; one < all->rows + all->count; one++) {
        if (has_note(one->notes, note) && holders++ < MOST_NAMED) {
            tc_text_printf(&names, "%s%s", holders > 1 ? ", " : "", one->device->name);
        }
    }
    if (holders > MOST_NAMED) {
        tc_text_printf(&names, " and %zu more", holders - MOST_NAMED);
    }
    bool everywhere = holders == all->count;
    tc_note_as(notes, first < LEADING_ROWS ? tc_note_code_of(note) : TC_NOTE_DETAIL, tc_note_key(note),
               "%s%s%s", everywhere ? "" : tc_text_string(&names), everywhere ? "" : ": ",
               tc_note_text(note));
    tc_text_free(&names);
}

static void merge_notes(json_t *notes, const comparison *all) {
    json_t *seen = json_object();
    for (size_t i = 0; i < all->count; i++) {
        for (size_t j = 0; j < json_array_size(all->rows[i].notes); j++) {
            const json_t *note = json_array_get(all->rows[i].notes, j);
            if (!json_object_get(seen, tc_note_text(note))) {
                json_object_set_new(seen, tc_note_text(note), json_true());
                merge_note(notes, all, i, note);
            }
        }
    }
    json_decref(seen);
}

static tc_status compare(comparison *all, json_t *notes, tc_error *err) {
    TC_TRY(list_devices(&all->names, all->call->session, all->unplaced->job.device, err));
    all->rows = calloc(json_array_size(all->names) + 1, sizeof *all->rows);
    if (!all->rows || !all->left_out) {
        return tc_no_memory(err);
    }
    for (size_t i = 0; i < json_array_size(all->names); i++) {
        TC_TRY(add_row(all, json_array_get(all->names, i), err));
    }
    void *refused = json_object_iter(all->left_out);
    const char *reason = json_string_value(json_object_iter_value(refused));
    if (all->count == 0) {
        return tc_bad_input(
            err, "%s",
            reason ? reason
                   : "no offer matches this job's devices, market, cloud and region; loosen them "
                     "(`traincast prices` lists the offers), or name a device");
    }
    if (!all->unplaced->job.batch_size) {
        TC_TRY(share_batch(all, notes, err));
    }
    qsort(all->rows, all->count, sizeof *all->rows, better_first);
    if (!all->unplaced->job.device) {
        tc_note_detail(notes, "No device was named, so each one with a price is compared.");
    }
    if (refused) {
        tc_note(notes, "%zu left out, such as %s: %s.", json_object_size(all->left_out),
                json_object_iter_key(refused), reason);
    }
    merge_notes(notes, all);
    return TC_OK;
}

tc_status tc_estimate_comparison(json_t **out, tc_call *call, const tc_scenario *unplaced, json_t *notes,
                                 tc_error *err) {
    comparison all = {call, unplaced, .left_out = json_object()};
    tc_status status = compare(&all, notes, err);
    if (status == TC_OK) {
        json_t *estimates = json_array();
        for (size_t i = 0; i < all.count; i++) {
            json_t *estimate = tc_estimate_to_json(&all.rows[i].estimate);
            bool foreign = !unplaced->job.device && tc_needs_porting(&unplaced->job, all.rows[i].device);
            json_object_set_new(estimate, "needs_porting", json_boolean(foreign));
            json_array_append_new(estimates, estimate);
        }
        *out = json_pack("{sososO}", "model", tc_json_string(unplaced->graph->name), "estimates", estimates,
                         "left_out", all.left_out);
        tc_notes_put(*out, notes);
    }
    for (size_t i = 0; i < all.count; i++) {
        json_decref(all.rows[i].notes);
    }
    free(all.rows);
    json_decref(all.names);
    json_decref(all.left_out);
    return status;
}
