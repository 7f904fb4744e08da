/* The defaults and the counting are those of TRL 1.21 and transformers' Trainer. */
#include "job/workload.h"

#include "base/notes.h"

#include <math.h>

static double or_one(int64_t count) {
    return count > 0 ? (double)count : 1;
}

bool tc_job_generates(const tc_job *job) {
    return job->objective == TC_GRPO ||
           (job->objective == TC_DISTILL && (job->completion_len > 0 || job->rollout));
}

int tc_sample_sequences(const tc_job *job) {
    return job->objective == TC_DPO || job->objective == TC_ORPO || job->objective == TC_REWARD ? 2 : 1;
}

static tc_status check_keys(const tc_job *job, tc_error *err) {
    const char *generating = job->prompt_len             ? "prompt_len"
                             : job->completion_len       ? "completion_len"
                             : job->generations          ? "generations"
                             : job->rollout              ? "rollout"
                             : job->iterations           ? "iterations"
                             : job->steps_per_generation ? "steps_per_generation"
                                                         : NULL;
    if (generating && !tc_job_generates(job)) {
        return tc_bad_input(err, "%s is for a job that generates; give objective grpo, or leave it out",
                            generating);
    }
    if ((job->objective == TC_DISTILL) != (job->teacher != NULL)) {
        return tc_bad_input(err, job->teacher ? "teacher is for objective distill; give that, or leave it out"
                                              : "objective distill needs a teacher, such as llama-3.1-8b");
    }
    bool refers = job->objective == TC_DPO || job->objective == TC_KTO || job->objective == TC_GRPO;
    if (job->reference && job->reference != TC_NO_REFERENCE && !refers) {
        return tc_bad_input(err, "reference is for objectives dpo, kto and grpo; leave it out");
    }
    if (job->reference == TC_REFERENCE_BASE && job->lora_rank == 0) {
        return tc_bad_input(err,
                            "reference is base, which needs adapters to turn off; give lora_rank, or model");
    }
    if (job->reference == TC_REFERENCE_PRECOMPUTED && job->objective == TC_GRPO) {
        return tc_bad_input(err,
                            "reference cannot be precomputed for completions that are yet to be written");
    }
    if ((job->rollout_server || job->rollout_sleep || job->rollout_memory > 0) &&
        (job->rollout == TC_ROLLOUT_TRANSFORMERS || !tc_job_generates(job))) {
        return tc_bad_input(err, "rollout_server, rollout_memory and rollout_sleep are for rollout vllm");
    }
    return TC_OK;
}

static void complete_generation(tc_job *job, json_t *notes) {
    enum { USUAL_PROMPT = 512, USUAL_COMPLETION = 512, USUAL_GENERATIONS = 8 };
    int64_t whole = job->model_args.seq_len;
    if (job->completion_len == 0) {
        job->completion_len = whole > job->prompt_len && job->prompt_len > 0 ? whole - job->prompt_len
                              : whole > 0 && whole <= USUAL_COMPLETION       ? (whole + 1) / 2
                                                                             : USUAL_COMPLETION;
        tc_note(notes, "completion_len is not given, so a completion is %lld tokens.",
                (long long)job->completion_len);
    }
    if (job->prompt_len == 0 && whole > job->completion_len) {
        job->prompt_len = whole - job->completion_len;
    } else if (job->prompt_len == 0 && !job->dataset) {
        job->prompt_len = USUAL_PROMPT;
        tc_note(notes, "prompt_len is not given, so a prompt is %d tokens; a dataset would tell.",
                USUAL_PROMPT);
    }
    job->model_args.seq_len = job->prompt_len + job->completion_len;
    if (whole > 0 && whole != job->model_args.seq_len) {
        tc_note(notes, "seq_len is prompt_len + completion_len, not %lld.", (long long)whole);
    }
    if (job->generations == 0 && job->objective == TC_GRPO) {
        job->generations = USUAL_GENERATIONS;
        tc_note_default(notes, "generations", "generations is %d, as in TRL.", USUAL_GENERATIONS);
    }
    if (job->rollout == 0) {
        bool vllm = job->rollout_server || job->rollout_sleep || job->rollout_memory > 0;
        job->rollout = vllm ? TC_ROLLOUT_VLLM : TC_ROLLOUT_TRANSFORMERS;
        tc_note_default(notes, "rollout", "rollout is %s.", tc_job_choice("rollout", (int)job->rollout));
    }
    if (job->rollout == TC_ROLLOUT_VLLM && !job->rollout_server && job->rollout_memory == 0) {
        job->rollout_memory = 0.3;
        tc_note_default(notes, "rollout_memory", "rollout_memory is 0.3 of each GPU, as in TRL.");
    }
}

void tc_objective_size_model(tc_job *job, json_t *notes) {
    if (tc_job_generates(job)) {
        complete_generation(job, notes);
    }
    if (job->objective == TC_REWARD && job->model_args.classes == 0) {
        job->model_args.classes = 1;
    }
}

tc_status tc_objective_complete(tc_job *job, json_t *notes, tc_error *err) {
    TC_TRY(check_keys(job, err));
    if (job->packing && (tc_sample_sequences(job) > 1 || job->objective == TC_KTO || tc_job_generates(job))) {
        return tc_bad_input(err,
                            "packing joins ordinary samples, which objective %s does not have; leave it out",
                            tc_job_choice("objective", (int)job->objective));
    }
    tc_objective_size_model(job, notes);
    if (job->objective == TC_GRPO && job->reference == TC_REFERENCE_MODEL && job->lora_rank > 0) {
        job->reference = TC_REFERENCE_BASE; /* TRL's GRPO takes no other */
    }
    if (job->reference == 0 && (job->objective == TC_DPO || job->objective == TC_KTO)) {
        job->reference = job->lora_rank > 0 ? TC_REFERENCE_BASE : TC_REFERENCE_MODEL;
        tc_note_default(notes, "reference", "The reference is %s.",
                        job->lora_rank > 0 ? "the base, with its adapters off"
                                           : "a second copy of the model");
    } else if (job->reference == 0 && job->objective == TC_GRPO) {
        job->reference = TC_NO_REFERENCE;
        tc_note_default(notes, "reference", "There is no reference, as with TRL's beta of 0.");
    }
    return TC_OK;
}

double tc_round_passes(const tc_job *job) {
    return or_one(job->steps_per_generation ? job->steps_per_generation : job->grad_accum);
}

double tc_round_completions(const tc_job *job) {
    return or_one(job->batch_size) * tc_round_passes(job);
}

tc_padding tc_job_padding(const tc_job *job, int64_t longest) {
    tc_lengths *lengths = job->workload ? job->workload->lengths : NULL;
    if (!lengths || job->pad_to_seq_len) {
        return (tc_padding){.mean = job->mean_seq_len > 0 && !lengths ? job->mean_seq_len : (double)longest};
    }
    if (!tc_job_generates(job)) {
        return tc_lengths_padding(lengths, job, (int64_t)or_one(job->batch_size));
    }
    /* A round's prompts are padded together. */
    tc_padding padding =
        tc_lengths_padding(lengths, job, (int64_t)ceil(tc_round_completions(job) / or_one(job->generations)));
    padding.mean += (double)tc_padded_length(job, job->completion_len);
    return padding;
}

/* Of all replicas. */
static double round_prompts(const tc_job *job, double global_batch) {
    return global_batch / or_one(job->grad_accum) * tc_round_passes(job) / or_one(job->generations);
}

void tc_workload_settle(tc_job *job, int64_t longest, json_t *notes) {
    if (job->workload && job->workload->lengths) {
        job->mean_seq_len = fmin((double)longest, round(100 * tc_job_padding(job, longest).mean) / 100);
    }
    double ranks =
        or_one(job->tensor_parallel) * or_one(job->pipeline_parallel) * or_one(job->context_parallel);
    double completions = tc_round_completions(job) * or_one(job->devices) / ranks;
    if (job->objective == TC_GRPO && fmod(completions, or_one(job->generations)) != 0) {
        tc_note(notes,
                "TRL would refuse this batch: a round has %.0f completions (batch_size x grad_accum x "
                "replicas), which is no multiple of generations (%lld).",
                completions, (long long)job->generations);
    }
}

double tc_epoch_steps(const tc_job *job, double global_batch) {
    if (job->samples == 0) {
        return NAN;
    }
    if (!tc_job_generates(job)) {
        return ceil((double)job->samples / global_batch);
    }
    /* RepeatSampler drops the prompts that do not fill a round. */
    double rounds = fmax(1, floor((double)job->samples / round_prompts(job, global_batch) + 1e-9));
    return ceil(rounds * tc_round_passes(job) * or_one(job->iterations) / or_one(job->grad_accum));
}

double tc_run_steps(const tc_job *job, int64_t longest, double global_batch) {
    if (job->steps > 0) {
        return (double)job->steps;
    }
    if (job->tokens > 0) {
        const tc_lengths *lengths = job->workload && !tc_job_generates(job) ? job->workload->lengths : NULL;
        double sample = lengths ? lengths->tokens / lengths->sequences
                                : tc_sample_sequences(job) *
                                      (job->mean_seq_len > 0 ? job->mean_seq_len : (double)longest);
        return ceil((double)job->tokens / (global_batch * sample));
    }
    return ceil(tc_epoch_steps(job, global_batch) * (job->epochs > 0 ? job->epochs : 1));
}

/* The Trainer also stops after the last step. */
static double count_stops(double steps, int64_t every, double per_epoch, double epoch_steps) {
    double apart = every > 0 ? (double)every : fmax(1, fmin(steps, epoch_steps) / per_epoch);
    return every > 0 || per_epoch > 0 ? ceil(steps / apart - 1e-9) : 0;
}

double tc_run_evaluations(const tc_job *job, double steps, double global_batch) {
    double per_epoch = TC_JOB_STATES(job, evals_per_epoch) ? job->evals_per_epoch : 1;
    return job->eval_samples > 0
               ? count_stops(steps, job->eval_steps, per_epoch, tc_epoch_steps(job, global_batch))
               : 0;
}

double tc_run_saves(const tc_job *job, double steps, double global_batch) {
    return count_stops(steps, job->save_steps, job->saves_per_epoch, tc_epoch_steps(job, global_batch));
}
