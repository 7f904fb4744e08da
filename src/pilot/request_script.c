/* The script that submits a request, around the user's own job script. */
#include "base/scan.h"
#include "pilot/request.h"

#include <math.h>
#include <string.h>

/* sbatch's flags override a job script's lines of the same name, but it refuses two ways of asking for one
 * thing. So the script looks at how the job script and its own arguments ask, and does likewise. */
static const char find_given[] =
    "# sbatch refuses two ways of asking for one thing, so these follow the job script's way.\n"
    "given=\" $* $(for word; do\n"
    "    [ ! -f \"$word\" ] || sed -n '1{/^#!/!q;}; s/^#SBATCH//p' \"$word\"\n"
    "done | tr '\\n\\t' '  ')\"\n";

static void write_memory_case(tc_text *out, const char *flag, const char *ending, double bytes) {
    tc_text_printf(out, "    *\" %s\"%s) memory=", flag, ending);
    if (bytes > 0 && isfinite(bytes)) {
        tc_text_printf(out, "%s=%s", flag, tc_slurm_size(ceil(bytes / TC_MIB) * TC_MIB).text);
    }
    tc_text_puts(out, " ;;\n");
}

static void write_memory(tc_text *out, const tc_slurm_request *request, const char *flag) {
    tc_text_printf(out, "case $given in\n");
    if (!tc_starts_with(flag, "--mem-per-cpu")) {
        write_memory_case(out, "--mem-per-cpu", "*", request->memory_per_cpu_bytes);
    } else {
        write_memory_case(out, "--mem", "[=\\ ]*", request->memory_bytes / fmax(1, request->nodes));
    }
    write_memory_case(out, "--mem-per-gpu", "*", request->memory_bytes / request->gpus);
    tc_text_printf(out, "    *) memory=%s ;;\nesac\n", flag);
}

/* Sets a variable to the flag unless the job asks in another way, and gives the words for sbatch. */
static void write_flags(tc_text *out, tc_text *words, const tc_slurm_request *request, const json_t *flags) {
    static const struct {
        const char *flag, *variable, *rivals;
    } kinds[] = {{"--mem", "memory", NULL},
                 {"--cpus-per-task", "cpus", "*\" --cpus-per-gpu\"*"},
                 {"--ntasks", "tasks", "*\" --ntasks-per-gpu\"*"},
                 {"--gres", "gpus", "*\" --gpus\"* | *\" -G\"*"}};
    bool looked = false;
    for (size_t i = 0; i < json_array_size(flags); i++) {
        const char *flag = json_string_value(json_array_get(flags, i));
        size_t kind = 0;
        while (kind < TC_COUNT_OF(kinds) && !tc_starts_with(flag, kinds[kind].flag)) {
            kind++;
        }
        if (kind == TC_COUNT_OF(kinds)) {
            tc_text_printf(words, " %s", flag);
            continue;
        }
        tc_text_puts(out, looked ? "" : find_given);
        looked = true;
        tc_text_printf(words, " $%s", kinds[kind].variable);
        if (kinds[kind].rivals) {
            tc_text_printf(out, "case $given in %s) %s= ;; *) %s=%s ;; esac\n", kinds[kind].rivals,
                           kinds[kind].variable, kinds[kind].variable, flag);
        } else {
            write_memory(out, request, flag);
        }
    }
}

/* afterany, since a job that Slurm stops at its limit has not failed the chain. */
static void write_chain(tc_text *out, const tc_slurm_request *request, const char *flags) {
    double end = ceil(request->start + (request->in_epochs ? request->epochs : request->steps));
    tc_text_printf(out,
                   "previous=\nTRAINCAST_UNTIL=%.0f\nexport TRAINCAST_UNTIL\n"
                   "while [ \"$TRAINCAST_UNTIL\" -lt %.0f ]; do\n"
                   "    TRAINCAST_UNTIL=$((TRAINCAST_UNTIL + %.0f < %.0f ? TRAINCAST_UNTIL + %.0f : %.0f))\n"
                   "    previous=$(sbatch --parsable%s \\\n"
                   "        ${previous:+\"--dependency=afterany:$previous\"} \"$@\")\n"
                   "    previous=${previous%%%%;*}\n"
                   "    echo \"$previous\"\n"
                   "done\n",
                   request->start, end, request->per_job, end, request->per_job, end, flags);
}

json_t *tc_slurm_request_script(const tc_slurm_request *request, const json_t *flags) {
    tc_text script = {0}, words = {0};
    tc_text_puts(&script, "#!/bin/sh\n");
    if (request->jobs > 1) {
        tc_text_printf(
            &script,
            "# Submits %.0f jobs, each after the one before" TC_SCRIPT_MARK "\n"
            "# The job script must resume from its last checkpoint. It may stop once TRAINCAST_UNTIL %s are\n"
            "# done in all; otherwise Slurm stops it at the limit.\n",
            request->jobs, request->in_epochs ? "epochs" : "steps");
    } else {
        tc_text_puts(&script, "# Submits the job" TC_SCRIPT_MARK "\n");
    }
    tc_text_puts(&script, "set -eu\n");
    write_flags(&script, &words, request, flags);
    if (request->jobs > 1) {
        write_chain(&script, request, tc_text_string(&words));
    } else {
        tc_text_printf(&script, "exec sbatch --parsable%s \"$@\"\n", tc_text_string(&words));
    }
    json_t *text = tc_json_string(tc_text_string(&script));
    tc_text_free(&script);
    tc_text_free(&words);
    return text;
}
