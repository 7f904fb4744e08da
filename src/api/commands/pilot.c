#include "api/jobs.h"
#include "pilot/pilot.h"
#include "report/pilot.h"

static const tc_field options[] = {
    {{"epochs", "N", "the whole run's length in epochs (default: what the log plans)"},
     TC_FIELD_NUMBER,
     .most = 1e9},
    {{"steps", "N", "the whole run's length in steps"}, TC_FIELD_COUNT},
    {{"resume", NULL, "count only what the pilot left to do"}, TC_FIELD_SWITCH},
    {{"max_time", "DURATION", "the longest that one job may be, such as 24h; a longer run becomes a chain"},
     TC_FIELD_DURATION},
    {{"mem_per_cpu", NULL, "ask for memory with --mem-per-cpu instead of --mem"}, TC_FIELD_SWITCH},
    {{"script", "FILE", "write a script that submits the job or the chain"}, TC_FIELD_TEXT},
    {{"job_id", "ID", "the pilot's job: sacct is asked about it, unless a file lists it"}, TC_FIELD_TEXT},
    {{"duration", "DURATION", "how long to run the COMMAND for (default: 5m)"},
     TC_FIELD_DURATION,
     .most = 1e8},
    {{"log", "FILE", "where to keep the COMMAND's output (default: in the cache)"}, TC_FIELD_TEXT},
    {{"pattern", "REGEX",
      "correct how a log is read, by groups named epoch, epoch_s, step, step_s, time or a metric"},
     TC_FIELD_REPEATED},
    {{"metric", "NAME", "the metric that picks the best epoch"}, TC_FIELD_TEXT},
    {{"forget", NULL, "stop using the saved pilots of --model"}, TC_FIELD_SWITCH},
    {{"rule", "NAME", "use another project's arithmetic", (const char *const[]){"htr2hpc", NULL}},
     TC_FIELD_CHOICE},
    {{"data_bytes", "N", "with --rule: size the pilot itself, from the training data"},
     TC_FIELD_COUNT,
     .zero_allowed = true},
    {{"task", "NAME", "what that pilot trains", (const char *const[]){"segment", "recognize", NULL}},
     TC_FIELD_CHOICE},
    {{0}}};

static bool has_source(const tc_call *call) {
    return tc_call_argument_count(call) > 0 || call->request->program || tc_call_option(call, "job_id");
}

static bool has_model(const tc_call *call) {
    return json_object_get(call->request->job, "model") || tc_call_option(call, "job");
}

static const char *find_misuse(const tc_call *call) {
    bool sizing = tc_call_option(call, "data_bytes") || tc_call_option(call, "task"),
         rule = tc_call_option(call, "rule");
    if (tc_call_switch(call, "forget")) {
        return has_model(call) && !has_source(call) ? NULL : "--forget takes --model, and no files";
    }
    if (sizing && !(rule && tc_call_option(call, "data_bytes") && tc_call_option(call, "task"))) {
        return "to size a pilot, give all of --rule htr2hpc, --data-bytes and --task";
    }
    if (!sizing && !has_source(call)) {
        return "pilot needs a FILE, --job-id ID or -- COMMAND";
    }
    if (call->request->program && json_array_size(call->request->program) == 0) {
        return "pilot needs a command after --";
    }
    if (tc_call_option(call, "steps") && (rule || tc_call_option(call, "epochs"))) {
        return rule ? "the rule counts epochs, not --steps" : "give --epochs or --steps, not both";
    }
    if (tc_call_option(call, "duration") && !call->request->program) {
        return "--duration limits a command that pilot runs; add -- COMMAND, or give --max-time for a job's "
               "limit";
    }
    if (tc_call_option(call, "log") && !call->request->program) {
        return "--log keeps the output of a command that pilot runs; name a log to read without the flag";
    }
    if (!has_model(call) && (json_object_size(call->request->job) > 0 || tc_call_option(call, "from"))) {
        return "leave out --gpu, --batch-size, --from and the like to size the run from the log alone, or "
               "add "
               "--model too if they describe the run that was logged";
    }
    return NULL;
}

/* Here the arguments are files, not a model. */
static tc_status read_job(json_t **out, const tc_call *call, json_t *notes, tc_error *err) {
    tc_request flags = *call->request;
    flags.arguments = flags.program = NULL;
    tc_call without = *call;
    without.request = &flags;
    return tc_call_job(out, &without, notes, err);
}

static tc_status forget(tc_call *call, tc_error *err) {
    static const tc_view view = {tc_pilot_forgotten_text};
    json_t *job;
    TC_TRY(tc_call_job(&job, call, NULL, err));
    tc_status status = tc_pilot_forget(call->session, job, err);
    json_decref(job);
    return status == TC_OK ? tc_call_emit_as(call, json_pack("{sb}", "forgotten", true), &view, err) : status;
}

static tc_status run(tc_call *call, tc_error *err) {
    const char *misuse = find_misuse(call);
    if (misuse) {
        return tc_fail(err, TC_BAD_USAGE, "%s", misuse);
    }
    if (tc_call_switch(call, "forget")) {
        return forget(call, err);
    }
    json_t *notes = json_array(), *job = NULL, *result = NULL;
    tc_status status = has_model(call) ? read_job(&job, call, notes, err) : TC_OK;
    status = status == TC_OK ? tc_pilot_answer(&result, call, job, notes, err) : status;
    tc_error unwanted;
    tc_status shown = result ? tc_call_emit(call, result, status == TC_OK ? err : &unwanted) : TC_OK;
    json_decref(job);
    json_decref(notes);
    return status == TC_OK ? shown : status;
}

const tc_command tc_command_pilot = {
    .info = {"pilot", "FILE... | -- COMMAND...", "turn a short run's logs into a Slurm request",
             "traincast pilot slurm-1234.out --job-id 1234 --epochs 50\n"
             "traincast pilot train.log sacct.txt --steps 100K --max-time 24h --script chain.sh\n"
             "traincast pilot --duration 3m --epochs 50 -- python train.py\n"
             "traincast pilot train.log --model resnet50 --device A100 --batch-size 128\n"},
    .most_arguments = TC_ANY_NUMBER,
    .options = {options},
    .takes_job = true,
    .runs_program = true,
    .view = {tc_pilot_text, tc_pilot_html},
    .run = run};
