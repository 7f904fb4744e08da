#include "model/models.h"

#include "base/surroundings.h"
#include "base/files.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

json_t *tc_builtin_model_names(void) {
    json_t *names = json_array();
    for (const tc_source *const *source = tc_sources; *source; source++) {
        if ((*source)->list) {
            (*source)->list(names);
        }
    }
    return names;
}

static tc_status refuse_name(const char *name, tc_error *err) {
    if (tc_starts_with(name, "https://") || tc_starts_with(name, "http://")) {
        return tc_bad_input(err,
                            "model \"%s\" is an address; download the file, or for a model on the Hugging "
                            "Face hub, give " TC_HUB_PREFIX "ORG/NAME",
                            name);
    }
    const char *slash = strchr(name, '/');
    if (slash || tc_ends_with(name, ".json")) {
        bool hub_like =
            slash && slash == strrchr(name, '/') && !strchr("./~", *name) && !tc_ends_with(name, ".json");
        return tc_bad_input(err, "model \"%s\": there is no such file or folder%s%s", name,
                            hub_like ? "; for the model on the Hugging Face hub, give " TC_HUB_PREFIX : "",
                            hub_like ? name : "");
    }
    json_t *names = tc_builtin_model_names();
    tc_nearest nearest = {.wanted = name};
    for (size_t i = 0; i < json_array_size(names); i++) {
        tc_nearest_offer(&nearest, json_string_value(json_array_get(names, i)));
    }
    tc_error_set(err,
                 "model \"%s\" is neither a file nor a built-in name; the nearest built-in one is \"%s\" "
                 "(`traincast models` lists them)",
                 name, nearest.best ? nearest.best : "");
    json_decref(names);
    return TC_BAD_INPUT;
}

static const tc_source *claimant(const tc_source *const *sources, const char *name) {
    while (sources && *sources && !(*sources)->claims(name)) {
        sources++;
    }
    return sources ? *sources : NULL;
}

tc_status tc_model_load(tc_graph **out, tc_session *session, json_t *model, const tc_model_args *args,
                        tc_error *err) {
    if (!model) {
        return tc_bad_input(err, "the job has no model; add one, such as \"model\": \"resnet50\"");
    }
    const char *name = json_string_value(model);
    if (!name) {
        return tc_model_read(out, &(tc_model_file){.name = "model", .json = model, .session = session}, args,
                             err);
    }
    const tc_surroundings *around = tc_session_surroundings(session);
    const tc_source *source = claimant(tc_sources, name);
    source = source ? source : claimant(around->sources, name);
    if (source) {
        TC_TRY(source->load(out, session, name, args, err));
        if (!strpbrk(name, ":/") && !tc_ends_with(name, TC_ADAPTER_FILE) && tc_file_exists(name)) {
            tc_note((*out)->notes,
                    "%s is the built-in model; for the file or folder of that name, give ./%s.", name, name);
        }
        return TC_OK;
    }
    if (around->read_folder && tc_is_folder(name)) {
        return around->read_folder(out, session, name, args, err);
    }
    return tc_file_exists(name) ? tc_model_load_path(out, session, name, args, err) : refuse_name(name, err);
}

typedef struct {
    tc_text key;
    uint64_t hash;
    unsigned long used_at;
    tc_graph *graph;
} cached_graph;

/* The least recently used graph makes way. A new request starts afresh, as files may have changed. */
typedef struct {
    cached_graph entries[TC_GRAPHS_KEPT];
    tc_text key;
    unsigned long clock, request_number;
} graph_cache;

static tc_status open_cache(void **out, tc_session *session, tc_error *err) {
    (void)session;
    return (*out = calloc(1, sizeof(graph_cache))) ? TC_OK : tc_no_memory(err);
}

static void empty_cache(graph_cache *cache) {
    for (size_t i = 0; i < TC_GRAPHS_KEPT; i++) {
        tc_text_free(&cache->entries[i].key);
        tc_graph_free(cache->entries[i].graph);
    }
    tc_text_free(&cache->key);
    *cache = (graph_cache){0};
}

static void close_cache(void *state) {
    empty_cache(state);
    free(state);
}

static void write_key(tc_text *key, const json_t *model, const tc_model_args *args) {
    int64_t sizes[] = {args->input.rank, args->seq_len,    args->decoder_seq_len,
                       args->classes,    args->vocab_size, args->cached_latents,
                       args->images,     args->text_only,  args->routed_experts};
    tc_text_clear(key);
    tc_text_append(key, (const char *)sizes, sizeof sizes);
    tc_text_append(key, (const char *)args->input.dim, (size_t)args->input.rank * sizeof *args->input.dim);
    tc_text_append(key, (const char *)&args->audio_seconds, sizeof args->audio_seconds);
    tc_json_write(key, model, 0);
    tc_text_puts(key, args->treat_as ? args->treat_as : "");
}

tc_status tc_session_graph(const tc_graph **out, tc_session *session, json_t *model,
                           const tc_model_args *args, tc_error *err) {
    static const tc_service service = {open_cache, close_cache};
    graph_cache *cache;
    TC_TRY(tc_session_service(&cache, session, &service, err));
    if (cache->request_number != tc_session_request_number(session)) {
        empty_cache(cache);
        cache->request_number = tc_session_request_number(session);
    }
    tc_text *key = &cache->key;
    write_key(key, model, args);
    if (key->failed) {
        return tc_no_memory(err);
    }
    uint64_t hash = tc_hash(TC_HASH_START, key->data, key->length);
    cached_graph *found = NULL, *oldest = cache->entries;
    for (cached_graph *entry = cache->entries; !found && entry < cache->entries + TC_GRAPHS_KEPT; entry++) {
        bool same = entry->graph && entry->hash == hash && entry->key.length == key->length &&
                    memcmp(entry->key.data, key->data, key->length) == 0;
        found = same ? entry : NULL;
        oldest = entry->used_at < oldest->used_at ? entry : oldest;
    }
    if (!found) {
        tc_graph *graph;
        TC_TRY(tc_model_load(&graph, session, model, args, err));
        cached_graph old = *oldest;
        *(found = oldest) = (cached_graph){.key = *key, .hash = hash, .graph = graph};
        *key = old.key;
        tc_graph_free(old.graph);
    }
    found->used_at = ++cache->clock;
    *out = found->graph;
    return TC_OK;
}
