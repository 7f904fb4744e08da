/* The rules are those of peft 0.22: check_target_module_exists, get_pattern_key, _set_trainable and
 * _convert_peft_config_moe. */
#include "job/lora.h"

#include "job/lora_rules.h"
#include "job/modules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REPEATS = 1024 }; /* deeper stacks are sampled evenly */

/* All that the rules ask about a module. */
typedef struct {
    const tc_graph *graph;
    const tc_block *block;
    const char *name;
    tc_linear matrix; /* what an adapter would wrap; zero if none can */
    bool linear;
    bool fixed; /* the model's own code freezes it */
    int place;  /* of its block */
} module;

const char *tc_list_item(const json_t *list, size_t index) {
    return json_string_value(json_array_get(list, index));
}

static const char *fact(const module *self, const char *key) {
    const char *value = tc_json_get_string(self->graph->facts, key);
    return value ? value : "";
}

static bool lists(const json_t *list, const char *path, tc_match how) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (tc_module_matches(path, tc_list_item(list, i), how)) {
            return true;
        }
    }
    return false;
}

/* Words that stand for a part of any multimodal model, whatever its own name for it. */
static const struct {
    const char *word, *tower;
} towers[] = {{"vision_tower", "vision"}, {"multi_modal_projector", "projector"}, {"audio_tower", "audio"}};

static bool is_in_tower(const module *self, const char *path, const char *tower) {
    const json_t *all = json_object_get(self->graph->facts, "towers");
    return lists(json_object_get(all, tower), path, TC_MATCH_WITHIN);
}

const char *tc_tower_named(const char *item) {
    for (size_t i = 0; i < TC_COUNT_OF(towers); i++) {
        if (strcmp(item, towers[i].word) == 0) {
            return towers[i].tower;
        }
    }
    return NULL;
}

static bool holds(const char *item, const module *self, const char *path) {
    const char *tower = tc_tower_named(item);
    if (tower && is_in_tower(self, path, tower)) { /* a projector may lie inside the tower's module */
        return strcmp(tower, "projector") == 0 || !is_in_tower(self, path, "projector");
    }
    return tc_module_matches(path, item, TC_MATCH_WITHIN);
}

static bool any_holds(const json_t *list, const module *self, const char *path) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (holds(tc_list_item(list, i), self, path)) {
            return true;
        }
    }
    return false;
}

typedef enum { NO_EXPERT, ALWAYS_FUSED, LIKE_MIXTRAL, LIKE_QWEN2_MOE } expert_names;

/* In some families the experts were linear layers in transformers 4, and peft adapts their fused weights for
 * the targets that named those layers. From transformers' _MODEL_TO_CONVERSION_PATTERN. */
static expert_names former_experts(const module *self) {
    static const char like_mixtral[] = " mixtral minimax minimax_m2 ";
    static const char like_qwen2_moe[] =
        " qwen2_moe qwen3_moe qwen3_next qwen3_omni_moe deepseek_v2 deepseek_v3 deepseek_v32 dots1 afmoe "
        "ernie4_5_moe glm4_moe glm4_moe_lite glm_moe_dsa glm4v_moe olmoe flex_olmo longcat_flash solar_open "
        "exaone_moe hunyuan_v1_moe cohere2_moe ";
    if (self->matrix.experts == 0) {
        return NO_EXPERT;
    }
    char word[64];
    snprintf(word, sizeof word, " %s ", fact(self, "family"));
    return strstr(like_mixtral, word)     ? LIKE_MIXTRAL
           : strstr(like_qwen2_moe, word) ? LIKE_QWEN2_MOE
                                          : ALWAYS_FUSED;
}

/* Whether the target names the module by what it was called before transformers 5. */
static bool names_former(const char *target, const module *self, const char *path) {
    static const struct {
        const char *now, *before;
        expert_names where;
    } renamed[] = {{"q_proj", "query", NO_EXPERT},
                   {"k_proj", "key", NO_EXPERT},
                   {"v_proj", "value", NO_EXPERT},
                   {"gate_up_proj", "gate_proj", LIKE_QWEN2_MOE},
                   {"gate_up_proj", "up_proj", LIKE_QWEN2_MOE},
                   {"down_proj", "down_proj", LIKE_QWEN2_MOE},
                   {"gate_up_proj", "w1", LIKE_MIXTRAL},
                   {"gate_up_proj", "w3", LIKE_MIXTRAL},
                   {"down_proj", "w2", LIKE_MIXTRAL}};
    const char *last = tc_last_part(path);
    expert_names where = former_experts(self);
    for (size_t i = 0; i < TC_COUNT_OF(renamed) && (where != NO_EXPERT || !tc_is_pattern(target)); i++) {
        if (renamed[i].where == where && strcmp(last, renamed[i].now) == 0) {
            tc_module_path former;
            snprintf(former.text, sizeof former.text, "%.*s%s", (int)(last - path), path, renamed[i].before);
            if (tc_module_matches(former.text, target, TC_MATCH_MODULE)) {
                return true;
            }
        }
    }
    return false;
}

/* How many of the layers that the module stands for the target names: two for experts' fused gate and up
 * projections, whose adapter then has twice the rank. */
static int count_named(const char *target, const module *self, const char *path) {
    bool all = strcmp(target, TC_ALL_LINEAR) == 0;
    tc_module_path wrapped;
    /* A target written for a multimodal model also fits its language model alone. */
    if (strstr(target, "language_model") && !strstr(path, "language_model") &&
        !json_object_get(self->graph->facts, "towers")) {
        snprintf(wrapped.text, sizeof wrapped.text, "language_model.%.280s",
                 path + (tc_starts_with(path, "model.") ? strlen("model.") : 0));
        path = wrapped.text;
    }
    if (self->matrix.experts == 0) {
        return all ? self->linear && !self->matrix.head
                   : tc_module_matches(path, target, TC_MATCH_MODULE) || names_former(target, self, path);
    }
    if (former_experts(self) != ALWAYS_FUSED && (all || names_former(target, self, path))) {
        return tc_ends_with(path, "gate_up_proj") ? 2 : 1;
    }
    /* As in peft's target_parameters. */
    return strstr(target, "experts") && tc_module_matches(path, target, TC_MATCH_MODULE);
}

static int count_targeted(const tc_job *job, const module *self, const char *path) {
    bool expert = self->matrix.experts > 0;
    const json_t *targets = job->lora_targets;
    if (!targets) {
        targets = json_object_get(self->graph->facts, "lora_targets");
    }
    if (expert && !job->lora_experts && (!targets || TC_JOB_STATES(job, lora_experts))) {
        return 0;
    }
    int count = expert ? job->lora_experts : !targets && count_named(TC_ALL_LINEAR, self, path);
    for (size_t i = 0; i < json_array_size(targets) && count <= expert; i++) {
        int named = count_named(tc_list_item(targets, i), self, path);
        count = named > count ? named : count;
    }
    return count;
}

/* "3" or "0-7". */
bool tc_read_layer_range(int64_t *first, int64_t *last, const char *item) {
    char *end;
    *first = *last = strtoll(item, &end, 10);
    if (end > item && *end == '-' && end[1]) {
        *last = strtoll(end + 1, &end, 10);
    }
    return end > item && !*end && 0 <= *first && *first <= *last;
}

static bool chooses_layers(const tc_job *job) {
    return job->lora_layers || job->first_layers > 0 || job->last_layers > 0;
}

static bool is_chosen(const tc_job *job, const module *self, int64_t repeat, const char *path) {
    if (!self->block->layer) {
        return false;
    }
    int64_t index = tc_layer_index(self->graph, self->block, repeat), first, last;
    for (size_t i = 0; i < json_array_size(job->lora_layers); i++) {
        if (tc_read_layer_range(&first, &last, tc_list_item(job->lora_layers, i)) && first <= index &&
            index <= last) {
            return true;
        }
    }
    return !is_in_tower(self, path, "vision") && !is_in_tower(self, path, "audio") &&
           (index < job->first_layers ||
            index >= tc_stack_depth(self->graph, self->block) - job->last_layers);
}

static double rank_at(const tc_job *job, const char *path, int named) {
    const char *key;
    json_t *rank;
    json_object_foreach(job->lora_ranks, key, rank) {
        if (tc_module_matches(path, key, TC_MATCH_END)) {
            return json_number_value(rank);
        }
    }
    return (double)job->lora_rank * named;
}

static double adapter_params(const tc_job *job, tc_linear matrix, double rank) {
    double magnitudes = job->dora && matrix.experts == 0 ? (double)matrix.outputs : 0;
    return fmax(1, (double)matrix.experts) * rank * ((double)matrix.inputs + (double)matrix.outputs) +
           magnitudes;
}

static tc_tuning tune_repeat(const tc_job *job, const module *self, int64_t repeat) {
    tc_module_path path;
    tc_module_path_of(&path, self->graph, self->block, repeat, self->name);
    if (any_holds(job->frozen, self, path.text)) {
        return (tc_tuning){0};
    }
    bool chosen = !chooses_layers(job) || is_chosen(job, self, repeat, path.text);
    bool unfrozen = any_holds(job->unfrozen, self, path.text);
    if (job->lora_rank == 0) {
        bool kept = unfrozen || (chosen && (chooses_layers(job) || !job->unfrozen));
        return (tc_tuning){.trained = kept && !self->fixed};
    }
    /* A classifier's head is new, so peft saves it unasked. */
    if (any_holds(job->modules_to_save, self, path.text) ||
        (self->matrix.head && strcmp(fact(self, "head"), "classification") == 0 && self->graph->tokens > 0)) {
        return (tc_tuning){.trained = 1, .copied = true};
    }
    bool may = chosen && self->matrix.inputs > 0 && !lists(job->lora_exclude, path.text, TC_MATCH_MODULE);
    int named = may ? count_targeted(job, self, path.text) : 0;
    return (tc_tuning){
        .trained = unfrozen, .adapted = named > 0, .rank = named ? rank_at(job, path.text, named) : 0};
}

static tc_tuning tune(const tc_job *job, const module *self) {
    int64_t repeats = self->block->shares_weights ? 1 : self->block->repeat;
    int64_t count = repeats < MOST_REPEATS ? repeats : MOST_REPEATS;
    tc_tuning sum = {0};
    for (int64_t i = 0; i < count; i++) {
        tc_tuning one = tune_repeat(job, self, (int64_t)((double)i * (double)repeats / (double)count));
        sum.trained += one.trained;
        sum.adapted += one.adapted;
        sum.reached += sum.trained + sum.adapted > 0;
        sum.rank += one.rank;
        sum.copied |= one.copied;
    }
    sum.rank /= fmax(1, sum.adapted);
    sum.trained /= (double)count;
    sum.adapted /= (double)count;
    sum.reached /= (double)count;
    return sum;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    while (*text) {
        hash = (hash ^ (unsigned char)*text++) * 0x100000001b3; /* FNV-1a */
    }
    return mix(hash, 1);
}

/* Of all that `tune` reads. */
static uint64_t question(const tc_job *job, const module *self) {
    const json_t *all[] = {job->lora_targets,    job->lora_exclude, job->lora_layers,
                           job->modules_to_save, job->frozen,       job->unfrozen};
    uint64_t hash = mix_text(mix_text(1, self->name), self->graph->name);
    hash = mix_text(hash, self->block->path ? self->block->path : self->block->name);
    for (int64_t i = 0; self->block->indexes && i < self->block->repeat; i++) {
        hash = mix(hash, (uint64_t)self->block->indexes[i]);
    }
    hash = self->matrix.experts > 0 || self->matrix.head
               ? mix_text(mix_text(hash, fact(self, "family")), fact(self, "head"))
               : hash;
    for (size_t i = 0; i < TC_COUNT_OF(all); i++) {
        for (size_t j = 0, count = all[i] ? json_array_size(all[i]) : 0; j < count; j++) {
            hash = mix_text(mix(hash, i), tc_list_item(all[i], j));
        }
    }
    const char *key;
    json_t *rank;
    json_object_foreach(job->lora_ranks, key, rank) {
        hash = mix(mix_text(hash, key), (uint64_t)json_integer_value(rank));
    }
    const int64_t numbers[] = {job->lora_rank,
                               job->first_layers,
                               job->last_layers,
                               job->lora_experts + TC_JOB_STATES(job, lora_experts),
                               self->block->repeat,
                               self->graph->op_count,
                               self->block->first_index,
                               chooses_layers(job) ? tc_stack_depth(self->graph, self->block) : 0,
                               self->place,
                               (self->matrix.inputs > 0) * 2 + self->block->shares_weights,
                               self->fixed + 2 * self->linear + 4 * self->matrix.head +
                                   8 * self->matrix.experts};
    for (size_t i = 0; i < TC_COUNT_OF(numbers); i++) {
        hash = mix(hash, (uint64_t)numbers[i]);
    }
    return hash | 1;
}

/* A plan asks about the same modules thousands of times, and patterns are slow, so answers are remembered. */
static tc_tuning recall(const tc_job *job, const module *self) {
    enum { SETS = 128, WAYS = 4 };
    static _Thread_local struct memo {
        uint64_t question;
        tc_tuning answer;
    } memos[SETS][WAYS];
    uint64_t asked = question(job, self);
    struct memo *set = memos[asked / 2 % SETS];
    int way = 0;
    while (way < WAYS && set[way].question != asked) {
        way++;
    }
    if (way == WAYS) {
        memmove(set + 1, set, (WAYS - 1) * sizeof *set);
        set[way = 0] = (struct memo){asked, tune(job, self)};
    }
    tc_tuning answer = set[way].answer;
    answer.params = answer.adapted > 0 ? adapter_params(job, self->matrix, answer.rank) : 0;
    return answer;
}

static module module_of(const tc_graph *graph, const tc_op *op) {
    const tc_weight *weight = &graph->weights[op->weights[0]];
    module self = {graph, &graph->blocks[op->block], op->name, .fixed = weight->frozen, .place = op->block};
    if (op->kind == TC_OP_LINEAR) {
        self.matrix = op->linear;
        self.linear = true;
    } else if (op->kind == TC_OP_EMBEDDING || op->kind == TC_OP_CONV) {
        self.matrix.outputs = op->kind == TC_OP_CONV ? op->shape.dim[0] : tc_shape_last(&op->shape);
        self.matrix.inputs = weight->elements / self.matrix.outputs;
    }
    return self;
}

bool tc_trains_everything(const tc_job *job) {
    return job->lora_rank == 0 && !job->frozen && !job->unfrozen && !chooses_layers(job);
}

tc_tuning tc_tuning_of(const tc_job *job, const tc_graph *graph, const tc_op *op) {
    if (op->weight_count == 0) {
        return (tc_tuning){0};
    }
    if (tc_trains_everything(job)) {
        double trained = !graph->weights[op->weights[0]].frozen;
        return (tc_tuning){.trained = trained, .reached = trained};
    }
    module self = module_of(graph, op);
    tc_tuning tuning = op->detached ? (tc_tuning){0} : recall(job, &self);
    /* A module that is called twice has its adapter, or its copy, once. */
    const tc_op *first = &graph->ops[graph->weights[op->weights[0]].op];
    if (first != op && first->kind == op->kind && strcmp(first->name, op->name) == 0) {
        tuning.params = 0;
        tuning.copied = false;
    }
    return tuning;
}

static module idle_module(const tc_graph *graph, const tc_weight *weight) {
    static const tc_block whole = {.name = "", .repeat = 1};
    return (module){graph,
                    &whole,
                    weight->module ? weight->module : "",
                    weight->linear,
                    weight->linear.inputs > 0,
                    weight->frozen};
}

tc_tuning tc_idle_tuning(const tc_job *job, const tc_graph *graph, const tc_weight *weight) {
    module self = idle_module(graph, weight);
    return tc_trains_everything(job) ? (tc_tuning){.trained = !weight->frozen} : recall(job, &self);
}

static bool names(const char *item, bool target, const module *self) {
    int64_t repeats = strpbrk(item, "0123456789") ? self->block->repeat : 1;
    for (int64_t repeat = 0; repeat < repeats && repeat < MOST_REPEATS; repeat++) {
        tc_module_path path;
        tc_module_path_of(&path, self->graph, self->block, repeat, self->name);
        if (target ? self->matrix.inputs > 0 && count_named(item, self, path.text) > 0
                   : holds(item, self, path.text)) {
            return true;
        }
    }
    return false;
}

bool tc_names_a_module(const tc_graph *graph, const char *item, bool target) {
    bool found = false;
    for (const tc_op *op = graph->ops; !found && op < graph->ops + graph->op_count; op++) {
        if (op->weight_count > 0) {
            module self = module_of(graph, op);
            found = names(item, target, &self);
        }
    }
    for (const tc_weight *weight = graph->weights;
         !found && weight && weight < graph->weights + graph->weight_count; weight++) {
        module self = idle_module(graph, weight);
        found = weight->module && names(item, target, &self);
    }
    return found;
}

tc_status tc_trainable_params(double *out, const tc_graph *graph, const tc_job *job, tc_error *err) {
    TC_TRY(tc_lora_check(job, graph, err));
    if (tc_trains_everything(job)) {
        *out = tc_graph_counts(graph).trainable_params;
        return TC_OK;
    }
    double sum = 0;
    for (int i = 0; i < graph->op_count; i++) {
        const tc_op *op = &graph->ops[i];
        const tc_block *block = &graph->blocks[op->block];
        tc_tuning tuning = tc_tuning_of(job, graph, op);
        sum += tuning.adapted * tuning.params * (block->shares_weights ? 1 : (double)block->repeat);
        for (int j = 0; j < op->weight_count; j++) {
            const tc_weight *weight = &graph->weights[op->weights[j]];
            if (tuning.copied || weight->op == i) {
                sum += tuning.trained * (double)weight->elements * (double)weight->copies;
            }
        }
    }
    for (const tc_weight *weight = graph->weights; weight && weight < graph->weights + graph->weight_count;
         weight++) {
        if (weight->op == TC_NO_OP) {
            tc_tuning tuning = tc_idle_tuning(job, graph, weight);
            sum += (tuning.trained * (double)weight->elements + tuning.adapted * tuning.params) *
                   (double)weight->copies;
        }
    }
    *out = round(sum);
    return TC_OK;
}
