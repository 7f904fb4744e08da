#include "store/machine.h"

#include "hardware/catalog.h"
#include "external/gpus.h"
#include "store/record.h"

#include <stdlib.h>

json_t *tc_default_gpu_fields(void) {
    return json_pack("[sssssss]", "index", "name", "driver_version", "memory.total", "memory.used",
                     "power.limit", "clocks.max.sm");
}

static json_t *list_gpus(tc_machine *machine, tc_session *session) {
    tc_error problem;
    tc_gpus *gpus = NULL;
    json_t *fields = tc_default_gpu_fields(), *found = NULL;
    if (tc_gpus_open(&gpus, &problem) != TC_OK ||
        tc_gpus_query_visible(&found, gpus, fields, &problem) != TC_OK) {
        tc_session_warn(session, "%s; going on as if there were no GPU", problem.message);
        found = json_array();
    }
    machine->gpu_in_doubt = tc_gpus_order_in_doubt(gpus);
    tc_gpus_close(gpus);
    json_decref(fields);
    return found;
}

static void close_machine(void *state) {
    tc_machine *machine = state;
    json_decref(machine->description);
    free(machine);
}

static tc_status open_machine(void **out, tc_session *session, tc_error *err) {
    tc_machine *machine = calloc(1, sizeof *machine);
    if (!machine) {
        return tc_no_memory(err);
    }
    const tc_cpu *cpu = &machine->cpu;
    machine->cpu = tc_cpu_probe("");
    machine->cpu_device = tc_cpu_device(cpu);
    json_t *gpus = list_gpus(machine, session);
    machine->gpu_name = tc_json_get_string(gpus, "0.name");
    json_t *parts = json_pack("[ossfs?]", tc_json_string(cpu->model), cpu->architecture, cpu->vectors,
                              cpu->cores, machine->gpu_name);
    machine->hardware = tc_json_digest(parts);
    json_decref(parts);
    machine->description = json_pack("{ss so so so}", "hardware", machine->hardware.text, "cpu",
                                     tc_cpu_to_json(cpu), "system", tc_system_to_json(""), "gpus", gpus);
    if (!machine->description) {
        close_machine(machine);
        return tc_no_memory(err);
    }
    *out = machine;
    return TC_OK;
}

tc_status tc_session_machine(const tc_machine **out, tc_session *session, tc_error *err) {
    static const tc_service service = {open_machine, close_machine};
    return tc_session_service(out, session, &service, err);
}

tc_status tc_session_local_device(const tc_device **out, tc_session *session, const char *name, json_t *notes,
                                  tc_error *err) {
    const tc_machine *machine;
    TC_TRY(tc_session_machine(&machine, session, err));
    if (!machine->gpu_name || tc_same_name(name, "cpu")) {
        *out = &machine->cpu_device;
        tc_note(notes, "%s is this machine's CPU, %s", name, machine->cpu.model);
        return TC_OK;
    }
    const tc_device_table *table;
    TC_TRY(tc_session_devices(&table, session, err));
    if (tc_session_device_named(out, session, machine->gpu_name, notes, NULL) != TC_OK) {
        return tc_bad_input(
            err,
            "this machine's GPU, %s, is not in the table%s; give --device a card like it, a file with "
            "its figures, or cpu",
            machine->gpu_name, tc_device_table_hint(table, machine->gpu_name).text);
    }
    tc_note(notes, "local is this machine's GPU, %s", machine->gpu_name);
    if (machine->gpu_in_doubt) {
        tc_note(notes,
                "This machine's cards differ, and CUDA may number them otherwise than nvidia-smi does; "
                "CUDA_DEVICE_ORDER=PCI_BUS_ID makes the two agree");
    }
    return TC_OK;
}
