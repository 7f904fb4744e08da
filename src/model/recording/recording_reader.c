#include "model/reader.h"
#include "model/recording/parts.h"

#include <math.h>
#include <string.h>

enum { MOST_RUNS = 64, MOST_STEPS = 8, MOST_DEPTH = 16, MOST_RANK = 64 };
static const double MOST_ELEMENTS = 1e15, MOST_TIMES = 1e12;

typedef struct {
    tc_builder *builder;
    tc_recorded_run *run;
    tc_recorded_tensor *tensors;
    tc_recorded_operator *operators;
    size_t tensor_count, operator_count;
} reading;

static bool is_sound(const reading *r) {
    return r->builder->status == TC_OK;
}

static bool require(reading *r, bool holds, const char *part) {
    if (!holds) {
        tc_builder_fail(r->builder, "the recording is damaged, in its %s; record it again", part);
    }
    return is_sound(r);
}

static void *make(reading *r, size_t count, size_t size) {
    void *made = tc_arena_alloc(&r->builder->graph->arena, count + 1, size);
    tc_builder_allocated(r->builder, made);
    return made;
}

static const char *text_of(reading *r, const json_t *value) {
    const char *copy =
        tc_arena_copy(&r->builder->graph->arena, json_is_string(value) ? json_string_value(value) : "");
    return tc_builder_allocated(r->builder, copy) ? copy : "";
}

/* A row's number in a table of `count`. 0, and a failure, if it is none. */
static int index_of(reading *r, const json_t *value, size_t count, const char *part) {
    json_int_t index = json_is_integer(value) ? json_integer_value(value) : -1;
    return require(r, index >= 0 && (size_t)index < count, part) ? (int)index : 0;
}

static int choice_of(reading *r, const json_t *value, const char *const *names, const char *part) {
    int index = 0;
    while (names[index] && !(json_is_string(value) && strcmp(names[index], json_string_value(value)) == 0)) {
        index++;
    }
    return require(r, names[index], part) ? index : 0;
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* 0 where it is left out. */
static double amount(reading *r, const json_t *object, const char *key, double least, double most) {
    const json_t *value = tc_json_at(object, key);
    double number = json_number_value(value);
    bool absent = !value || json_is_null(value);
    return require(r, (absent || json_is_number(value)) && number >= least && number <= most, key) ? number
                                                                                                   : least;
}

static void read_tensor(reading *r, tc_recorded_tensor *tensor, const json_t *row) {
    static const struct {
        const char *prefix;
        tc_element element;
        double bytes;
    } types[] = {{"float64", TC_OF_FP64, 8},     {"float32", TC_OF_FP32, 4},   {"float16", TC_OF_FP16, 2},
                 {"bfloat16", TC_OF_BF16, 2},    {"float", TC_OF_8_BITS, 1},   {"int8", TC_OF_8_BITS, 1},
                 {"complex128", TC_OF_FP64, 16}, {"complex", TC_OF_FP32, 8},   {"int64", TC_OF_INTEGERS, 8},
                 {"int32", TC_OF_INTEGERS, 4},   {"int16", TC_OF_INTEGERS, 2}, {"uint64", TC_OF_INTEGERS, 8},
                 {"", TC_OF_INTEGERS, 1}};
    const char *type = json_string_value(json_array_get(row, 0));
    double *dim = make(r, json_array_size(row), sizeof *dim);
    if (!require(r, type && json_array_size(row) <= MOST_RANK, "tensors")) {
        return;
    }
    size_t found = 0;
    while (!tc_starts_with(type, types[found].prefix)) {
        found++;
    }
    *tensor = (tc_recorded_tensor){types[found].element, (int)json_array_size(row) - 1, dim, 1};
    for (int i = 0; i < tensor->rank; i++) {
        const json_t *size = json_array_get(row, (size_t)i + 1);
        tensor->elements *= dim[i] = json_number_value(size);
        require(r, json_is_integer(size) && dim[i] >= 0 && fmax(dim[i], tensor->elements) <= MOST_ELEMENTS,
                "tensors");
    }
    tensor->bytes = tensor->elements * types[found].bytes;
}

static tc_operands read_operands(reading *r, const json_t *list) {
    tc_operands operands = {make(r, json_array_size(list), sizeof(void *)), (int)json_array_size(list)};
    for (int i = 0; require(r, json_is_array(list), "operators") && i < operands.count; i++) {
        operands.items[i] =
            &r->tensors[index_of(r, json_array_get(list, (size_t)i), r->tensor_count, "operators")];
    }
    return operands;
}

static void read_operator(reading *r, tc_recorded_operator *op, const json_t *row) {
    op->name = text_of(r, json_array_get(row, 0));
    tc_operands inputs = read_operands(r, json_array_get(row, 1)),
                outputs = read_operands(r, json_array_get(row, 2));
    require(r, is_sound(r) && *op->name && tc_size_operator(op, inputs, outputs, json_array_get(row, 3)),
            "operators");
}

static void read_event(reading *r, size_t number, const json_t *row) {
    tc_recorded_event *event = &r->run->events[number];
    const json_t *first = json_array_get(row, 1), *second = json_array_get(row, 2),
                 *third = json_array_get(row, 3);
    event->kind = choice_of(r, json_array_get(row, 0), NAMES("run", "allocate", "free"), "events");
    if (event->kind == TC_EVENT_FREE) {
        event->allocation = index_of(r, first, number, "events");
        event->place = (int)fmax(-INT32_MAX, fmin(json_number_value(second), INT32_MAX));
        require(r, r->run->events[event->allocation].kind == TC_EVENT_ALLOCATE, "events");
        return;
    }
    event->site = index_of(r, second, (size_t)r->run->site_count, "events");
    if (event->kind == TC_EVENT_ALLOCATE) {
        event->bytes = json_integer_value(first);
        event->role = choice_of(
            r, third, NAMES("weights", "gradients", "optimizer", "update", "activations", "workspace"),
            "events");
        require(r, event->bytes > 0 && event->bytes <= TC_MAX_COUNT, "events");
    } else {
        event->op = &r->operators[index_of(r, first, r->operator_count, "events")];
        event->phase = choice_of(r, third, NAMES("forward", "recompute", "backward", "optimizer"), "events");
        event->compiled = json_is_true(json_array_get(row, 4));
    }
}

static void read_tables(reading *r, const json_t *object) {
    tc_recorded_run *run = r->run;
    const json_t *sites = json_object_get(object, "sites"), *tensors = json_object_get(object, "tensors"),
                 *operators = json_object_get(object, "operators"),
                 *events = json_object_get(object, "events"), *guesses = json_object_get(object, "guesses");
    run->sites = make(r, (size_t)(run->site_count = (int)json_array_size(sites)), sizeof *run->sites);
    run->events = make(r, (size_t)(run->event_count = (int)json_array_size(events)), sizeof *run->events);
    run->guesses = make(r, (size_t)(run->guess_count = (int)json_array_size(guesses)), sizeof *run->guesses);
    r->tensors = make(r, r->tensor_count = json_array_size(tensors), sizeof *r->tensors);
    r->operators = make(r, r->operator_count = json_array_size(operators), sizeof *r->operators);
    for (size_t i = 0; is_sound(r) && i < json_array_size(sites); i++) {
        const json_t *row = json_array_get(sites, i);
        run->sites[i] = (tc_site){text_of(r, json_array_get(row, 0)), text_of(r, json_array_get(row, 1)),
                                  text_of(r, json_array_get(row, 2))};
    }
    for (size_t i = 0; is_sound(r) && i < r->tensor_count; i++) {
        read_tensor(r, &r->tensors[i], json_array_get(tensors, i));
    }
    for (size_t i = 0; is_sound(r) && i < r->operator_count; i++) {
        read_operator(r, &r->operators[i], json_array_get(operators, i));
    }
    for (size_t i = 0; is_sound(r) && i < json_array_size(events); i++) {
        read_event(r, i, json_array_get(events, i));
    }
    for (size_t i = 0; is_sound(r) && i < json_array_size(guesses); i++) {
        const json_t *row = json_array_get(guesses, i);
        run->guesses[i] =
            (tc_recorded_guess){index_of(r, json_array_get(row, 0), json_array_size(sites), "guesses"),
                                text_of(r, json_array_get(row, 1))};
    }
}

static size_t count_items(const json_t *list, int depth) {
    size_t count = json_array_size(list);
    for (size_t i = 0; depth < MOST_DEPTH && i < json_array_size(list); i++) {
        count += count_items(json_array_get(list, i), depth + 1);
    }
    return count;
}

/* Each event of the list happens `times` in a mean step. A repeat's own list starts with its count. */
static void read_items(reading *r, tc_recorded_list *out, const json_t *list, double times, int depth) {
    for (size_t i = depth > 0; is_sound(r) && i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        tc_recorded_item *item = &out->items[out->count++];
        if (!json_is_array(value)) {
            item->event = index_of(r, value, (size_t)r->run->event_count, "steps");
            tc_recorded_event *event = &r->run->events[item->event];
            event->times += times;
            item->has_kernels = is_sound(r) && event->kind == TC_EVENT_RUN;
            item->has_waits = item->has_kernels && tc_event_waits(event);
            continue;
        }
        item->count = json_integer_value(json_array_get(value, 0));
        if (require(r,
                    depth < MOST_DEPTH && item->count > 0 && times * (double)item->count <= MOST_TIMES &&
                        json_array_size(value) > 1,
                    "steps")) {
            read_items(r, out, value, times * (double)item->count, depth + 1);
            item->span = (int)(out->items + out->count - item - 1);
            for (int j = 1; j <= item->span; j++) {
                item->has_kernels |= item[j].has_kernels;
                item->has_waits |= item[j].has_waits;
            }
        }
    }
}

static tc_recorded_list read_list(reading *r, const json_t *list, double times) {
    tc_recorded_list out = {make(r, count_items(list, 0), sizeof *out.items)};
    require(r, json_is_array(list), "steps");
    read_items(r, &out, list, times, 0);
    return out;
}

/* The largest step is the last, and only its memory matters. */
static void read_steps(reading *r, const json_t *steps) {
    tc_recorded_list held = {0}, events = {0};
    double weights = 0;
    r->run->sampled = make(r, json_array_size(steps), sizeof *r->run->sampled);
    for (size_t i = 0;
         require(r, json_array_size(steps) <= MOST_STEPS, "steps") && i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        double weight = amount(r, step, "weight", 0, 1);
        weights += weight;
        held = read_list(r, json_object_get(step, "held"), 0);
        events = read_list(r, json_object_get(step, "events"), weight);
        r->run->sampled[r->run->sampled_count++] = (tc_recorded_step){weight, events};
    }
    if (require(r, fabs(weights - 1) < 0.01, "steps")) {
        r->builder->status = tc_replay_step(&r->run->memory, r->run, held, events, r->builder->err);
    }
}

/* A collective of less is a metric's, and not the gradients'. */
static bool carries_gradients(const tc_recorded_run *run, const tc_recorded_event *event) {
    return event->phase == TC_IN_BACKWARD || event->op->bytes * event->times >= run->gradient_bytes / 100;
}

static void summarise(reading *r) {
    tc_recorded_run *run = r->run;
    double flops[TC_OF_8_BITS + 1] = {0}, kernels = 0;
    for (const tc_recorded_event *event = run->events; event < run->events + run->event_count; event++) {
        const tc_recorded_operator *op = event->op;
        if (event->kind != TC_EVENT_RUN || event->times == 0) {
            continue;
        }
        kernels += event->times;
        flops[op->element] += event->times * op->flops;
        run->forward_flops += (event->phase == TC_IN_FORWARD) * event->times * op->flops;
        run->model_flops += (event->phase != TC_IN_RECOMPUTE) * event->times * op->flops;
        run->compiled |= event->compiled;
        run->recomputes |= event->phase == TC_IN_RECOMPUTE && op->flops > 0 && !op->gradient;
        run->reads_device |= op->runs == TC_RUNS_WAIT;
        run->convolves |= op->runs == TC_RUNS_CONVOLUTION;
        if (op->runs >= TC_RUNS_ALL_REDUCE && op->runs <= TC_RUNS_ALL_TO_ALL) {
            run->reduces |= op->runs != TC_RUNS_ALL_GATHER && carries_gradients(run, event);
            run->sharded |= op->runs == TC_RUNS_REDUCE_SCATTER && event->phase == TC_IN_BACKWARD;
            run->divided |= op->group.ranks != run->devices || op->runs == TC_RUNS_ALL_TO_ALL;
        }
    }
    run->element = TC_OF_FP32;
    for (tc_element element = TC_OF_FP64; element < TC_OF_8_BITS; element++) {
        run->element = flops[element] > flops[run->element] ? element : run->element;
    }
    require(r, kernels > 0 && run->model_flops < 1e30, "steps");
}

static void read_run(reading *r, const json_t *object) {
    enum { MOST_COUNT = 1 << 24 };
    const double any = (double)TC_MAX_COUNT;
    *r->run =
        (tc_recorded_run){.batch_size = floor(amount(r, object, "batch_size", 1, 1 << 30)),
                          .grad_accum = floor(amount(r, object, "grad_accum", 1, 1e6)),
                          .devices = floor(amount(r, object, "devices", 1, MOST_COUNT)),
                          .devices_per_node = floor(amount(r, object, "devices_per_node", 0, MOST_COUNT)),
                          .seq_len = floor(amount(r, object, "seq_len", 0, 1e9)),
                          .mean_seq_len = amount(r, object, "mean_seq_len", 0, 1e9),
                          .params = amount(r, object, "params", 0, any),
                          .trainable_params = amount(r, object, "trainable_params", 0, any),
                          .trainable_tensors = amount(r, object, "trainable_tensors", 0, any),
                          .gradient_bytes = amount(r, object, "gradient_bytes", 0, any),
                          .kept_bytes = amount(r, object, "kept_bytes", 0, any),
                          .earlier_peak_bytes = amount(r, object, "earlier_peak_bytes", 0, any),
                          .sampled_steps = amount(r, object, "sampled_steps", 0, any),
                          .steps = floor(amount(r, object, "length.steps", 0, any)),
                          .samples = floor(amount(r, object, "length.samples", 0, any)),
                          .epochs = amount(r, object, "length.epochs", 0, 1e9),
                          .loader_batch_s = amount(r, object, "loader.batch_s", 0, 1e6),
                          .loader_workers = amount(r, object, "loader.workers", 0, MOST_COUNT),
                          .loader_searched = amount(r, object, "loader.searched", 0, any),
                          .length_source = text_of(r, tc_json_at(object, "length.source")),
                          .optimizer = text_of(r, json_object_get(object, "optimizer")),
                          .pytorch = text_of(r, json_object_get(object, "pytorch")),
                          .tf32_matmul = tc_json_get_switch(object, "tf32_matmul"),
                          .tf32_conv = tc_json_get_switch(object, "tf32_conv"),
                          .has_trainer = tc_json_get_switch(object, "has_trainer"),
                          .has_cudnn_attention = tc_json_get_switch(object, "has_cudnn_attention"),
                          .cuda_graphs = tc_json_get_switch(object, "cuda_graphs"),
                          .expandable_segments = tc_json_get_switch(object, "expandable_segments")};
    read_tables(r, object);
    read_steps(r, json_object_get(object, "steps"));
    if (is_sound(r)) {
        summarise(r);
    }
    const json_t *notes = json_object_get(object, "notes");
    for (size_t i = 0; i < json_array_size(notes) && i < MOST_RUNS; i++) {
        tc_note(r->builder->graph->notes, "%s", text_of(r, json_array_get(notes, i)));
    }
}

/* What reads a graph only to name or count the model finds one operator, with the weights and a sample's
 * FLOPs. */
static void add_summary(tc_builder *builder, const tc_recorded_run *run) {
    enum { PRODUCTS = 1024 }; /* so that the depth stays within a size's range */
    double flops = run->forward_flops / run->batch_size / run->grad_accum;
    int64_t products = flops > (double)INT32_MAX ? PRODUCTS * PRODUCTS : 1;
    int64_t depth = llround(fmin(fmax(1, flops / 2 / (double)products), (double)TC_MAX_COUNT));
    int inputs[] = {tc_add_input(builder, "sample", TC_SHAPE(depth), false), 0};
    tc_builder_add(builder, &(tc_op){TC_OP_MATMUL, "step", .shape = TC_SHAPE(products), .inputs = inputs,
                                     .input_count = 2, .matmul_depth = depth});
    tc_builder_weight(builder, TC_SHAPE((int64_t)fmax(1, run->trainable_params)));
    int frozen =
        run->params > run->trainable_params
            ? tc_builder_weight(builder, TC_SHAPE((int64_t)ceil(run->params - run->trainable_params)))
            : -1;
    if (frozen >= 0) {
        builder->graph->weights[frozen].frozen = true;
    }
    builder->graph->tokens = (int64_t)run->seq_len;
}

static const char *whole_text(reading *r, const json_t *document) {
    tc_text text = {0};
    tc_json_write(&text, document, 0);
    const char *copy = text.failed ? NULL : tc_arena_copy(&r->builder->graph->arena, text.data);
    tc_text_free(&text);
    tc_builder_allocated(r->builder, copy);
    return copy;
}

json_t *tc_recording_document(const tc_recording *recording) {
    return json_loads(recording->text, 0, NULL);
}

static bool sniff(const tc_model_file *file) {
    return json_object_get(file->json, TC_RECORDING_KEY) != NULL;
}

static void read_recording(tc_builder *builder, const tc_model_file *file, const tc_model_args *args) {
    (void)args; /* tc_recording_fill_job refuses sizes that are not the script's */
    reading r = {builder};
    const json_t *runs = json_object_get(file->json, "runs");
    if (tc_json_get_number(file->json, TC_RECORDING_KEY) != TC_RECORDING_VERSION) {
        tc_builder_fail(
            builder,
            "this traincast reads recordings of version %d, and this is another; upgrade it, or record again",
            TC_RECORDING_VERSION);
    }
    tc_recording *recording = make(&r, 1, sizeof *recording);
    if (!require(&r, json_array_size(runs) > 0 && json_array_size(runs) <= MOST_RUNS, "runs")) {
        return;
    }
    *recording =
        (tc_recording){text_of(&r, json_object_get(file->json, "name")), whole_text(&r, file->json),
                       make(&r, json_array_size(runs), sizeof *recording->runs), (int)json_array_size(runs)};
    for (int i = 0; is_sound(&r) && i < recording->run_count; i++) {
        r.run = &recording->runs[i];
        read_run(&r, json_array_get(runs, (size_t)i));
        require(&r, i == 0 || r.run->batch_size > r.run[-1].batch_size, "runs");
    }
    if (is_sound(&r)) {
        add_summary(builder, recording->runs);
        tc_note_recorded_run(builder->graph->notes, recording->runs);
        builder->graph->name = *recording->name ? recording->name : builder->graph->name;
        builder->graph->recording = recording;
    }
}

const tc_reader tc_reader_recording = {"a recorded step", sniff, read_recording};
