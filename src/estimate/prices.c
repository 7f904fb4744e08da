#include "estimate/prices.h"

#include "hardware/catalog.h"
#include "base/data.h"
#include "base/files.h"
#include "base/outputs.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <math.h>

#define BUILT_IN_NAME "prices/offers.csv"
#define IMPORTED_NAME "prices.csv"
#define IMPORTED_TITLE "# traincast prices format "
enum { IMPORTED_FORMAT = 1 };

const tc_field tc_price_options[] = {
    {{"prices", "FILE", "take offers from this table or SkyPilot catalog, not from the built-in list"},
     TC_FIELD_REPEATED},
    {{0}}};

typedef struct {
    tc_prices prices;
    bool loaded;
    tc_prices first; /* the built-in offers of the first device that was asked for */
    const char *first_device;
    unsigned long first_request;
    json_t *paths; /* this request's */
    unsigned long paths_request, loaded_request;
} price_cache;

static void close_cache(void *state) {
    price_cache *cache = state;
    tc_offers_free(&cache->prices.offers);
    tc_terms_free(&cache->prices.terms);
    tc_offers_free(&cache->first.offers);
    tc_terms_free(&cache->first.terms);
    json_decref(cache->paths);
    free(cache);
}

static tc_status open_cache(void **out, tc_session *session, tc_error *err) {
    (void)session;
    *out = calloc(1, sizeof(price_cache));
    return *out ? TC_OK : tc_no_memory(err);
}

static const tc_service price_service = {open_cache, close_cache};

tc_status tc_call_use_prices(const tc_call *call, tc_error *err) {
    price_cache *cache;
    TC_TRY(tc_session_service(&cache, call->session, &price_service, err));
    json_decref(cache->paths);
    cache->paths = json_incref(tc_call_option(call, "prices"));
    cache->paths_request = tc_session_request_number(call->session);
    return TC_OK;
}

static tc_status find_own_device(const tc_device **out, void *session, const char *name, tc_error *err) {
    return tc_session_device_named(out, session, name, NULL, err);
}

static tc_status check_format(const char *text, const char *name, tc_error *err) {
    if (tc_starts_with(text, IMPORTED_TITLE) &&
        strtol(text + strlen(IMPORTED_TITLE), NULL, 10) > IMPORTED_FORMAT) {
        return tc_bad_input(err, "%s was written by a newer traincast; upgrade, or move the file away", name);
    }
    return TC_OK;
}

typedef tc_status (*text_source)(tc_text *out, const char *name, tc_error *err);

static tc_status read_offers(tc_offers *offers, tc_session *session, text_source read, const char *name,
                             tc_error *err) {
    tc_offer_reader reader = {.find_other = find_own_device, .user = session};
    TC_TRY(tc_session_devices(&reader.known, session, err));
    reader.warnings = json_array();
    tc_text text = {0};
    tc_status status = read(&text, name, err);
    status = status == TC_OK ? check_format(tc_text_string(&text), name, err) : status;
    status = status == TC_OK ? tc_offers_parse(offers, tc_text_string(&text), name, &reader, err) : status;
    for (size_t i = 0; i < json_array_size(reader.warnings); i++) {
        tc_session_warn(session, "%s", json_string_value(json_array_get(reader.warnings, i)));
    }
    json_decref(reader.warnings);
    tc_text_free(&text);
    return status;
}

/* A folder of CLOUD.csv files, or SkyPilot's own folder of CLOUD/vms.csv. */
static tc_status read_folder(tc_offers *offers, tc_session *session, const char *folder, tc_error *err) {
    static const char *const layouts[] = {"vms.csv", "*/vms.csv", "*.csv"};
    glob_t found = {0};
    for (size_t i = 0; i < TC_COUNT_OF(layouts) && found.gl_pathc == 0; i++) {
        tc_text pattern = {0};
        for (const char *at = folder; *at; at++) {
            tc_text_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
        }
        tc_text_printf(&pattern, "/%s", layouts[i]);
        globfree(&found);
        glob(tc_text_string(&pattern), 0, NULL, &found);
        tc_text_free(&pattern);
    }
    tc_status status = TC_OK;
    for (size_t i = 0; i < found.gl_pathc && status == TC_OK; i++) {
        status = read_offers(offers, session, tc_input_read, found.gl_pathv[i], err);
    }
    globfree(&found);
    return status;
}

tc_status tc_session_read_offers(tc_offers *offers, tc_session *session, const json_t *paths, tc_error *err) {
    offers->own = true;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        size_t before = offers->count;
        TC_TRY(tc_is_folder(path) ? read_folder(offers, session, path, err)
                                  : read_offers(offers, session, tc_input_read, path, err));
        if (offers->count == before) {
            return tc_bad_input(
                err, "%s holds no offer for a known device; each row needs a device and its usd_hour", path);
        }
    }
    return tc_offers_check_places(offers, err);
}

static tc_status load(price_cache *cache, tc_session *session, const char *imported, tc_error *err) {
    tc_offers *offers = &cache->prices.offers;
    const json_t *paths = cache->paths_request == tc_session_request_number(session) ? cache->paths : NULL;
    if (cache->loaded && !offers->own && !paths && !imported) {
        return TC_OK;
    }
    cache->loaded = false;
    tc_offers_free(offers);
    offers->own = imported != NULL;
    if (!cache->prices.terms.rows) {
        TC_TRY(tc_terms_load(&cache->prices.terms, err));
    }
    TC_TRY(paths      ? tc_session_read_offers(offers, session, paths, err)
           : imported ? read_offers(offers, session, tc_input_read, imported, err)
                      : read_offers(offers, session, tc_data_read, BUILT_IN_NAME, err));
    TC_TRY(tc_offers_index(offers, err));
    cache->loaded = true;
    return TC_OK;
}

static bool find_imported(tc_text *path) {
    return tc_home_path(path, TC_HOME_DATA, IMPORTED_NAME, NULL) == TC_OK &&
           tc_file_exists(tc_text_string(path));
}

tc_status tc_session_prices(tc_prices **out, tc_session *session, tc_error *err) {
    price_cache *cache;
    TC_TRY(tc_session_service(&cache, session, &price_service, err));
    if (!cache->loaded || cache->loaded_request != tc_session_request_number(session)) {
        tc_text path = {0};
        bool imported = find_imported(&path);
        tc_status status = load(cache, session, imported ? tc_text_string(&path) : NULL, err);
        tc_text_free(&path);
        TC_TRY(status);
        cache->loaded_request = tc_session_request_number(session);
    }
    *out = &cache->prices;
    return TC_OK;
}

/* The header, and the rows that name the device. The built-in table has full names and no quotes. */
static tc_status read_rows_of(tc_text *out, const char *device, tc_error *err) {
    tc_text all = {0};
    TC_TRY(tc_data_read(&all, BUILT_IN_NAME, err));
    const char *text = tc_text_string(&all), *at = text + strcspn(text, "\n") + 1;
    tc_text_append(out, text, (size_t)(at - text));
    while ((at = strstr(at, device))) {
        const char *start = at;
        while (start[-1] != '\n') {
            start--;
        }
        at += strcspn(at, "\n");
        tc_text_append(out, start, (size_t)(at - start));
        tc_text_puts(out, "\n");
    }
    tc_text_free(&all);
    return out->failed ? tc_no_memory(err) : TC_OK;
}

tc_status tc_session_prices_of(tc_prices **out, tc_session *session, const tc_device *device, tc_error *err) {
    price_cache *cache;
    TC_TRY(tc_session_service(&cache, session, &price_service, err));
    unsigned long request = tc_session_request_number(session);
    const tc_device_table *known;
    if (!cache->first_device && !cache->loaded && !cache->paths && !getenv("TRAINCAST_DATA")) {
        tc_text path = {0};
        bool imported = find_imported(&path);
        tc_text_free(&path);
        TC_TRY(tc_session_devices(&known, session, err));
        if (!imported && device >= known->devices && device < known->devices + known->count) {
            cache->first_device = device->name;
            TC_TRY(tc_terms_load(&cache->first.terms, err));
            TC_TRY(read_offers(&cache->first.offers, session, read_rows_of, device->name, err));
            TC_TRY(tc_offers_index(&cache->first.offers, err));
            cache->first_request = request + 1;
        }
    }
    *out = &cache->first;
    return cache->first_request == request + 1 && cache->first_device == device->name
               ? TC_OK
               : tc_session_prices(out, session, err);
}

tc_status tc_session_quote(tc_quote *out, tc_session *session, const tc_job *job, const tc_job *stated,
                           const tc_device *device, double total_s, double power_w, json_t *notes,
                           tc_error *err) {
    if (tc_job_has_own_price(job)) {
        *out = tc_quote_own(job, job->devices > 0 ? (double)job->devices : 1, total_s, power_w);
        tc_quote_explain(out, NULL, job, device, notes);
        return TC_OK;
    }
    tc_prices *prices;
    TC_TRY(tc_session_prices(&prices, session, err));
    *out = tc_quote_cheapest(prices, job, stated, device, total_s);
    if (out->approximate) {
        *out = (tc_quote){.spot = out->spot, .nodes = out->nodes, .usd_hour = NAN, .cost_usd = NAN};
    }
    if (!out->offer) {
        TC_TRY(tc_prices_check_limits(prices, job, err));
    }
    tc_quote_explain(out, prices, job, device, notes);
    return TC_OK;
}

static tc_status check_replaceable(const char *path, tc_error *err) {
    if (!tc_file_exists(path)) {
        return TC_OK;
    }
    TC_TRY(tc_output_check_ours(path, IMPORTED_TITLE, err));
    tc_text old = {0};
    tc_status status =
        tc_input_read(&old, path, NULL) == TC_OK ? check_format(tc_text_string(&old), path, err) : TC_OK;
    tc_text_free(&old);
    return status;
}

tc_status tc_prices_store(tc_text *path, const tc_offers *offers, tc_error *err) {
    TC_TRY(tc_home_path(path, TC_HOME_DATA, IMPORTED_NAME, err));
    const char *file = tc_text_string(path);
    TC_TRY(check_replaceable(file, err));
    if (!offers) {
        return remove(file) == 0 || errno == ENOENT
                   ? TC_OK
                   : tc_fail(err, TC_FAILED, "cannot remove %s: %s", file, strerror(errno));
    }
    TC_TRY(tc_make_parents(file, err));
    tc_text text = {0};
    tc_text_printf(&text, IMPORTED_TITLE "%d\n", IMPORTED_FORMAT);
    tc_offers_write(&text, offers);
    tc_status status = text.failed ? tc_no_memory(err) : tc_file_write(file, text.data, text.length, err);
    tc_text_free(&text);
    return status;
}
