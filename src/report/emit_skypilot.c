/* A plan as a SkyPilot task, or a job group with a task for each kind of worker. */
#include "hardware/skypilot_names.h"
#include "report/emit.h"
#include "report/launch.h"

#include <math.h>
#include <string.h>

#define FAST_NETWORK_GBPS 400 /* from here on, clouds need their special fabric switched on */

/* What SkyPilot would refuse, or would run more slowly than the plan has it. */
static tc_status check_task(const tc_sky_task *task, json_t *warnings, tc_error *err) {
    const tc_sky_cloud *cloud = tc_skypilot_cloud(task->cloud);
    if (!cloud) {
        tc_note(task->cloud ? warnings : NULL, "SkyPilot has no cloud named %s; change it in the file",
                task->cloud);
    } else if (cloud->one_machine && task->nodes > 1) {
        return tc_bad_input(err,
                            "SkyPilot cannot join machines on %s; give another --cloud, or --emit torchrun",
                            cloud->name);
    } else if (task->fast_network && strcmp(cloud->name, "aws") == 0) {
        tc_note(warnings,
                "the plan needs all of each machine's network, but SkyPilot attaches one EFA interface "
                "unless its config sets aws.use_internal_ips");
    } else if (task->fast_network && !cloud->network_tier) {
        tc_note(
            warnings,
            "the plan needs the machines' fast network, which SkyPilot does not set up on %s; check its rate",
            cloud->name);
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
                            nodes > 1 && tc_json_get_number(offer, "network_gbps") >= FAST_NETWORK_GBPS};
    TC_TRY(check_task(&task, launch->warnings, err));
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
    tc_launch_write_command(&run, "exec", launch, "$SKYPILOT_NODE_RANK", tc_launch_has_several(launch));
    tc_status status = groups > 1 ? TC_OK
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
