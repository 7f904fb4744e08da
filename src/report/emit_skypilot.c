/* A plan as a SkyPilot task, or a job group with a task for each kind of worker. */
#include "hardware/skypilot_names.h"
#include "report/emit.h"
#include "report/launch.h"

#include <math.h>
#include <string.h>

/* What SkyPilot would refuse, or would run more slowly than the plan has it. */
static tc_status check_task(const tc_sky_task *task, double planned_gbps, json_t *warnings, tc_error *err) {
    const tc_sky_cloud *cloud = tc_skypilot_cloud(task->cloud);
    if (!cloud) {
        tc_note(task->cloud ? warnings : NULL, "SkyPilot has no cloud named %s; change it in the file",
                task->cloud);
    } else if (cloud->one_machine && task->nodes > 1) {
        return tc_bad_input(err,
                            "SkyPilot cannot join machines on %s; give another --cloud, or --emit torchrun",
                            cloud->name);
    } else if (task->nodes > 1 && !cloud->unlisted &&
               !(tc_skypilot_network_gbps(task->cloud, task->instance, planned_gbps) >= planned_gbps) &&
               planned_gbps > 0) {
        tc_note(warnings, "you gave network_gbps %g, which SkyPilot does not set up on these machines%s",
                planned_gbps,
                strcmp(cloud->name, "aws") == 0 ? " unless its config sets aws.use_internal_ips" : "");
    }
    return TC_OK;
}

tc_status tc_launch_write_task(tc_text *out, const tc_launch *launch, const char *name,
                               const json_t *machines, double nodes, const char *run, tc_error *err) {
    const json_t *offer = json_object_get(machines, "offer");
    const char *device = tc_json_get_string(machines, "device");
    tc_text accelerator = {0};
    tc_sky_task task = {.name = name,
                        .cloud = tc_json_get_string(offer, "cloud"),
                        .region = tc_json_get_string(offer, "region"),
                        .instance = tc_json_get_string(offer, "instance"),
                        .accelerators = fmax(launch->per_node, tc_json_get_number(offer, "count")),
                        .nodes = nodes,
                        .spot = tc_launch_has(launch, "market", "spot"),
                        .workdir = true,
                        .envs = launch->envs,
                        .run = run,
                        .fast_network =
                            nodes > 1 && tc_json_get_number(offer, "network_gbps") >= TC_FAST_NETWORK_GBPS};
    TC_TRY(check_task(&task, tc_json_get_number(launch->job, "network_gbps"), launch->warnings, err));
    tc_status status =
        device ? tc_skypilot_accelerator(&accelerator, device, task.cloud, task.instance, err) : TC_OK;
    task.accelerator = accelerator.data;
    tc_write_sky_task(out, &task);
    tc_text_free(&accelerator);
    return status;
}

tc_status tc_emit_skypilot(tc_text *out, const tc_launch *launch, tc_error *err) {
    const json_t *workers = json_object_get(launch->plan, "workers");
    size_t groups = json_array_size(workers);
    tc_launch_write_summary(out, launch);
    bool spot = tc_launch_has(launch, "market", "spot");
    /* A plain `sky launch` leaves the machines running, and billed, when the command ends. */
    tc_write_comment(
        out,
        "Add a `setup` that installs what the command needs, and a bucket under `file_mounts` for "
        "what it saves. Then: sky %s THIS.yaml",
        groups > 1 || spot ? "jobs launch" : "launch --down");
    if (spot) {
        tc_write_comment(out, "After a revocation SkyPilot starts the command afresh on all of a task's "
                              "machines, so it must resume from that bucket.");
    }
    if (spot && tc_launch_has(launch, "strategy", "parameter-averaging") && launch->nodes > 1) {
        tc_note(launch->warnings, "the plan replaces a revoked worker alone, but SkyPilot restarts its whole "
                                  "task, so expect a longer run");
    }
    tc_text run = {0};
    if (groups > 1) {
        tc_write_comment(
            out,
            "Outside Kubernetes, SkyPilot does not make HEAD's name resolve: add it to your private DNS.");
        tc_text_printf(out, "name: \"%s\"\nexecution: parallel\n", launch->name);
        tc_text_printf(&run, "HEAD=workers-0-0.%s\n", launch->name);
    } else if (launch->nodes > 1 || groups == 1) {
        tc_text_puts(&run, "HEAD=$(echo \"$SKYPILOT_NODE_IPS\" | head -n 1)\n");
    }
    tc_status status = tc_launch_write_command(&run, "exec", launch, "$SKYPILOT_NODE_RANK",
                                               tc_launch_has_several(launch), err);
    status = groups > 1 || status != TC_OK ? status
                                           : tc_launch_write_task(out, launch, launch->name, launch->plan,
                                                                  launch->nodes, tc_text_string(&run), err);
    for (size_t i = 0; groups > 1 && i < groups && status == TC_OK; i++) {
        const json_t *group = json_array_get(workers, i);
        tc_text name = {0};
        tc_text_printf(&name, "workers-%zu", i);
        tc_text_puts(out, "---\n");
        status = tc_launch_write_task(out, launch, tc_text_string(&name), group,
                                      tc_json_get_number(group, "count"), tc_text_string(&run), err);
        tc_text_free(&name);
    }
    out->failed |= run.failed;
    tc_text_free(&run);
    return status;
}
