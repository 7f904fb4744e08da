/* A request as JSON, as #SBATCH lines, and as a script that submits it. */
#include "pilot/request.h"

#include "base/units.h"
#include "base/scan.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define MOST_RUN_S (36525 * TC_DAY_S)
#define MOST_CORES 1e8
#define MOST_MEMORY_BYTES 0x1p60

tc_slurm_request tc_slurm_request_blank(json_t *reasoning, json_t *notes) {
    tc_slurm_request request = {.gpu_type = "", .gres = "", .reasoning = reasoning, .notes = notes};
    request.jobs = request.time_s = request.nodes = request.tasks = request.cpus = request.gpus = NAN;
    request.memory_bytes = request.memory_per_node_bytes = request.memory_per_cpu_bytes =
        request.gpu_memory_bytes = NAN;
    request.epochs = request.steps = request.start = request.per_job = NAN;
    request.expected_s = request.setup_s = request.warm_up_s = request.each_s = request.margin = NAN;
    return request;
}

void tc_slurm_request_refuse(tc_slurm_request *request, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(request->reason, sizeof request->reason, format, args);
    va_end(args);
}

void tc_slurm_request_check(tc_slurm_request *request) {
    double counts = fmax(fmax(request->nodes, request->tasks), fmax(request->cpus, request->gpus));
    if (!(request->jobs * request->time_s < MOST_RUN_S) && !isnan(request->time_s)) {
        tc_slurm_request_refuse(request, "the run would take over a century; check its length and the log");
    } else if (counts > MOST_CORES || request->memory_bytes > MOST_MEMORY_BYTES) {
        tc_slurm_request_refuse(request, "the files name more cores, GPUs or memory than any cluster has; "
                                         "save the scheduler's report again");
    }
}

static tc_label slurm_time(double seconds) {
    tc_label label;
    double days = floor(seconds / TC_DAY_S);
    int rest = (int)fmax(0, fmod(seconds, TC_DAY_S)),
        used = days > 0 ? snprintf(label.text, 32, "%.15g-", days) : 0;
    snprintf(label.text + used, sizeof label.text - (size_t)used, "%02d:%02d:%02d", rest / 3600,
             rest / 60 % 60, rest % 60);
    return label;
}

tc_label tc_slurm_size(double bytes) {
    tc_label label;
    bool whole = fmod(bytes, TC_GIB) == 0;
    snprintf(label.text, sizeof label.text, "%.0f%c", bytes / (whole ? TC_GIB : TC_MIB), whole ? 'G' : 'M');
    return label;
}

static json_t *list_flags(const tc_slurm_request *request) {
    json_t *flags = json_array();
    double nodes = fmax(1, request->nodes), tasks = fmax(nodes, request->tasks);
    tc_note(flags, "--time=%s", slurm_time(request->time_s).text);
    if (nodes > 1 || (tasks > 1 && request->nodes == 1)) {
        tc_note(flags, "--nodes=%.0f", nodes);
    }
    if (tasks > 1) {
        tc_note(flags, "--ntasks=%.0f", tasks);
    }
    if (request->cpus > 0) {
        tc_note(flags, "--cpus-per-task=%.0f", fmax(1, floor(request->cpus / tasks)));
    }
    if (request->memory_bytes > 0 && request->in_gigabytes) {
        tc_note(flags, "--mem-per-cpu=%.0fG", request->memory_per_cpu_bytes / 1e9);
    } else if (request->memory_bytes > 0 && request->asks_per_cpu) {
        tc_note(flags, "--mem-per-cpu=%s", tc_slurm_size(request->memory_per_cpu_bytes).text);
    } else if (request->memory_bytes > 0) {
        tc_note(flags, "--mem=%s", tc_slurm_size(request->memory_per_node_bytes).text);
    }
    if (*request->gres) {
        tc_note(flags, "--gres=%s", request->gres);
    } else if (request->gpus > 0) {
        tc_note(flags, "--gres=gpu:%s%s%.0f", request->gpu_type, *request->gpu_type ? ":" : "",
                ceil(request->gpus / nodes));
    }
    return flags;
}

/* Slurm has no flag for a GPU's memory: each cluster names its cards in its own way. */
static json_t *list_lines(const tc_slurm_request *request, const json_t *flags) {
    json_t *lines = json_array();
    for (size_t i = 0; i < json_array_size(flags); i++) {
        tc_note(lines, "#SBATCH %s", json_string_value(json_array_get(flags, i)));
    }
    if (request->gpu_memory_bytes > 0) {
        tc_note(lines, "# Each GPU needs %s%s.", tc_format_bytes(request->gpu_memory_bytes).text,
                *request->gpu_type ? "" : ": choose such a card with --constraint or --partition");
    }
    return lines;
}

json_t *tc_slurm_request_to_json(const tc_slurm_request *request) {
    if (*request->reason) {
        return json_null();
    }
    const struct {
        const char *key;
        double value;
    } figures[] = {{"jobs", request->jobs},
                   {"time_s", request->time_s},
                   {"memory_bytes", request->memory_bytes},
                   {"cpus", request->cpus},
                   {"gpu_memory_bytes", request->gpu_memory_bytes},
                   {"epochs", request->epochs},
                   {"steps", request->steps},
                   {request->in_epochs ? "epochs_per_job" : "steps_per_job", request->per_job},
                   {"nodes", request->nodes},
                   {"gpus", request->gpus},
                   {"memory_per_node_bytes", request->memory_per_node_bytes},
                   {"memory_per_cpu_bytes", request->memory_per_cpu_bytes},
                   {"expected_s", request->expected_s},
                   {"setup_s", request->setup_s},
                   {"warm_up_s", request->warm_up_s},
                   {request->in_epochs ? "epoch_s" : "step_s", request->each_s},
                   {"margin", request->margin}};
    json_t *object = json_object(), *flags = list_flags(request);
    for (size_t i = 0; i < TC_COUNT_OF(figures); i++) {
        tc_json_set_number(object, figures[i].key, figures[i].value);
    }
    json_object_set_new(object, "memory_is_lower_bound", json_boolean(request->memory_is_lower_bound));
    json_object_set_new(object, "sbatch", list_lines(request, flags));
    json_object_set_new(object, "script", tc_slurm_request_script(request, flags));
    json_object_set(object, "reasoning", request->reasoning);
    json_decref(flags);
    return object;
}
