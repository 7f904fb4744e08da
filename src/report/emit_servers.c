/* A parameter-server cluster for TensorFlow: every role runs the same command, and TF_CONFIG tells it its
 * part. */
#include "report/emit.h"
#include "report/launch.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_MACHINES = 512, SERVER_CPUS = 4 };

static int count_of(const tc_launch *launch, const char *key) {
    return (int)tc_json_get_number(launch->plan, key);
}

/* SkyPilot names the first machine of each task in a group TASK-0.GROUP. */
static json_t *addresses(const char *role, int count, const char *group) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        json_array_append_new(list, json_sprintf("%s-%d-0.%s:2222", role, i, group));
    }
    return list;
}

typedef struct {
    const tc_launch *launch;
    json_t *cluster;
    const char *run;
} roles;

/* `workers` is the role's group of workers, or NULL for a machine without accelerators. */
static tc_status write_role(tc_text *out, const roles *all, const char *role, int index,
                            const json_t *workers, tc_error *err) {
    const tc_launch *launch = all->launch;
    json_t *config = json_pack("{sOs{sssi}}", "cluster", all->cluster, "task", "type", role, "index", index);
    tc_text text = {0};
    tc_json_write(&text, config, 0);
    tc_json_set_string(launch->envs, "TF_CONFIG", tc_text_string(&text));
    out->failed |= text.failed || !config;
    tc_text_free(&text);
    json_decref(config);
    char name[32];
    snprintf(name, sizeof name, "%s-%d", role, index);
    tc_text_puts(out, "---\n");
    if (workers) {
        return tc_launch_write_task(out, launch, name, workers, 1, all->run, err);
    }
    const char *region = tc_json_get_string(launch->job, "parameter_server_region");
    region = region ? region : tc_json_get_string(launch->job, "region");
    tc_write_sky_task(
        out, &(tc_sky_task){.name = name,
                            .cloud = tc_json_get_string(launch->plan, "offer.cloud"),
                            .region = region ? region : tc_json_get_string(launch->plan, "offer.region"),
                            .cpus = SERVER_CPUS,
                            .workdir = true,
                            .envs = launch->envs,
                            .run = all->run});
    return TC_OK;
}

static tc_status write_roles(tc_text *out, const roles *all, tc_error *err) {
    TC_TRY(write_role(out, all, "chief", 0, NULL, err));
    for (int i = 0; i < count_of(all->launch, "parameter_servers"); i++) {
        TC_TRY(write_role(out, all, "ps", i, NULL, err));
    }
    const json_t *groups = json_object_get(all->launch->plan, "workers");
    int index = 0;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        for (int end = index + (int)tc_json_get_number(group, "count"); index < end; index++) {
            TC_TRY(write_role(out, all, "worker", index, group, err));
        }
    }
    return TC_OK;
}

/* A task for each machine, so that a revoked worker is replaced alone. */
static tc_status emit_skypilot(tc_text *out, const tc_launch *launch, tc_error *err) {
    tc_launch_write_summary(out, launch);
    tc_write_comment(out,
                     "Add a `setup` to each task, then: sky jobs launch THIS.yaml. The chief and the servers "
                     "are on demand, and all end with "
                     "the chief, whose small machine is not in the cost. Outside Kubernetes, SkyPilot does "
                     "not make the names in "
                     "TF_CONFIG resolve: add them to your private DNS, and keep a replaced worker's name.");
    tc_text_printf(out, "name: \"%s\"\nexecution: parallel\nprimary_tasks: [chief-0]\n", launch->name);
    tc_text run = {0};
    tc_text_puts(&run, "exec");
    tc_launch_write_plain(&run, launch);
    roles all = {launch,
                 json_pack("{sososo}", "chief", addresses("chief", 1, launch->name), "ps",
                           addresses("ps", count_of(launch, "parameter_servers"), launch->name), "worker",
                           addresses("worker", count_of(launch, "devices"), launch->name)),
                 tc_text_string(&run)};
    tc_status status = write_roles(out, &all, err);
    json_decref(all.cluster);
    out->failed |= run.failed;
    tc_text_free(&run);
    return status;
}

/* The chief shares the first server's machine. */
static tc_status emit_sbatch(tc_text *out, const tc_launch *launch, tc_error *err) {
    int servers = count_of(launch, "parameter_servers"), workers = count_of(launch, "devices");
    TC_TRY(tc_launch_write_sbatch(out, launch, servers + workers, err));
    tc_text_printf(out,
                   "mapfile -t hosts < <(scontrol show hostnames \"$SLURM_JOB_NODELIST\")\n"
                   "servers=(\"${hosts[@]:0:%d}\")\nworkers=(\"${hosts[@]:%d}\")\n",
                   servers, servers);
    tc_text_puts(
        out,
        "list() { local port=$1 text; shift; text=$(printf '\"%s:'\"$port\"'\",' \"$@\"); echo "
        "\"[${text%,}]\"; }\n"
        "cluster=\"{\\\"chief\\\":$(list 2223 \"${servers[0]}\"),\\\"ps\\\":$(list 2222 "
        "\"${servers[@]}\"),\\\"worker\\\":$(list 2222 \"${workers[@]}\")}\"\n"
        "start() {\n"
        "  TF_CONFIG=\"{\\\"cluster\\\":$cluster,\\\"task\\\":{\\\"type\\\":\\\"$1\\\",\\\"index\\\":$2}}\" "
        "\\\n"
        "    srun --overlap --nodes=1 --ntasks=1 --nodelist=\"$3\" --cpus-per-task=\"$SLURM_CPUS_PER_TASK\"");
    tc_launch_write_plain(out, launch);
    tc_text_puts(out, "\n}\n"
                      "for i in \"${!servers[@]}\"; do start ps \"$i\" \"${servers[i]}\" & done\n"
                      "for i in \"${!workers[@]}\"; do start worker \"$i\" \"${workers[i]}\" & done\n"
                      "# The others serve for ever; Slurm ends them with this script.\n"
                      "start chief 0 \"${servers[0]}\"\n");
    return TC_OK;
}

tc_status tc_emit_parameter_servers(tc_text *out, const char *tool, const tc_launch *launch, tc_error *err) {
    if (count_of(launch, "devices") + count_of(launch, "parameter_servers") > MOST_MACHINES) {
        return tc_bad_input(err,
                            "TF_CONFIG names every machine, and --emit writes it for at most %d; give a "
                            "smaller --max-devices",
                            MOST_MACHINES);
    }
    tc_launch single = *launch;
    single.per_node = 1;
    tc_json_set_string(launch->envs, "GRPC_FAIL_FAST", "use_caller");
    if (strcmp(tool, "sbatch") == 0) {
        return emit_sbatch(out, &single, err);
    }
    return strcmp(tool, "skypilot") == 0
               ? emit_skypilot(out, &single, err)
               : tc_bad_input(err, "%s cannot start parameter servers; use --emit skypilot or sbatch", tool);
}
