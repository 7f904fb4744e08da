/* A plan or an estimate as a Slurm script, which becomes a chain of jobs if one may not run for long enough.
 */
#include "base/units.h"
#include "report/emit.h"
#include "report/launch.h"
#include "hardware/catalog.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define TIME_MARGIN 1.15
#define CHECKPOINT_SHARE 0.1 /* of a job's limit: the most work that its end may lose */

enum { CPUS_PER_GPU = 4, MOST_JOBS = 1000 };

static double number(const tc_launch *launch, const char *key) {
    return tc_json_get_number(launch->plan, key);
}

static double needed_s(const tc_launch *launch) {
    return TIME_MARGIN * number(launch, "total_s_high") + TC_WARNING_S;
}

/* Slurm counts whole minutes. */
static double limit_s(const tc_launch *launch) {
    return 60 * floor(launch->options->max_time_s / 60);
}

double tc_chain_checkpoint_s(const tc_launch *launch) {
    return needed_s(launch) > limit_s(launch) ? CHECKPOINT_SHARE * limit_s(launch) : NAN;
}

/* Every job sets up again, and loses what it did since its last checkpoint. */
static tc_status count_jobs(double *out, const tc_launch *launch, tc_error *err) {
    *out = 1;
    if (isnan(tc_chain_checkpoint_s(launch))) {
        return TC_OK;
    }
    double setup_s = TIME_MARGIN * number(launch, "setup_s"), step_s = TIME_MARGIN * number(launch, "step_s");
    double kept_s = limit_s(launch) - setup_s - fmax(tc_chain_checkpoint_s(launch), step_s);
    if (kept_s < step_s) {
        return tc_bad_input(
            err, "max_time is %s, too short for a job to set up (%s) and save a step (%s); raise it",
            tc_format_duration(launch->options->max_time_s).text, tc_format_duration(setup_s).text,
            tc_format_duration(step_s).text);
    }
    *out = ceil((needed_s(launch) - setup_s) / kept_s);
    return *out > MOST_JOBS
               ? tc_bad_input(err, "the chain would be over the limit of %s jobs; raise --max-time",
                              tc_format_integer(MOST_JOBS).text)
               : TC_OK;
}

static bool is_gres_name(const char *name) {
    return name && *name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

/* Sites choose their own names. Most take the family's in lower case, as in h100 and rtx4090. */
static tc_status write_gpu_type(tc_text *out, const tc_launch *launch, tc_error *err) {
    const char *given = launch->options->gpu_type, *typed = tc_json_get_string(launch->job, "device"),
               *device = tc_json_get_string(launch->plan, "device");
    if (given) {
        for (const char *at = given; *at; at++) {
            if (!isalnum((unsigned char)*at) && !strchr("_-.", *at)) {
                return tc_bad_input(err, "gpu_type is \"%.60s\"; give one name as `sinfo -o %%G` shows it",
                                    given);
            }
        }
        tc_text_puts(out, strcmp(given, "any") == 0 ? "" : given);
    } else if (is_gres_name(typed) && !tc_is_local_name(typed)) {
        tc_text_puts(out, typed);
    } else if (json_array_size(json_object_get(launch->plan, "workers")) <= 1) {
        bool numbered = false;
        for (; *device && !(numbered && *device == '-' && !tc_starts_with(device, "-Ti")); device++) {
            numbered |= isdigit((unsigned char)*device) != 0;
            tc_text_repeat(out, (char)tolower((unsigned char)*device), isalnum((unsigned char)*device) != 0);
        }
    }
    return TC_OK;
}

/* `sbatch FILE` makes itself the first job; `bash FILE` only submits. afterany, since a job that Slurm stops
 * at its limit has not failed the chain. */
static void write_chain(tc_text *out, double jobs) {
    tc_text_printf(out,
                   "if [ -z \"${TRAINCAST_CHAIN_JOB:-}\" ]; then\n"
                   "    previous=${SLURM_JOB_ID:-}\n"
                   "    for job in $(seq ${previous:+2} %.0f); do\n"
                   "        previous=$(sbatch --parsable \"--export=ALL,TRAINCAST_CHAIN_JOB=$job\" \\\n"
                   "            ${SLURM_JOB_PARTITION:+\"--partition=$SLURM_JOB_PARTITION\"} \\\n"
                   "            ${SLURM_JOB_ACCOUNT:+\"--account=$SLURM_JOB_ACCOUNT\"} "
                   "${SLURM_JOB_QOS:+\"--qos=$SLURM_JOB_QOS\"} \\\n"
                   "            ${previous:+\"--dependency=afterany:${previous%%%%;*}\"} \"$@\" \"$0\")\n"
                   "        echo \"Submitted batch job ${previous%%%%;*}\"\n"
                   "    done\n"
                   "    [ -n \"${SLURM_JOB_ID:-}\" ] || exit 0\n"
                   "fi\n",
                   jobs);
}

tc_status tc_launch_write_sbatch(tc_text *out, const tc_launch *launch, double nodes, tc_error *err) {
    bool resumes = tc_launch_has(launch, "strategy", "parameter-averaging");
    bool on_cpus = tc_launch_has(launch, "device", "cpu");
    double jobs;
    tc_text type = {0};
    TC_TRY(count_jobs(&jobs, launch, err));
    TC_TRY(write_gpu_type(&type, launch, err));
    tc_write_sbatch(out, &(tc_sbatch){.name = launch->name,
                                      .nodes = nodes,
                                      .gpus_per_node = on_cpus ? 0 : launch->per_node,
                                      .gpu_type = type.length > 0 ? type.data : NULL,
                                      .cpus = CPUS_PER_GPU * launch->per_node,
                                      .memory_bytes = number(launch, "host_memory_bytes"),
                                      .time_s = fmin(needed_s(launch), limit_s(launch)),
                                      .warning_s = resumes ? TC_WARNING_S : 0,
                                      .requeue = resumes});
    tc_text_free(&type);
    tc_launch_write_summary(out, launch);
    tc_write_comment(out,
                     "The time is the top of that interval and %.0f%% more. Add your partition and account.",
                     (TIME_MARGIN - 1) * 100);
    if (!on_cpus && !isnan(number(launch, "memory_needed_bytes"))) {
        tc_write_comment(
            out, "Each GPU needs %s. `sinfo -o %%G` lists your cluster's types, and --gpu-type sets one.",
            tc_format_bytes(number(launch, "memory_needed_bytes")).text);
    }
    if (jobs > 1) {
        tc_write_comment(
            out,
            "It runs as a chain of %.0f jobs. The command must save a checkpoint at least every %s, "
            "and resume from the last one.",
            jobs, tc_format_duration(tc_chain_checkpoint_s(launch)).text);
    }
    tc_text_puts(out, "set -eu\n");
    if (jobs > 1) {
        write_chain(out, jobs);
    }
    tc_launch_write_exports(out, launch);
    return TC_OK;
}

tc_status tc_emit_sbatch(tc_text *out, const tc_launch *launch, tc_error *err) {
    TC_TRY(tc_launch_write_sbatch(out, launch, launch->nodes, err));
    if (launch->nodes > 1 || tc_launch_has(launch, "strategy", "parameter-averaging")) {
        tc_text_puts(out, "HEAD=$(scontrol show hostnames \"$SLURM_JOB_NODELIST\" | head -n 1)\n");
    }
    return tc_launch_write_command(out, "srun --cpus-per-task=\"$SLURM_CPUS_PER_TASK\"", launch, NULL,
                                   tc_launch_has_several(launch), err);
}
