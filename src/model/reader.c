#include "model/reader.h"

#include "base/files.h"
#include "base/surroundings.h"
#include "model/file_kind.h"
#include "model/models.h"

#include <string.h>

static tc_status refuse_format(const tc_model_file *file, tc_error *err) {
    const char *advice = tc_file_kind_advice(file);
    if (advice) {
        return tc_bad_input(err, "%s: %s", file->name, advice);
    }
    tc_text formats = {0};
    for (const tc_reader *const *reader = tc_readers; *reader; reader++) {
        tc_text_printf(&formats, "%s%s",
                       reader == tc_readers ? ""
                       : reader[1]          ? ", "
                                            : " or ",
                       (*reader)->format);
    }
    tc_error_set(err, "%s: this is no model that traincast reads; give %s", file->name,
                 tc_text_string(&formats));
    tc_text_free(&formats);
    return TC_BAD_INPUT;
}

static const tc_source *config_tracer(tc_session *session) {
    const tc_source *const *source = session ? tc_session_surroundings(session)->sources : NULL;
    while (source && *source && !(*source)->trace_config) {
        source++;
    }
    return source ? *source : NULL;
}

tc_status tc_model_read(tc_graph **out, const tc_model_file *file, const tc_model_args *args, tc_error *err) {
    const tc_reader *const *reader = tc_readers;
    while (*reader && !(*reader)->sniff(file)) {
        reader++;
    }
    if (!*reader) {
        return refuse_format(file, err);
    }
    tc_builder builder;
    TC_TRY(tc_builder_start(&builder, file->name, err));
    (*reader)->read(&builder, file, args);
    tc_status status = tc_builder_finish(out, &builder);
    const tc_source *tracer = builder.needs_trace ? config_tracer(file->session) : NULL;
    if (tracer) {
        status = tracer->trace_config(out, file, args, err);
    }
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", file->name);
    }
    return status;
}

/* Past the class's name that print(model.config) puts first. */
static const char *json_start(const char *text) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    static const char ending[] = "Config {";
    const char *word = text + strspn(text, " \t\n");
    size_t length = strspn(word, letters), suffix = strcspn(ending, " ");
    return length >= suffix && tc_starts_with(word + length - suffix, ending) ? word + length : text;
}

static bool looks_like_json(const tc_bytes *bytes) {
    enum { GLANCE_BYTES = 2048 };
    tc_text start = {0};
    tc_input_clean(&start, bytes->data, bytes->size < GLANCE_BYTES ? bytes->size : GLANCE_BYTES, "", NULL);
    const char *text = json_start(tc_text_string(&start));
    char first = text[strspn(text, " \t\n")];
    tc_text_free(&start);
    return first == '{' || first == '[' || first == '/';
}

tc_status tc_model_parse_json(json_t **out, const void *bytes, size_t size, const char *name, tc_error *err) {
    tc_text text = {0};
    tc_status status = size > TC_MAX_MODEL_JSON_BYTES ? TC_OK : tc_input_clean(&text, bytes, size, name, err);
    if (size > TC_MAX_MODEL_JSON_BYTES || text.length > TC_MAX_MODEL_JSON_BYTES) {
        status = tc_bad_input(
            err, "%s: it is over the limit of %zu MiB for a model's JSON; is it the file you meant?", name,
            TC_MAX_MODEL_JSON_BYTES >> 20);
    } else if (status == TC_OK) {
        status = tc_json_parse(out, json_start(tc_text_string(&text)), name, 1, err);
    }
    tc_text_free(&text);
    return status;
}

static tc_status parse_json(tc_model_file *file, tc_error *err) {
    tc_status status = tc_model_parse_json(&file->json, file->bytes, file->size, file->name, err);
    return status == TC_BAD_INPUT && tc_file_kind_advice(file) ? refuse_format(file, err) : status;
}

tc_status tc_model_load_path(tc_graph **out, tc_session *session, const char *path, const tc_model_args *args,
                             tc_error *err) {
    tc_bytes bytes;
    TC_TRY(tc_bytes_open(&bytes, path, err));
    tc_model_file file = {.name = path,
                          .path = path,
                          .bytes = bytes.data,
                          .size = bytes.size,
                          .mapped = bytes.mapped,
                          .session = session};
    tc_status status = looks_like_json(&bytes) ? parse_json(&file, err) : TC_OK;
    if (status == TC_OK) {
        status = tc_model_read(out, &file, args, err);
    }
    json_decref(file.json);
    tc_bytes_close(&bytes);
    return status;
}
