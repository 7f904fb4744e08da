#include "model/models.h"

#include "base/surroundings.h"
#include "base/files.h"
#include "base/notes.h"
#include "base/random.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MOST_NAMES_SHOWN 6

json_t *tc_builtin_model_names(void) {
    json_t *names = json_array();
    for (const tc_source *const *source = tc_sources; *source; source++) {
        if ((*source)->list) {
            (*source)->list(names);
        }
    }
    return names;
}

/* Dashes do not count, and the start may not end within a number: gemma-3-2 does not begin gemma-3-27b. */
static bool begins(const char *start, const char *name) {
    for (; *start; start++) {
        if (*start != '-' && *start != '_') {
            name += strspn(name, "-_");
            if (tolower((unsigned char)*start) != tolower((unsigned char)*name++) ||
                (!start[1] && isdigit((unsigned char)*start) && isdigit((unsigned char)*name))) {
                return false;
            }
        }
    }
    return true;
}

/* The same with the name's first two words cut to their initials, as in sdxl for stable-diffusion-xl. */
static bool abbreviates(const char *start, const char *name) {
    const char *second = strchr(name, '-'), *rest = second ? strchr(second + 1, '-') : NULL;
    return rest && isalpha((unsigned char)second[1]) && tolower((unsigned char)start[0]) == name[0] &&
           tolower((unsigned char)start[1]) == second[1] && begins(start + 2, rest);
}

static void write_suggestions(tc_text *out, const char *name) {
    json_t *names = tc_builtin_model_names();
    tc_nearest nearest = {.wanted = name};
    tc_text begun = {0};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *builtin = json_string_value(json_array_get(names, i));
        tc_nearest_offer(&nearest, builtin);
        if (isalpha((unsigned char)*name) && (begins(name, builtin) || abbreviates(name, builtin)) &&
            count++ < MOST_NAMES_SHOWN) {
            tc_text_printf(&begun, "%s%s", count > 1 ? ", " : "", builtin);
        }
    }
    if (count == 0) {
        tc_text_puts(out, tc_nearest_hint(&nearest).text);
    } else {
        tc_text_printf(out, "; the nearest %s %s", count > 1 ? "are" : "is", tc_text_string(&begun));
    }
    if (count > MOST_NAMES_SHOWN) {
        tc_text_printf(out, " and %zu more", count - MOST_NAMES_SHOWN);
    }
    tc_text_free(&begun);
    json_decref(names);
}

static tc_status refuse_name(const char *name, tc_error *err) {
    if (tc_starts_with(name, "https://") || tc_starts_with(name, "http://")) {
        return tc_bad_input(err,
                            "model \"%s\" is an address; download the file, or for a model on the Hugging "
                            "Face hub, give " TC_HUB_PREFIX "ORG/NAME",
                            name);
    }
    if (strchr(name, '/') || tc_ends_with(name, ".json")) {
        return tc_bad_input(err, "model \"%s\": there is no such file or folder", name);
    }
    tc_text suggestions = {0};
    write_suggestions(&suggestions, name);
    tc_error_set(err, "model \"%s\" is neither a file nor a built-in name%s (`traincast models` lists them)",
                 name, tc_text_string(&suggestions));
    tc_text_free(&suggestions);
    return TC_BAD_INPUT;
}

static const tc_source *claimant(const tc_source *const *sources, const char *name) {
    while (sources && *sources && !(*sources)->claims(name)) {
        sources++;
    }
    return sources ? *sources : NULL;
}

static bool is_hub_name(const char *name) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
    static const char *const file_endings[] = {".json", ".onnx", ".keras",       ".h5",   ".py", ".pt",
                                               ".pth",  ".bin",  ".safetensors", ".gguf", ".gz"};
    size_t owner = strspn(name, letters);
    const char *rest = name + owner + (name[owner] == '/');
    bool plausible = owner > 0 && *name != '.' && name[owner] == '/' && *rest && !rest[strspn(rest, letters)];
    for (size_t i = 0; plausible && i < TC_COUNT_OF(file_endings); i++) {
        plausible = !tc_ends_with(name, file_endings[i]);
    }
    return plausible;
}

/* Then it is a mistyped path, which is not sent to the hub. */
static bool starts_in_folder(const char *name) {
    tc_text first = {0};
    tc_text_append(&first, name, strcspn(name, "/"));
    bool found = tc_is_folder(tc_text_string(&first));
    tc_text_free(&first);
    return found;
}

static void note_builtin(json_t *notes, const char *name, const char *builtin) {
    static const char *const quantized[] = {"4bit", "8bit", "nf4", "awq", "gptq", "-int", "nvfp4"};
    tc_note_detail(notes, "%s has the sizes of the built-in %s; " TC_HUB_PREFIX "%s reads its own config.",
                   name, builtin, name);
    for (size_t i = 0; i < TC_COUNT_OF(quantized); i++) {
        if (strcasestr(name, quantized[i])) {
            tc_note(notes,
                    "%s is stored quantized, but only the job's weight_bits says how its weights are held.",
                    name);
        }
    }
}

static tc_status load_hub_name(tc_graph **out, tc_session *session, const char *name,
                               const tc_model_args *args, tc_error *err) {
    tc_text other = {0};
    bool builtin = tc_builtin_of_hub_name(&other, name);
    if (!builtin) {
        tc_text_printf(&other, TC_HUB_PREFIX "%s", name);
    }
    const char *chosen = tc_text_string(&other);
    const tc_source *source =
        claimant(builtin ? tc_sources : tc_session_surroundings(session)->sources, chosen);
    bool reachable = source && (builtin || !starts_in_folder(name));
    tc_status status = reachable ? source->load(out, session, chosen, args, err) : refuse_name(name, err);
    if (status == TC_OK && builtin) {
        note_builtin((*out)->notes, name, chosen);
    } else if (status != TC_OK && reachable && !builtin) {
        tc_error_prefix(err, "model \"%s\" is no file, folder or built-in model", name);
    }
    tc_text_free(&other);
    return status;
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
    if (tc_file_exists(name)) {
        return tc_model_load_path(out, session, name, args, err);
    }
    return is_hub_name(name) ? load_hub_name(out, session, name, args, err) : refuse_name(name, err);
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
