#include "estimate/estimate.h"

#include "base/notes.h"
#include "cost/interval.h"
#include "estimate/prices.h"
#include "estimate/script.h"
#include "hardware/catalog.h"

static void note_idle_keys(json_t *notes, const tc_job *job) {
    const struct {
        bool idle;
        const char *key, *needs;
    } keys[] = {
        {job->averaging_frequency > 0, "averaging_frequency", "strategy parameter-averaging"},
        {job->average_optimizer_state, "average_optimizer_state", "strategy parameter-averaging"},
        {job->parameter_servers > 0, "parameter_servers", "strategy parameter-server"},
        {job->parameter_server_region != NULL, "parameter_server_region", "strategy parameter-server"},
        {job->sequence_parallel && job->tensor_parallel == 1, "sequence_parallel", "tensor_parallel"},
        {job->tensor_overlap && job->tensor_parallel == 1, "tensor_overlap", "tensor_parallel"}};
    for (size_t i = 0; i < TC_COUNT_OF(keys); i++) {
        if (keys[i].idle) {
            tc_note(notes, "%s changes nothing without %s.", keys[i].key, keys[i].needs);
        }
    }
}

bool tc_call_rents(const tc_call *call, const tc_job *job) {
    return !tc_job_has_own_price(job) &&
           (!job->device || job->market || job->cloud || job->region || tc_call_option(call, "prices"));
}

static tc_status set_up(tc_setup *out, tc_footprint *footprint, const tc_offer **nearest, tc_session *session,
                        const tc_scenario *unplaced, const tc_device *device, json_t *notes, tc_error *err) {
    out->scenario = *unplaced;
    TC_TRY(tc_session_place(&out->scenario, session, device, notes, err));
    TC_TRY(tc_forecast_time(&out->time, &out->scenario, err));
    TC_TRY(tc_footprint_memory(&out->memory, footprint, &out->scenario, err));
    return tc_rent_cheapest(&out->rental, nearest, session, &out->scenario, &unplaced->job, &out->time,
                            &out->memory, err);
}

/* A price holds only for its own machines, so the job is forecast again on those. It then either becomes the
 * answer, or stands beside one that has no cost. */
static tc_status move_to_offer(tc_estimate *out, tc_footprint *footprint, const tc_offer *offer,
                               tc_session *session, const tc_scenario *unplaced, bool rents,
                               size_t notes_before, tc_error *err) {
    tc_scenario moved = *unplaced;
    if (!tc_job_on_offer(&moved.job, &out->setup.scenario.job, offer)) {
        return TC_OK;
    }
    tc_setup setup;
    const tc_offer *nearest;
    json_t *notes = rents ? json_array() : NULL;
    tc_footprint on_offer = {0};
    tc_status status =
        set_up(&setup, &on_offer, &nearest, session, &moved, out->setup.scenario.device, notes, err);
    if (status == TC_OK && setup.rental.quote.offer && rents) {
        out->setup = setup;
        tc_footprint_free(footprint);
        *footprint = on_offer;
        on_offer.passes = 0;
        out->stated = moved.job;
        while (json_array_size(out->notes) > notes_before) {
            json_array_remove(out->notes, notes_before);
        }
        tc_notes_merge(out->notes, notes);
        tc_note_detail(out->notes, "The nodes and their network are those of the offer.");
    } else if (status == TC_OK && setup.rental.quote.offer) {
        out->as_rented = setup;
        out->as_rented.rental.quote.approximate = true;
    }
    json_decref(notes);
    tc_footprint_free(&on_offer);
    return status == TC_BAD_INPUT ? TC_OK : status; /* the job's layout may not suit those machines */
}

static tc_status explain_cost(const tc_estimate *estimate, tc_session *session, tc_error *err) {
    const tc_setup *setup = &estimate->setup;
    tc_job job = setup->scenario.job;
    tc_prices *prices = NULL;
    if (!tc_job_has_own_price(&job)) {
        TC_TRY(tc_session_prices_of(&prices, session, setup->scenario.device, err));
    }
    job.offloaded_bytes = setup->memory.host_bytes * (double)job.devices_per_node;
    tc_quote_explain(&setup->rental.quote, prices, &job, setup->scenario.device, estimate->notes);
    tc_rental again;
    return setup->rental.quote.counts_revocations
               ? tc_rent(&again, session, prices, setup->rental.quote.offer, &setup->scenario, &setup->time,
                         estimate->notes, err)
               : TC_OK;
}

static tc_status fill(tc_estimate *out, tc_footprint *footprint, tc_session *session,
                      const tc_scenario *unplaced, const tc_device *device, bool rents, json_t *notes,
                      tc_error *err) {
    *out = (tc_estimate){.stated = unplaced->job, .notes = notes};
    const tc_setup *setup = &out->setup;
    const tc_offer *nearest;
    size_t notes_before = json_array_size(notes);
    TC_TRY(set_up(&out->setup, footprint, &nearest, session, unplaced, device, notes, err));
    const tc_offer *offer = nearest ? nearest : rents ? setup->rental.quote.offer : NULL;
    if (offer) {
        TC_TRY(move_to_offer(out, footprint, offer, session, unplaced, rents, notes_before, err));
    }
    note_idle_keys(notes, &setup->scenario.job);
    tc_note_thin_evidence(notes, &setup->time, &setup->scenario);
    tc_note_recording(notes, &setup->scenario, &setup->time, &setup->memory);
    TC_TRY(explain_cost(out, session, err));
    TC_TRY(tc_footprint_max_batch(&out->max_batch_size, footprint, &setup->scenario, false,
                                  (int64_t)TC_MAX_BATCH, err));
    return setup->memory.fits && !setup->memory.tight
               ? TC_OK
               : tc_advise_on_memory(&out->advice, footprint, &setup->scenario, err);
}

tc_status tc_estimate_on(tc_estimate *out, tc_session *session, const tc_scenario *unplaced,
                         const tc_device *device, bool rents, json_t *notes, tc_error *err) {
    tc_footprint footprint = {0};
    tc_status status = fill(out, &footprint, session, unplaced, device, rents, notes, err);
    tc_footprint_free(&footprint);
    return status;
}

tc_status tc_estimate_job(tc_estimate *out, const tc_call *call, const tc_scenario *unplaced, json_t *notes,
                          tc_error *err) {
    const tc_device *device;
    if (!unplaced->job.device) {
        return tc_bad_input(err,
                            "the job has no device; add one, such as H100 (`traincast devices` lists them)");
    }
    TC_TRY(tc_session_device(&device, call->session, unplaced->job.device, notes, err));
    return tc_estimate_on(out, call->session, unplaced, device, tc_call_rents(call, &unplaced->job), notes,
                          err);
}
