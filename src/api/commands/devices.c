#include "report/devices.h"
#include "hardware/catalog.h"
#include "base/notes.h"
#include "hardware/device_counts.h"
#include "api/command.h"

/* This machine's CPU has figures but no sheet. */
static tc_sheet sheet_of(const tc_device *device) {
    tc_sheet sheet = tc_sheet_blank();
    sheet.device = device->name;
    sheet.architecture = device->architecture;
    sheet.fp32 = device->fp32 / 1e12;
    sheet.memory_gib = device->memory_bytes / TC_GIB;
    sheet.memory_gb_s = device->bandwidth / 1e9;
    return device->sheet ? *device->sheet : sheet;
}

static void add_row(json_t *rows, const tc_device_table *table, const tc_device *device, json_t *notes) {
    tc_sheet sheet = sheet_of(device);
    json_t *row = tc_sheet_to_json(&sheet);
    tc_device_caveats(device, notes);
    tc_json_set_number(row, "memory_bytes", device->memory_bytes);
    json_object_set_new(row, "aliases", tc_device_table_aliases(table, device));
    json_t *sentences = json_array();
    for (size_t i = 0; i < json_array_size(notes); i++) {
        json_array_append_new(sentences, tc_json_string(tc_note_text(json_array_get(notes, i))));
    }
    json_decref(notes);
    json_object_set_new(row, "assumptions", sentences);
    json_array_append_new(rows, row);
}

static tc_status run(tc_call *call, tc_error *err) {
    const tc_device_table *table;
    TC_TRY(tc_session_devices(&table, call->session, err));
    json_t *rows = json_array();
    for (size_t i = 0; tc_call_argument_count(call) == 0 && i < table->count; i++) {
        add_row(rows, table, &table->devices[i], json_array());
    }
    for (size_t i = 0; i < tc_call_argument_count(call); i++) {
        const tc_device *device;
        json_t *notes = json_array();
        const char *name = tc_call_argument(call, i);
        tc_counted_device counted;
        if (tc_device_count_in_name(&counted, name)) {
            tc_note(notes, "%s is %lld of %s.", name, (long long)counted.count, counted.name);
            name = counted.name;
        }
        tc_status status = tc_session_device_named(&device, call->session, name, notes, err);
        if (status != TC_OK) {
            json_decref(notes);
            json_decref(rows);
            return status;
        }
        add_row(rows, table, device, notes);
    }
    return tc_call_emit(call, rows, err);
}

const tc_command tc_command_devices = {.info = {"devices", "[DEVICE...]",
                                                "list the known accelerators, or look some up",
                                                "traincast devices\n"
                                                "traincast devices A100 'NVIDIA H100 PCIe' my-card.json\n"},
                                       .most_arguments = TC_ANY_NUMBER,
                                       .view = {tc_devices_text},
                                       .run = run};
