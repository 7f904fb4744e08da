#include "pilot/logs/admin_comment.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

enum { MOST_JSON_BYTES = 16 << 20, GZIP_WINDOW = 16 + MAX_WBITS };

static void decode_base64(tc_text *out, const char *text) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    unsigned bits = 0, count = 0;
    for (const char *digit; *text && (digit = strchr(alphabet, *text)); text++) {
        bits = (bits << 6 | (unsigned)(digit - alphabet)) & 0xFFFF;
        if ((count += 6) >= 8) {
            count -= 8;
            tc_text_repeat(out, (char)(bits >> count), 1);
        }
    }
}

static json_t *unpack(const tc_text *packed) {
    z_stream stream = {.next_in = (Bytef *)packed->data, .avail_in = (uInt)packed->length};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK) {
        return NULL;
    }
    tc_text text = {0};
    int code = Z_OK;
    while (code == Z_OK && text.length < MOST_JSON_BYTES && !text.failed) {
        char chunk[4096];
        stream.next_out = (Bytef *)chunk;
        stream.avail_out = sizeof chunk;
        code = inflate(&stream, Z_NO_FLUSH);
        tc_text_append(&text, chunk, sizeof chunk - stream.avail_out);
    }
    inflateEnd(&stream);
    json_t *summary = NULL;
    tc_error unused;
    bool read = code == Z_STREAM_END &&
                tc_json_parse(&summary, tc_text_string(&text), "AdminComment", 1, &unused) == TC_OK;
    tc_text_free(&text);
    return read ? summary : NULL;
}

typedef struct {
    double sum, count, most;
} tally;

static void add_value(tally *into, const json_t *value) {
    if (json_is_number(value)) {
        *into = (tally){into->sum + json_number_value(value), into->count + 1,
                        fmax(into->most, json_number_value(value))};
    }
}

/* Over all nodes, and over a node's GPUs where the key holds one value for each. */
static tally tally_key(json_t *nodes, const char *key) {
    tally all = {.most = NAN};
    const char *name, *gpu;
    json_t *node, *value;
    json_object_foreach(nodes, name, node) {
        json_t *figure = json_object_get(node, key);
        add_value(&all, figure);
        json_object_foreach(figure, gpu, value) {
            add_value(&all, value);
        }
    }
    return all;
}

bool tc_admin_comment_read(tc_observed *observed, const char *comment) {
    if (!tc_starts_with(comment, "JS1:")) {
        return false;
    }
    tc_text packed = {0};
    decode_base64(&packed, comment + strlen("JS1:"));
    json_t *summary = unpack(&packed), *nodes = json_object_get(summary, "nodes");
    tc_text_free(&packed);
    if (nodes) {
        tally memory = tally_key(nodes, "used_memory"), busy = tally_key(nodes, "gpu_utilization");
        double gpus = tally_key(nodes, "gpu_total_memory").count,
               gpu_bytes = tally_key(nodes, "gpu_used_memory").most;
        json_t *detail = json_object();
        tc_json_set_number(detail, "peak_host_bytes", memory.count > 0 ? memory.sum : NAN);
        tc_json_set_number(detail, "peak_host_bytes_per_node", memory.most);
        tc_json_set_number(detail, "gpus", gpus);
        tc_json_set_number(detail, "peak_gpu_bytes", gpu_bytes);
        tc_json_set_number(detail, "gpu_utilization_percent", busy.sum / busy.count);
        tc_observed_set_detail(observed, "admin_comment", detail);
        observed->peak_host_bytes_per_node = fmax(observed->peak_host_bytes_per_node, memory.most);
        observed->gpus = fmax(observed->gpus, gpus);
        observed->peak_gpu_bytes = fmax(observed->peak_gpu_bytes, gpu_bytes);
        observed->total_gpu_bytes =
            fmax(observed->total_gpu_bytes, tally_key(nodes, "gpu_total_memory").most);
        observed->gpu_utilization_percent = fmax(observed->gpu_utilization_percent, busy.sum / busy.count);
    }
    json_decref(summary);
    return nodes != NULL;
}
