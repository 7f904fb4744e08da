#include "hardware/catalog.h"

#include "base/surroundings.h"
#include "base/files.h"
#include "base/units.h"
#include "hardware/device_counts.h"
#include "hardware/variants.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct own_device {
    tc_device device;
    tc_sheet sheet;
    json_t *stated; /* as the user wrote it */
    json_t *normal; /* owns the sheet's strings */
    struct own_device *next;
} own_device;

typedef struct {
    tc_device_table table;
    own_device *own; /* the latest first */
    json_t *files;   /* what each path held, read once a request */
    unsigned long request_number;
} catalog;

static void free_own(own_device *own) {
    json_decref(own->stated);
    json_decref(own->normal);
    free(own);
}

static void close_catalog(void *state) {
    catalog *known = state;
    for (own_device *next; known->own; known->own = next) {
        next = known->own->next;
        free_own(known->own);
    }
    json_decref(known->files);
    tc_device_table_free(&known->table);
    free(known);
}

static tc_status open_catalog(void **out, tc_session *session, tc_error *err) {
    (void)session;
    catalog *known = calloc(1, sizeof *known);
    if (!known) {
        return tc_no_memory(err);
    }
    known->files = json_object();
    tc_status status = known->files ? tc_device_table_load(&known->table, err) : tc_no_memory(err);
    if (status != TC_OK) {
        close_catalog(known);
        return status;
    }
    *out = known;
    return TC_OK;
}

static const tc_service catalog_service = {open_catalog, close_catalog};

tc_status tc_session_devices(const tc_device_table **out, tc_session *session, tc_error *err) {
    catalog *known;
    TC_TRY(tc_session_service(&known, session, &catalog_service, err));
    *out = &known->table;
    return TC_OK;
}

tc_status tc_session_device_key(json_t **out, tc_session *session, const tc_device *device, tc_error *err) {
    catalog *known;
    TC_TRY(tc_session_service(&known, session, &catalog_service, err));
    const own_device *own = known->own;
    while (own && &own->device != device) {
        own = own->next;
    }
    *out = own ? json_deep_copy(own->stated) : tc_json_string(device->sheet ? device->name : "cpu");
    return *out ? TC_OK : tc_no_memory(err);
}

bool tc_is_local_name(const char *name) {
    return name && (tc_same_name(name, "local") || tc_same_name(name, "cpu"));
}

void tc_device_caveats(const tc_device *device, json_t *notes) {
    tc_device again;
    if (notes && device->sheet) {
        tc_device_from_sheet(&again, device->sheet, notes, NULL);
    }
}

static tc_status find_known(const tc_device **out, const catalog *known, const char *name, json_t *notes,
                            tc_error *err) {
    *out = tc_device_table_find(&known->table, name, notes);
    for (const own_device *own = known->own; own && !*out; own = own->next) {
        *out = tc_same_name(own->device.name, name) ? &own->device : NULL;
    }
    tc_counted_device counted;
    if (!*out && tc_device_count_in_name(&counted, name) &&
        tc_device_table_find(&known->table, counted.name, NULL)) {
        return tc_bad_input(err, "\"%.80s\" is %lld devices, where one is wanted; write %s", name,
                            (long long)counted.count, counted.name);
    }
    return *out ? TC_OK
                : tc_bad_input(err,
                               "unknown device \"%.80s\"%s; `traincast devices` lists the known ones, and "
                               "--device takes a file with your own",
                               name, tc_device_table_hint(&known->table, name).text);
}

/* What `devices --json` prints beside the sheet, so that its output can be edited and read back. */
static tc_status drop_printed_keys(json_t *object, tc_error *err) {
    double bytes = tc_json_get_number(object, "memory_bytes");
    if (!isnan(bytes) && !(fabs(bytes - TC_GIB * tc_json_get_number(object, "memory_gib")) < 1)) {
        return tc_bad_input(err, "a device's size is its memory_gib; remove memory_bytes");
    }
    json_object_del(object, "memory_bytes");
    json_object_del(object, "aliases");
    json_object_del(object, "assumptions");
    return TC_OK;
}

static tc_status fill_own(own_device *own, const catalog *known, tc_error *err) {
    const json_t *like = json_object_get(own->stated, "like");
    const tc_device *base = NULL;
    if (like && !json_is_string(like)) {
        return tc_bad_input(err, "a device's \"like\" must name a known one, such as \"H100\"");
    }
    if (like) {
        TC_TRY(find_known(&base, known, json_string_value(like), NULL, err));
    }
    own->sheet = base ? *base->sheet : tc_sheet_blank();
    own->sheet.source = own->sheet.derived = NULL;
    json_object_del(own->normal, "like");
    TC_TRY(drop_printed_keys(own->normal, err));
    if (!tc_json_get_string(own->normal, "device") && !tc_json_get_string(own->normal, "name")) {
        json_object_set_new(own->normal, "device",
                            base ? json_sprintf("custom %s", base->name) : json_string("custom device"));
    }
    TC_TRY(tc_sheet_update(&own->sheet, own->normal, err));
    return tc_device_from_sheet(&own->device, &own->sheet, NULL, err);
}

static tc_status from_object(const tc_device **out, catalog *known, const json_t *object, json_t *notes,
                             tc_error *err) {
    own_device *own = known->own;
    while (own && !json_equal(own->stated, object)) {
        own = own->next;
    }
    if (!own) {
        if (!(own = calloc(1, sizeof *own))) {
            return tc_no_memory(err);
        }
        own->stated = json_deep_copy(object);
        own->normal = json_deep_copy(object);
        tc_status status = own->stated && own->normal ? fill_own(own, known, err) : tc_no_memory(err);
        if (status != TC_OK) {
            free_own(own);
            return status;
        }
        own->next = known->own;
        known->own = own;
    }
    const char *like = tc_json_get_string(object, "like");
    if (like) {
        tc_device_table_find(&known->table, like, notes);
    }
    *out = &own->device;
    return TC_OK;
}

/* An empty cell beside `like` keeps that part's figure. */
static json_t *row_to_object(const tc_sheet *sheet, const char *like) {
    json_t *object = tc_sheet_to_json(sheet), *value;
    const char *key;
    void *next;
    json_object_foreach_safe(object, next, key, value) {
        if (json_is_null(value)) {
            json_object_del(object, key);
        }
    }
    if (*like) {
        tc_json_set_string(object, "like", like);
    }
    return object;
}

static tc_status parse_table(json_t **out, const char *text, const char *path, tc_error *err) {
    tc_csv csv;
    tc_sheet *sheets;
    TC_TRY(tc_csv_parse(&csv, text, path, tc_sheet_header, err));
    tc_status status = tc_sheets_from_csv(&sheets, &csv, err);
    *out = status == TC_OK ? json_array() : NULL;
    for (size_t i = 0; *out && i < csv.row_count; i++) {
        json_array_append_new(*out,
                              row_to_object(&sheets[i], tc_csv_cell(&csv, i, tc_csv_column(&csv, "like"))));
    }
    tc_csv_free(&csv);
    return status;
}

/* An array of objects, borrowed from the catalog. */
static tc_status read_file(json_t **out, catalog *known, const char *path, tc_error *err) {
    if ((*out = json_object_get(known->files, path))) {
        return TC_OK;
    }
    tc_text text = {0};
    tc_status status = tc_input_read(&text, path, err);
    if (status == TC_OK) {
        const char *start = tc_text_string(&text);
        char first = start[strspn(start, " \t\n")];
        status = tc_ends_with(path, ".json") || first == '{' || first == '['
                     ? tc_json_parse(out, start, path, 1, err)
                     : parse_table(out, start, path, err);
    }
    tc_text_free(&text);
    TC_TRY(status);
    *out = json_is_array(*out) ? *out : json_pack("[o]", *out);
    return json_object_set_new_nocheck(known->files, path, *out) == 0 ? TC_OK : tc_no_memory(err);
}

static const char *stated_name(const json_t *row) {
    const char *name = tc_json_get_string(row, "device");
    name = name ? name : tc_json_get_string(row, "name");
    return name ? name : "";
}

static tc_status from_file(const tc_device **out, catalog *known, const char *path, const char *name,
                           json_t *notes, tc_error *err) {
    json_t *rows;
    TC_TRY(read_file(&rows, known, path, err));
    size_t count = json_array_size(rows), row = 0;
    TC_TRY(tc_sheets_check_count(count, path, err));
    while (name && row < count && !tc_same_name(stated_name(json_array_get(rows, row)), name)) {
        row++;
    }
    if (!json_is_object(json_array_get(rows, 0))) {
        return tc_bad_input(
            err, "%s holds no device; give it a row, or an object such as {\"like\": \"H100\"}", path);
    }
    if (count > 1 && !*stated_name(json_array_get(rows, 0))) {
        return tc_bad_input(err, "%s holds several devices without names; give each a \"device\"", path);
    }
    if (row == count || (!name && count > 1)) {
        return tc_bad_input(err, "%s holds %zu device%s; name one, as in %s:%s", path, count,
                            count > 1 ? "s" : "", path, stated_name(json_array_get(rows, 0)));
    }
    tc_status status = from_object(out, known, json_array_get(rows, row), notes, err);
    if (status != TC_OK) {
        tc_error_prefix(err, "%s", path);
    }
    return status;
}

static bool looks_like_path(const char *text) {
    return strchr(text, '/') || strstr(text, ".json") || strstr(text, ".csv") || tc_file_exists(text);
}

static tc_status from_path(const tc_device **out, catalog *known, const char *text, json_t *notes,
                           tc_error *err) {
    const char *colon = tc_file_exists(text) ? NULL : strrchr(text, ':');
    char *path = strndup(text, colon ? (size_t)(colon - text) : strlen(text));
    tc_status status =
        path ? from_file(out, known, path, colon ? colon + 1 : NULL, notes, err) : tc_no_memory(err);
    free(path);
    return status;
}

/* Leaves the message as it is if the name is no variant either. */
static tc_status from_variant(const tc_device **out, catalog *known, const char *name, json_t *notes,
                              tc_error *err) {
    json_t *object;
    TC_TRY(tc_device_variant(&object, &known->table, name, notes, err));
    tc_status status = object ? from_object(out, known, object, notes, err) : TC_BAD_INPUT;
    json_decref(object);
    return status;
}

tc_status tc_session_device_named(const tc_device **out, tc_session *session, const char *name, json_t *notes,
                                  tc_error *err) {
    const tc_surroundings *around = tc_session_surroundings(session);
    if (around->local_device && tc_is_local_name(name)) {
        return around->local_device(out, session, name, notes, err);
    }
    catalog *known;
    TC_TRY(tc_session_service(&known, session, &catalog_service, err));
    if (known->request_number != tc_session_request_number(session)) {
        known->request_number = tc_session_request_number(session);
        json_object_clear(known->files);
    }
    tc_status status = find_known(out, known, name, notes, err);
    if (status != TC_OK) {
        status = looks_like_path(name) ? from_path(out, known, name, notes, err)
                                       : from_variant(out, known, name, notes, err);
    }
    TC_TRY(status);
    tc_device_note_memory(*out, name, notes);
    tc_device_caveats(*out, notes);
    return TC_OK;
}

tc_status tc_session_device(const tc_device **out, tc_session *session, json_t *device, json_t *notes,
                            tc_error *err) {
    if (json_is_string(device)) {
        return tc_session_device_named(out, session, json_string_value(device), notes, err);
    }
    if (!json_is_object(device)) {
        return tc_bad_input(err,
                            "device must be one name, file or object; `traincast devices` lists the names");
    }
    catalog *known;
    TC_TRY(tc_session_service(&known, session, &catalog_service, err));
    TC_TRY(from_object(out, known, device, notes, err));
    tc_device_caveats(*out, notes);
    return TC_OK;
}
