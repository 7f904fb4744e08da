/* Each record is an Event message. The field numbers are those of TensorFlow's event.proto, summary.proto and
 * tensor.proto. */
#include "pilot/logs/events.h"

#include "base/protobuf.h"
#include "pilot/logs/curve.h"
#include "pilot/logs/tfrecord.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_SUMMARY = 5, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_TENSOR = 8 };
enum { TENSOR_TYPE = 1, TENSOR_CONTENT = 4, TENSOR_FLOATS = 5, TENSOR_DOUBLES = 6, FLOAT = 1, DOUBLE = 2 };

/* One float or one double, by its size: a field of its own, or packed. */
static double real_in(const tc_wire_field *field) {
    size_t size = field->type == TC_WIRE_FIXED32 ? 4 : field->type == TC_WIRE_FIXED64 ? 8 : field->bytes.size;
    uint64_t wide = (uint64_t)field->value;
    for (size_t i = 0; i < field->bytes.size && i < sizeof wide; i++) {
        wide |= (uint64_t)field->bytes.at[i] << 8 * i;
    }
    uint32_t narrow = (uint32_t)wide;
    float single;
    double value;
    memcpy(&single, &narrow, sizeof single);
    memcpy(&value, &wide, sizeof value);
    return size == sizeof single ? single : size == sizeof value ? value : NAN;
}

static double scalar_in(tc_wire tensor) {
    int64_t type = 0;
    tc_wire_field content = {0};
    for (tc_wire_field part; tc_wire_next(&tensor, &part);) {
        type = part.number == TENSOR_TYPE ? part.value : type;
        content = part.number >= TENSOR_CONTENT && part.number <= TENSOR_DOUBLES ? part : content;
    }
    /* Two packed floats are as long as one double. */
    return (type == FLOAT && content.bytes.size <= 4) || type == DOUBLE ? real_in(&content) : NAN;
}

/* Keras's callback counts its epoch_ series in epochs, from 0. */
static bool counts_epochs(const tc_curve *curve) {
    return tc_starts_with(curve->name, "epoch_");
}

static void read_value(tc_curves *curves, tc_wire message, double at_s, double step) {
    tc_wire tag = {0};
    double value = NAN;
    for (tc_wire_field part; tc_wire_next(&message, &part);) {
        tag = part.number == VALUE_TAG ? part.bytes : tag;
        value = part.number == VALUE_SIMPLE   ? real_in(&part)
                : part.number == VALUE_TENSOR ? scalar_in(part.bytes)
                                              : value;
    }
    tc_curve *curve = tag.size > 0 && !isnan(value) && !memchr(tag.at, 0, tag.size)
                          ? tc_curves_find(curves, (const char *)tag.at, tag.size, false)
                          : NULL;
    if (curve) {
        tc_curve_add(curve, at_s, step,
                     counts_epochs(curve) ? (tc_score){value, step + 1, NAN} : (tc_score){value, NAN, step});
    }
}

static void read_event(tc_curves *curves, tc_wire event) {
    double at_s = NAN, step = 0;
    tc_wire summary = {0};
    for (tc_wire_field part; tc_wire_next(&event, &part);) {
        at_s = part.number == EVENT_TIME ? real_in(&part) : at_s;
        step = part.number == EVENT_STEP ? (double)part.value : step;
        summary = part.number == EVENT_SUMMARY ? part.bytes : summary;
    }
    for (tc_wire value; isfinite(at_s) && step >= 0 && tc_wire_next_of(&summary, SUMMARY_VALUE, &value);) {
        read_value(curves, value, at_s, step);
    }
}

static void give_epochs(tc_curve *curve, tc_observed *observed) {
    observed->epochs_seen = curve->points;
    observed->first_epoch = curve->first_step + 1;
    observed->epochs_done = observed->last_epoch = curve->last_step + 1;
    tc_pace_add(&observed->epochs, 1, NAN); /* nothing marks when the first began */
    for (size_t i = 0; i < curve->pace.count; i++) {
        tc_pace_add(&observed->epochs, curve->pace.laps[i].count, curve->pace.laps[i].seconds);
    }
}

/* The series with the most points times the run. Keras gives its two folders the same tags. */
static void conclude(tc_observed *observed, tc_curves *curves, const char *path) {
    const char *prefix = strstr(path, "validation/") ? "val_" : "";
    tc_curve *finest[2] = {NULL, NULL};
    for (size_t i = 0; i < curves->count; i++) {
        tc_curve *curve = &curves->curves[i], **rival = &finest[counts_epochs(curve)];
        if (tc_ends_with(curve->name, "_vs_iterations")) {
            continue;
        }
        *rival = !*rival || curve->points > (*rival)->points ? curve : *rival;
        char name[2 * TC_METRIC_BYTES];
        snprintf(name, sizeof name, "%s%s", prefix,
                 curve->name + (counts_epochs(curve) ? strlen("epoch_") : 0));
        tc_metric *metric = tc_scores_metric(&observed->scores, name, strlen(name));
        const tc_score scores[] = {curve->metric.first, curve->metric.lowest, curve->metric.highest,
                                   curve->metric.last};
        for (size_t j = 0; j < TC_COUNT_OF(scores); j++) {
            tc_metric_add(metric, scores[j]);
        }
    }
    if (finest[0]) {
        tc_curve_give_steps(finest[0], observed);
    }
    if (finest[1]) {
        give_epochs(finest[1], observed);
    }
}

tc_status tc_events_read(tc_observed *observed, const char *path, json_t *notes, tc_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return tc_bad_input(err, "%s: cannot open it (%s); check the path", path, strerror(errno));
    }
    tc_curves *curves = calloc(1, sizeof *curves);
    tc_tfrecords *records = tc_tfrecords_new();
    tc_status status = curves && records ? TC_OK : tc_no_memory(err);
    if (status == TC_OK) {
        /* A record with a sound checksum that does not parse is of a kind that we do not need. */
        for (bool foreign; tc_tfrecords_next(records, file);) {
            read_event(curves, (tc_wire){records->bytes, records->size, &foreign});
        }
        if (records->damaged) {
            tc_note(notes, "%s is damaged at byte %lld: only what comes before is read.", path,
                    records->sound_bytes);
        }
        conclude(observed, curves, path);
        tc_curves_free(curves);
    }
    free(curves);
    free(records);
    fclose(file);
    return status;
}
