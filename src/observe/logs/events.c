/* A record is a length, its checksum, an Event message and its checksum. The field numbers are those of
 * TensorFlow's event.proto, summary.proto and tensor.proto. */
#include "observe/logs/events.h"

#include "base/memory.h"
#include "observe/logs/curve.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { HEADER_BYTES = 12, CHECKSUM_BYTES = 4, MOST_RECORD_BYTES = 1 << 20 }; /* larger ones hold no scalars */
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_SUMMARY = 5, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_TENSOR = 8 };
enum { TENSOR_TYPE = 1, TENSOR_CONTENT = 4, TENSOR_FLOATS = 5, TENSOR_DOUBLES = 6, FLOAT = 1, DOUBLE = 2 };

typedef struct {
    const unsigned char *data;
    size_t size;
} span;

typedef struct {
    uint64_t number, integer;
    span bytes; /* of any field but a varint */
} field;

static uint64_t little_endian(const unsigned char *bytes, size_t size) {
    uint64_t value = 0;
    while (size-- > 0) {
        value = value << 8 | bytes[size];
    }
    return value;
}

/* CRC-32C of the eight bytes of a length, masked as TFRecord does. */
static bool has_sound_length(const unsigned char header[HEADER_BYTES]) {
    static const uint32_t nibbles[16] = {
        0x00000000, 0x105EC76F, 0x20BD8EDE, 0x30E349B1, 0x417B1DBC, 0x5125DAD3, 0x61C69362, 0x7198540D,
        0x82F63B78, 0x92A8FC17, 0xA24BB5A6, 0xB21572C9, 0xC38D26C4, 0xD3D3E1AB, 0xE330A81A, 0xF36E6F75};
    uint32_t crc = UINT32_MAX;
    for (int i = 0; i < 8; i++) {
        crc ^= header[i];
        crc = crc >> 4 ^ nibbles[crc & 15];
        crc = crc >> 4 ^ nibbles[crc & 15];
    }
    crc = ~crc;
    return (uint32_t)((crc >> 15 | crc << 17) + 0xA282EAD8U) == little_endian(header + 8, CHECKSUM_BYTES);
}

static bool take_varint(uint64_t *out, span *message) {
    *out = 0;
    for (unsigned shift = 0; shift < 64 && message->size > 0; shift += 7) {
        message->size--;
        *out |= (uint64_t)(*message->data & 0x7F) << shift;
        if (*message->data++ < 0x80) {
            return true;
        }
    }
    return false;
}

static bool take_field(field *out, span *message) {
    uint64_t key, size = 0;
    *out = (field){0};
    if (!take_varint(&key, message)) {
        return false;
    }
    out->number = key >> 3;
    if ((key & 7) == VARINT) {
        return take_varint(&out->integer, message);
    }
    size = (key & 7) == FIXED64 ? 8 : (key & 7) == FIXED32 ? 4 : UINT64_MAX;
    if (((key & 7) == DELIMITED && !take_varint(&size, message)) || size > message->size) {
        return false;
    }
    out->bytes = (span){message->data, size};
    *message = (span){message->data + size, message->size - size};
    return true;
}

/* One float or one double, by its size. */
static double real_in(span bytes) {
    uint64_t wide = bytes.size <= 8 ? little_endian(bytes.data, bytes.size) : 0;
    uint32_t narrow = (uint32_t)wide;
    float single;
    double value;
    memcpy(&single, &narrow, sizeof single);
    memcpy(&value, &wide, sizeof value);
    return bytes.size == sizeof single ? single : bytes.size == sizeof value ? value : NAN;
}

static double scalar_in(span tensor) {
    uint64_t type = 0;
    span content = {0};
    for (field part; take_field(&part, &tensor);) {
        type = part.number == TENSOR_TYPE ? part.integer : type;
        content = part.number >= TENSOR_CONTENT && part.number <= TENSOR_DOUBLES ? part.bytes : content;
    }
    return (type == FLOAT && content.size == 4) || (type == DOUBLE && content.size == 8) ? real_in(content)
                                                                                         : NAN;
}

/* Keras's callback counts its epoch_ series in epochs, from 0. */
static bool counts_epochs(const tc_curve *curve) {
    return tc_starts_with(curve->name, "epoch_");
}

static void read_value(tc_curves *curves, span message, double at_s, double step) {
    span tag = {0};
    double value = NAN;
    for (field part; take_field(&part, &message);) {
        tag = part.number == VALUE_TAG ? part.bytes : tag;
        value = part.number == VALUE_SIMPLE   ? real_in(part.bytes)
                : part.number == VALUE_TENSOR ? scalar_in(part.bytes)
                                              : value;
    }
    tc_curve *curve = tag.size > 0 && !isnan(value) && !memchr(tag.data, 0, tag.size)
                          ? tc_curves_find(curves, (const char *)tag.data, tag.size, false)
                          : NULL;
    if (curve) {
        tc_curve_add(curve, at_s, step,
                     counts_epochs(curve) ? (tc_score){value, step + 1, NAN} : (tc_score){value, NAN, step});
    }
}

static void read_event(tc_curves *curves, span event) {
    double at_s = NAN, step = 0;
    span summary = {0};
    for (field part; take_field(&part, &event);) {
        at_s = part.number == EVENT_TIME ? real_in(part.bytes) : at_s;
        step = part.number == EVENT_STEP ? (double)(int64_t)part.integer : step;
        summary = part.number == EVENT_SUMMARY ? part.bytes : summary;
    }
    for (field part; isfinite(at_s) && take_field(&part, &summary);) {
        if (part.number == SUMMARY_VALUE) {
            read_value(curves, part.bytes, at_s, step);
        }
    }
}

/* False if it stopped at damage. */
static bool read_records(tc_curves *curves, FILE *file, unsigned char *record) {
    unsigned char header[HEADER_BYTES];
    while (fread(header, 1, sizeof header, file) == sizeof header) {
        uint64_t size = little_endian(header, 8);
        if (!has_sound_length(header) || size > INT32_MAX) {
            return false;
        }
        if (size > MOST_RECORD_BYTES) {
            fseeko(file, (off_t)size + CHECKSUM_BYTES, SEEK_CUR);
        } else if (fread(record, 1, size + CHECKSUM_BYTES, file) == size + CHECKSUM_BYTES) {
            read_event(curves, (span){record, size});
        }
    }
    return true;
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

bool tc_is_event_file(const char *path) {
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rbe") : NULL;
    unsigned char header[HEADER_BYTES];
    bool is = file && fread(header, 1, sizeof header, file) == sizeof header && has_sound_length(header);
    if (file) {
        fclose(file);
    }
    return is;
}

tc_status tc_events_read(tc_observed *observed, const char *path, json_t *notes, tc_error *err) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return tc_bad_input(err, "%s: cannot open it (%s); check the path", path, strerror(errno));
    }
    tc_curves *curves = calloc(1, sizeof *curves);
    unsigned char *record = malloc(MOST_RECORD_BYTES + CHECKSUM_BYTES);
    tc_status status = curves && record ? TC_OK : tc_no_memory(err);
    if (status == TC_OK) {
        if (!read_records(curves, file, record)) {
            tc_note(notes, "%s is damaged at byte %lld: only what comes before is read.", path,
                    (long long)ftello(file) - HEADER_BYTES);
        }
        conclude(observed, curves, path);
        tc_curves_free(curves);
    }
    free(curves);
    free(record);
    fclose(file);
    return status;
}
