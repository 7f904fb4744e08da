/* The phases of a step, for each objective, as TRL 1.21's trainers run them. */
#include "step/objectives.h"

#include "base/notes.h"
#include "job/workload.h"
#include "step/generate.h"
#include "step/lowering.h"

/* At its peak, GKD's generalized_jsd_loss holds this many fp32 tensors like the student's logits, beside
 * those: counted on a CPU, forward and backward. */
static const double DIVERGENCE_COPIES = 16;

/* Some of a step's batches, at one length. */
typedef struct {
    const tc_graph *graph, *teacher;
    double share;
} batches;

static batches batches_at(const tc_scenario *scenario, double tokens, double target_tokens, double share) {
    tc_workload *workload = scenario->job.workload;
    batches found = {workload->graph_at(workload, false, (int64_t)tokens, (int64_t)target_tokens), NULL,
                     share};
    if (scenario->teacher &&
        !(found.teacher = workload->graph_at(workload, true, (int64_t)tokens, (int64_t)target_tokens))) {
        found.graph = NULL;
    }
    return found;
}

/* Time is not in proportion to length, so a data set's batches are two kinds, a short and a long one, that
 * have their mean and their variance. Returns the number of kinds. */
static int choose_batches(batches out[2], const tc_step *step, const tc_scenario *scenario) {
    const tc_job *job = &scenario->job;
    bool longest = step->wants & TC_WANTS_MEMORY;
    out[0] = (batches){longest ? scenario->graph : scenario->mean_graph, scenario->teacher, 1};
    if (longest || !job->workload || (!job->workload->lengths && job->mean_seq_len == 0)) {
        return 1;
    }
    tc_padding padding = tc_job_padding(job, scenario->graph->tokens);
    double most = (double)scenario->graph->tokens, mean = fmin(padding.mean, most),
           target = round(padding.target_mean);
    /* Lengths have a long tail, so the short kind stays near the mean. */
    double least = 1 + (double)job->completion_len, gap = fmin(sqrt(padding.variance), (mean - least) / 2);
    double high = fmin(most, ceil(mean + (gap > 0 ? padding.variance / gap : 0) - 1e-6));
    double low = high - mean < 1e-6
                     ? high
                     : fmax(fmin(least, floor(mean)), floor(mean - padding.variance / (high - mean)));
    double share = high > low ? (mean - low) / (high - low) : 1;
    batches kinds[] = {batches_at(scenario, high, target, share),
                       batches_at(scenario, low, target, 1 - share)};
    if (!kinds[0].graph || !kinds[1].graph) {
        return 1;
    }
    out[0] = kinds[0];
    out[1] = kinds[1];
    return share < 1 ? 2 : 1;
}

/* TRL's fused head leaves out the last position, and on a GPU all that the loss does not cover. */
static double scored_share(const tc_step *step, const tc_scenario *scenario, const tc_graph *graph) {
    const tc_job *job = &scenario->job;
    if (graph->tokens < 2 || !job->chunked_loss ||
        tc_trainer_traits(scenario->trainers, job).chunks != TC_CHUNKS_TILES) {
        return 1;
    }
    double tokens = (double)graph->tokens;
    bool gpu = scenario->device->vendor != TC_VENDOR_CPU;
    if (tc_job_generates(job) && (gpu || job->objective == TC_DISTILL)) {
        return fmin(1, (job->workload && job->workload->lengths ? (double)job->completion_len
                                                                : fmax(1, tokens - (double)job->prompt_len)) /
                           tokens);
    }
    const tc_lengths *lengths = job->workload ? job->workload->lengths : NULL;
    if (gpu && lengths && !(step->wants & TC_WANTS_MEMORY)) {
        double padded =
            lengths->sequences * tc_sample_sequences(job) * tc_job_padding(job, graph->tokens).mean;
        return fmax(1 / tokens, fmin(1, lengths->scored_share * lengths->tokens / padded));
    }
    return 1 - 1 / tokens;
}

static tc_model_use use_of(const tc_step *step, const tc_scenario *scenario, const tc_graph *graph) {
    return (tc_model_use){.graph = graph,
                          .sequences = tc_sample_sequences(&scenario->job),
                          .scored_share = scored_share(step, scenario, graph)};
}

static void lower_resident(tc_step *step, const tc_scenario *scenario, tc_model_use use) {
    tc_lowering model;
    if (tc_lowering_open(&model, step, scenario, use)) {
        tc_lower_resident(&model);
    }
    tc_lowering_close(&model);
}

/* The teacher's chunked logits are computed again in the backward pass, beside the student's. */
static void lower_teacher_head(tc_lowering *l) {
    if (l->job->chunked_loss && l->traits.chunks == TC_CHUNKS_TILES &&
        l->head < l->graph->ops + l->graph->op_count) {
        tc_matmul again = {.count = 1,
                           .rows = l->batch * (double)l->graph->tokens * l->use.scored_share,
                           .columns = (double)l->head->linear.outputs / l->tensor,
                           .depth = (double)l->head->linear.inputs,
                           .dtype = l->dtype};
        tc_step_kernel_run(l->step, "loss", TC_BACK, 1);
        tc_emit_matmul(l, TC_FORWARD, "logits again", again, 1)->part = TC_TIME_RECOMPUTE;
    }
}

static void lower_scoring(tc_step *step, const tc_scenario *scenario, tc_model_use use) {
    tc_size saved = step->saved;
    tc_lowering model;
    use.no_gradients = true;
    if (tc_lowering_open(&model, step, scenario, use)) {
        model.traits.waits_each_pass = false;
        tc_lower_pass(&model);
        if (scenario->teacher && !scenario->harness.forward_only) {
            lower_teacher_head(&model);
        }
    }
    tc_lowering_close(&model);
    step->saved = saved;
}

static tc_model_use reference_of(const tc_step *step, const tc_scenario *scenario, const batches *at) {
    tc_model_use use = use_of(step, scenario, at->teacher ? at->teacher : at->graph);
    use.frozen = use.no_adapters = true;
    use.unquantized = at->teacher != NULL;
    return use;
}

static bool has_reference(const tc_scenario *scenario) {
    return scenario->teacher || scenario->job.reference == TC_REFERENCE_MODEL ||
           scenario->job.reference == TC_REFERENCE_BASE;
}

/* The passes without gradients. Returns the allocation that stands for the trained model's saved activations,
 * which are alive while its reference runs, or SIZE_MAX. */
static size_t lower_scorers(tc_step *step, const tc_scenario *scenario, const batches *at) {
    const tc_job *job = &scenario->job;
    double passes = (double)job->grad_accum * at->share, iterations = fmax(1, (double)job->iterations);
    bool kto = job->objective == TC_KTO, grpo = job->objective == TC_GRPO;
    /* KTO estimates its KL term on mismatched completions. GRPO needs the probabilities from before an update
     * whenever a round outlasts a step. */
    if (kto || (grpo && fmod((double)job->grad_accum, tc_round_passes(job) * iterations) != 0)) {
        tc_step_phase(step, (tc_phase){.name = kto ? "KL" : "old policy", .times = passes / iterations});
        lower_scoring(step, scenario, use_of(step, scenario, at->graph));
    }
    size_t beside = SIZE_MAX;
    if (has_reference(scenario)) {
        tc_step_phase(step, (tc_phase){.name = at->teacher ? "teacher" : "reference",
                                       .times = (1 + kto) * passes / iterations});
        if (!grpo && step->wants & TC_WANTS_MEMORY) {
            tc_step_memory_run(step, "policy", TC_BODY, 1, TC_FORWARD);
            beside = step->allocations.count;
            tc_step_allocate(step, TC_HOLDS_ACTIVATIONS, NULL, "the trained model's saved activations",
                             (tc_size){.each = 1});
        }
        lower_scoring(step, scenario, reference_of(step, scenario, at));
    }
    return beside;
}

static void lower_divergence(tc_lowering *l) {
    const tc_op *output = &l->graph->ops[l->graph->op_count - 1];
    double bytes = DIVERGENCE_COPIES * tc_elements(l, output) * sizeof(float);
    if (l->job->objective == TC_DISTILL && !l->job->chunked_loss) {
        tc_step_kernel_run(l->step, "loss", TC_BACK, 1);
        tc_emit_streams(l, "divergence", TC_AS_LOGITS, DIVERGENCE_COPIES, 2 * bytes, 2 * bytes);
        tc_step_memory_run(l->step, "loss", TC_BACK, 1, TC_FORWARD);
        tc_step_borrow(l->step, TC_HOLDS_LOGITS, "loss", "the divergence's terms",
                       tc_sized(l, output, bytes));
    }
}

/* Without a data set, mean_seq_len shortens the completions. With one, the prompts vary. */
static void lower_round(tc_step *step, const tc_scenario *scenario, const tc_graph *graph) {
    const tc_job *job = &scenario->job;
    double length = step->wants & TC_WANTS_MEMORY ? (double)graph->tokens
                                                  : tc_job_padding(job, scenario->graph->tokens).mean;
    double prompt = job->workload && job->workload->lengths
                        ? length - (double)tc_padded_length(job, job->completion_len)
                        : (double)job->prompt_len;
    prompt = fmax(1, fmin(prompt, length - 1));
    tc_lower_generation(step, scenario, graph, prompt,
                        fmax(1, fmin(length - prompt, (double)job->completion_len)));
}

static void lower_batches(tc_step *step, const tc_scenario *scenario, const batches *at, bool first,
                          bool last) {
    const tc_job *job = &scenario->job;
    tc_lowering model;
    if (tc_lowering_open(&model, step, scenario, use_of(step, scenario, at->graph))) {
        if (first) {
            tc_describe_runtime(&model);
            tc_step_phase(step, (tc_phase){.name = "resident", .resident = true});
            tc_lower_resident(&model);
            if (at->teacher || job->reference == TC_REFERENCE_MODEL) {
                lower_resident(step, scenario, reference_of(step, scenario, at));
            }
            tc_lower_engine(step, scenario);
        }
        if (first && tc_job_generates(job)) {
            lower_round(step, scenario, at->graph);
        }
        size_t beside = lower_scorers(step, scenario, at);
        tc_step_phase(step, (tc_phase){.name = "train", .times = (double)job->grad_accum * at->share});
        tc_lower_forward(&model);
        lower_divergence(&model);
        tc_lower_loss(&model);
        tc_lower_backward(&model);
        if (beside < step->allocations.count) {
            step->allocations.items[beside].size = step->saved;
        }
        if (last && !scenario->harness.forward_only) {
            tc_lower_update(&model);
        }
    }
    tc_lowering_close(&model);
}

void tc_lower_objective(tc_step *step, const tc_scenario *scenario) {
    batches kinds[2];
    int count = choose_batches(kinds, step, scenario);
    for (int i = 0; i < count; i++) {
        lower_batches(step, scenario, &kinds[i], i == 0, i == count - 1);
    }
}

/* cuDNN keeps a graph for each shape of input, so TRL makes the shapes few. */
static void pad_for_cudnn(tc_scenario *scenario, json_t *notes) {
    enum { MULTIPLE = 128 };
    tc_job padded = scenario->job;
    padded.pad_to_multiple_of = MULTIPLE;
    int64_t completion = tc_job_generates(&padded) ? padded.completion_len : 0;
    int64_t longest = tc_padded_length(&padded, scenario->graph->tokens - completion) +
                      tc_padded_length(&padded, completion);
    batches at = batches_at(scenario, (double)longest, (double)padded.model_args.decoder_seq_len, 1);
    if (at.graph) {
        scenario->job = padded;
        scenario->graph = scenario->mean_graph = at.graph;
        scenario->teacher = at.teacher;
        tc_note_default(notes, "pad_to_multiple_of",
                        "pad_to_multiple_of is %d, as this trainer pads for cuDNN's attention.", MULTIPLE);
    }
}

tc_status tc_complete_phases(tc_scenario *scenario, json_t *notes, tc_error *err) {
    const tc_job *job = &scenario->job;
    if ((job->teacher && !scenario->teacher) ||
        (tc_job_generates(job) && scenario->graph->tokens < job->model_args.seq_len)) {
        return tc_bad_input(err, "objective %s cannot be forecast from this record",
                            tc_job_choice("objective", (int)job->objective));
    }
    if (job->workload && job->workload->lengths && job->pad_to_multiple_of == 0 && !job->packing &&
        job->attention == TC_SDPA && scenario->device->design.flash >= 3 &&
        tc_trainer_traits(scenario->trainers, job).pads_for_cudnn) {
        pad_for_cudnn(scenario, notes);
    }
    return tc_check_generation(scenario, notes, err);
}
