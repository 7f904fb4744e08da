#include "plan/rounds.h"

#include "base/stats.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>

enum { VERSION = 1 };

static const double EXCHANGE_SHARE = 0.1; /* of a round: what the recommended frequency allows */
static const double STRAGGLER = 1.25;     /* times the middle worker's step */
static const double NOTICE_S = 30;        /* torchrun's wait after SIGTERM, and the shortest spot notice */

const char *const tc_phase_keys[] = {"data_s", "compute_s", "update_s", "waiting_s", "exchange_s"};

static bool is_measured(const json_t *row) {
    bool measured = tc_json_get_number(row, "steps") >= 0 && tc_json_get_number(row, "samples") >= 0;
    for (int phase = 0; phase < TC_PHASE_COUNT; phase++) {
        measured = measured && tc_json_get_number(row, tc_phase_keys[phase]) >= 0;
    }
    return measured;
}

static bool are_measured(const json_t *rows, size_t count) {
    bool measured = count > 0 && json_array_size(rows) == count;
    for (size_t i = 0; measured && i < count; i++) {
        measured = is_measured(json_array_get(rows, i));
    }
    return measured;
}

static tc_status check(const json_t *statistics, tc_error *err) {
    double version = tc_json_get_number(statistics, "version");
    const json_t *workers = tc_json_at(statistics, "workers"), *timeline = tc_json_at(statistics, "timeline");
    if (version > VERSION) {
        return tc_bad_input(err, "these statistics are of version %g; upgrade traincast to read them",
                            version);
    }
    if (version != VERSION || !are_measured(workers, json_array_size(workers)) ||
        !json_array_size(timeline) || !(tc_json_get_number(statistics, "job.averaging_frequency") >= 1)) {
        return tc_bad_input(err, "expected the file that traincast.distributed writes with --statistics");
    }
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        if (!are_measured(tc_json_at(json_array_get(timeline, i), "workers"), json_array_size(workers))) {
            return tc_bad_input(err, "timeline entry %zu lacks some worker's steps or times", i + 1);
        }
    }
    return TC_OK;
}

static double busy_s(const json_t *row) {
    return tc_json_get_number(row, "data_s") + tc_json_get_number(row, "compute_s") +
           tc_json_get_number(row, "update_s");
}

static double step_s(const json_t *row) {
    double steps = tc_json_get_number(row, "steps");
    return steps > 0 ? busy_s(row) / steps : NAN;
}

/* Medians over the rounds, so that warm-up and a short last round do not count. */
static double worker_step_s(const json_t *timeline, size_t rank, double *scratch) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        scratch[count] = step_s(json_array_get(tc_json_at(json_array_get(timeline, i), "workers"), rank));
        count += !isnan(scratch[count]);
    }
    return tc_median(scratch, count);
}

static double exchange_s(const json_t *rows) {
    double longest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        longest = fmax(longest, tc_json_get_number(json_array_get(rows, i), "exchange_s"));
    }
    return longest;
}

/* The time until the last worker is ready, for each step of the mean worker. */
static double local_step_s(const json_t *rows) {
    double longest = 0, steps = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        longest = fmax(longest, busy_s(json_array_get(rows, i)));
        steps += tc_json_get_number(json_array_get(rows, i), "steps");
    }
    return longest * (double)json_array_size(rows) / fmax(steps, 1);
}

static double median_round(const json_t *timeline, double (*of)(const json_t *rows), double *scratch) {
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        scratch[i] = of(tc_json_at(json_array_get(timeline, i), "workers"));
    }
    return tc_median(scratch, json_array_size(timeline));
}

static void find_stragglers(json_t *workers, const json_t *timeline, double *scratch, json_t *advice) {
    size_t count = json_array_size(workers), timed = 0;
    for (size_t rank = 0; rank < count; rank++) {
        tc_json_set_number(json_array_get(workers, rank), "step_s", worker_step_s(timeline, rank, scratch));
    }
    for (size_t rank = 0; rank < count; rank++) {
        scratch[timed] = tc_json_get_number(json_array_get(workers, rank), "step_s");
        timed += !isnan(scratch[timed]);
    }
    tc_sort(scratch, timed);
    double middle = timed ? scratch[(timed - 1) / 2] : NAN;
    for (size_t rank = 0; rank < count; rank++) {
        json_t *worker = json_array_get(workers, rank);
        double ratio = tc_json_get_number(worker, "step_s") / middle;
        double loading = tc_json_get_number(worker, "data_s") / busy_s(worker);
        json_object_set_new(worker, "straggler", json_boolean(ratio > STRAGGLER));
        if (ratio > STRAGGLER) {
            tc_note(advice,
                    "Worker %zu takes %.1f times as long a step as the middle worker. With --balance, faster "
                    "workers take more steps instead of waiting.",
                    rank, ratio);
        }
        if (loading > 0.25) {
            tc_note(advice, "Some workers spend over a quarter of a step loading data: try --prefetch 2.");
        }
    }
}

static json_t *frequency_table(double local_s, double average_s, double current, double recommended) {
    double frequencies[] = {1, 5, 20, current, recommended};
    json_t *rows = json_array();
    tc_sort(frequencies, TC_COUNT_OF(frequencies));
    for (size_t i = 0; i < TC_COUNT_OF(frequencies); i++) {
        if (i == 0 || frequencies[i] != frequencies[i - 1]) {
            double round_s = frequencies[i] * local_s + average_s;
            json_t *row = json_object();
            tc_json_set_number(row, "frequency", frequencies[i]);
            tc_json_set_number(row, "step_s", round_s / frequencies[i]);
            tc_json_set_number(row, "round_s", round_s);
            tc_json_set_number(row, "exchange_share", average_s / round_s);
            json_array_append_new(rows, row);
        }
    }
    return rows;
}

static void recommend(json_t *summary, double local_s, double average_s, json_t *advice) {
    double current = tc_json_get_number(summary, "job.averaging_frequency");
    double enough = fmax(1, ceil(average_s / local_s * (1 - EXCHANGE_SHARE) / EXCHANGE_SHARE));
    double within_notice = floor((NOTICE_S - average_s) / local_s);
    double frequency = within_notice >= 1 ? fmin(enough, within_notice) : enough;
    tc_json_set_number(summary, "step_s", local_s + average_s / current);
    tc_json_set_number(summary, "exchange_s", average_s);
    tc_json_set_number(summary, "recommended_frequency", frequency);
    json_object_set_new(summary, "frequencies", frequency_table(local_s, average_s, current, frequency));
    if (frequency < enough) {
        tc_note(advice, "%.0f is the highest frequency whose round ends within a notice of %.0f s.",
                frequency, NOTICE_S);
    } else {
        tc_note(advice, "%.0f is the lowest frequency at which exchanges take at most %s of the time.",
                frequency, tc_format_percent(EXCHANGE_SHARE).text);
    }
    if (within_notice < 1) {
        tc_note(advice, "No round ends within a notice of %.0f s, so rely on --checkpoint-interval.",
                NOTICE_S);
    }
    tc_note(advice,
            "A higher frequency risks accuracy: the workers' models drift apart between averages, most of "
            "all early in a run and at a high learning rate. Times cannot show that, so compare the loss "
            "of a short run. A longer round also delays the checkpoint that follows SIGTERM.");
    if (frequency > current && tc_json_get_switch(summary, "job.average_optimizer_state")) {
        tc_note(advice, "--optimizer-state keep sends less: a half with momentum, a third with Adam.");
    }
}

tc_status tc_rounds_summarize(json_t *statistics, tc_error *err) {
    TC_TRY(check(statistics, err));
    json_t *workers = tc_json_at(statistics, "workers"), *timeline = tc_json_at(statistics, "timeline");
    double *scratch = calloc(json_array_size(workers) + json_array_size(timeline), sizeof *scratch);
    if (!scratch) {
        return tc_no_memory(err);
    }
    double local_s = median_round(timeline, local_step_s, scratch);
    if (local_s > 0) {
        json_t *advice = json_array();
        recommend(statistics, local_s, median_round(timeline, exchange_s, scratch), advice);
        find_stragglers(workers, timeline, scratch, advice);
        json_object_set_new(statistics, "advice", advice);
    }
    free(scratch);
    return local_s > 0 ? TC_OK : tc_bad_input(err, "most rounds have no timed step");
}

json_t *tc_rounds_record(const json_t *summary) {
    static const char *const replaced[] = {"device", "devices"};
    json_t *job = json_deep_copy(tc_json_at(summary, "job")), *workers = json_array();
    const json_t *timed = tc_json_at(summary, "workers");
    for (size_t i = 0; i < json_array_size(timed); i++) {
        const json_t *worker = json_array_get(timed, i);
        json_array_append_new(workers, json_pack("{sO*sisO*}", "device", tc_json_at(worker, "device"),
                                                 "count", 1, "step_s", tc_json_at(worker, "step_s")));
    }
    for (size_t i = 0; i < TC_COUNT_OF(replaced); i++) {
        json_object_del(job, replaced[i]);
    }
    json_object_set_new(job, "workers", workers);
    return json_pack("{sos{sO*sO*sO*sO*}}", "job", job, "measured", "step_s", tc_json_at(summary, "step_s"),
                     "exchange_s", tc_json_at(summary, "exchange_s"), "exchange_bytes",
                     tc_json_at(summary, "exchange_bytes"), "runs", tc_json_at(summary, "rounds"));
}
