/* From a data sheet to the figures that the forecast uses. */
#include "base/field.h"
#include "base/units.h"
#include "hardware/sheet.h"

#include <math.h>
#include <string.h>

/* The commonest figures among recent accelerators, for a sheet that states none. */
#define USUAL_CLOCK_HZ 1.5e9
#define USUAL_POWER_W 300.0
#define FLOPS_A_CYCLE 256.0   /* a multiprocessor's 128 lanes, each with a multiply-add */
#define TENSOR_OVER_FP32 16.0 /* on the A100, and nearly on the H100 */

static bool mentions(const char *text, const char *word) {
    return text && strcasestr(text, word);
}

static bool named(const tc_sheet *sheet, const char *word) {
    return mentions(sheet->smi_name, word) || mentions(sheet->device, word);
}

static double rate(double teraflops) {
    return isnan(teraflops) ? 0 : teraflops * 1e12;
}

/* Since Pascal, NVIDIA has given stacked memory to just the chips with fast fp64. */
static bool has_stacked_memory(const tc_device *device, const tc_sheet *sheet) {
    if (sheet->memory_type) {
        return mentions(sheet->memory_type, "HBM");
    }
    bool fast_fp64 =
        device->fp32 > 0 && device->fp64 >= device->fp32 / 4 && !mentions(sheet->architecture, "Kepler");
    return mentions(sheet->vendor, "Google") || fast_fp64 || device->bandwidth > 2e12;
}

static void set_maker(tc_device *device, const tc_sheet *sheet, json_t *notes) {
    static const char *const vendors[] = {"NVIDIA", "AMD", "Google", "CPU", "Intel", "Apple", NULL};
    int vendor = sheet->vendor ? tc_choice_index(vendors, sheet->vendor) : -1;
    device->hbm = has_stacked_memory(device, sheet);
    const tc_architecture *row = tc_architecture_find(vendor == TC_VENDOR_CPU ? "CPU" : sheet->architecture,
                                                      device->name, device->hbm);
    if (row) {
        device->design = *row;
    } else {
        const char *like = device->fp8 > 0    ? "Hopper"
                           : device->bf16 > 0 ? "Ampere"
                           : device->fp16 > 0 ? "Volta"
                                              : "Pascal";
        device->design = *tc_architecture_find(like, "", device->hbm);
        device->design.unmeasured = true;
        tc_note(notes,
                "No measurement backs a forecast for %s: it is treated as an NVIDIA %s card with the same "
                "data sheet.",
                device->name, like);
    }
    device->vendor = vendor >= 0 ? (tc_vendor)vendor : row && !sheet->vendor ? row->vendor : TC_VENDOR_OTHER;
    device->architecture = sheet->architecture ? sheet->architecture : device->design.name;
    if (row && row->block_scaling && device->fp16 + device->bf16 == 0) {
        /* No GeForce of its generation is slower, for its fp32 rate. */
        device->tf32 = device->fp32;
        device->fp16 = device->bf16 = 2 * device->fp32;
        device->fp8 = 4 * device->fp32;
        tc_note(notes,
                "%s states no tensor rates; a GeForce card's, twice its fp32 rate in 16 bits, are assumed.",
                device->name);
    }
}

static void set_processors(tc_device *device, const tc_sheet *sheet, json_t *notes) {
    if (device->fp32 == 0) {
        device->fp32 = fmax(device->fp16, device->bf16) / TENSOR_OVER_FP32;
        tc_note(notes, "%s states no fp32 rate; a sixteenth of its 16-bit rate is assumed.", device->name);
    }
    device->multiprocessors = sheet->sm_count;
    device->clock_hz = sheet->boost_mhz * 1e6;
    if (isnan(device->clock_hz)) {
        device->clock_hz =
            isnan(sheet->sm_count) ? USUAL_CLOCK_HZ : device->fp32 / FLOPS_A_CYCLE / sheet->sm_count;
    }
    if (isnan(sheet->sm_count)) {
        device->multiprocessors = fmax(1, round(device->fp32 / FLOPS_A_CYCLE / device->clock_hz));
        tc_note(notes, "%s states no sm_count; %.0f multiprocessors at %.0f MHz would give its fp32 rate.",
                device->name, device->multiprocessors, device->clock_hz / 1e6);
    }
    device->cache_bytes =
        (isnan(sheet->l2_mib) || device->design.vendor == TC_VENDOR_AMD ? device->design.cache_mib
                                                                        : sheet->l2_mib) *
        TC_GIB / 1024;
    device->power_w = isnan(sheet->tdp_w) ? USUAL_POWER_W : sheet->tdp_w;
    /* A Mac draws a small and unpublished part of a card's power. */
    device->rated_w = device->design.library == TC_METAL ? sheet->tdp_w : device->power_w;
    if (isnan(device->rated_w)) {
        tc_note(notes, "%s states no tdp_w, so its energy is not known.", device->name);
    } else if (isnan(sheet->tdp_w)) {
        tc_note(notes, "%s states no tdp_w; %.0f W is assumed.", device->name, device->power_w);
    }
}

static void set_links(tc_device *device, const tc_sheet *sheet, json_t *notes) {
    device->link = sheet->link ? sheet->link : "PCIe";
    device->host_rate = device->design.host_gb_s * 1e9;
    device->link_rate = isnan(sheet->link_gb_s) ? device->host_rate : sheet->link_gb_s * 1e9;
    device->fabric = sheet->link ? !mentions(sheet->link, "PCI") : device->link_rate > 2 * device->host_rate;
    if (!device->fabric) {
        device->host_rate = device->link_rate;
    }
    if (isnan(sheet->link_gb_s) && device->design.usable_share == 0) {
        tc_note(notes, "%s states no link_gb_s; PCIe's %.0f GB/s is assumed.", device->name,
                device->link_rate / 1e9);
    }
}

static void set_class(tc_device *device, const tc_sheet *sheet) {
    bool nvidia = device->vendor == TC_VENDOR_NVIDIA && device->design.usable_share == 0;
    device->consumer = sheet->segment ? mentions(sheet->segment, "consumer")
                                      : named(sheet, "GeForce") || named(sheet, "Titan") ||
                                            tc_starts_with(sheet->device, "RX-");
    bool server =
        sheet->segment ? mentions(sheet->segment, "server") : !device->consumer && !named(sheet, "RTX");
    device->inline_ecc = nvidia && server && !device->hbm;
}

tc_status tc_device_from_sheet(tc_device *out, const tc_sheet *sheet, json_t *notes, tc_error *err) {
    tc_device device = {.name = sheet->device,
                        .fp64 = rate(sheet->fp64),
                        .fp32 = rate(sheet->fp32),
                        .tf32 = rate(sheet->tf32),
                        .fp16 = rate(sheet->fp16),
                        .bf16 = rate(sheet->bf16),
                        .fp8 = rate(sheet->fp8),
                        .memory_bytes = sheet->memory_gib * TC_GIB,
                        .bandwidth = sheet->memory_gb_s * 1e9,
                        .sheet = sheet};
    const char *missing = !sheet->device                                 ? "device (its name)"
                          : isnan(sheet->memory_gib)                     ? "memory_gib"
                          : isnan(sheet->memory_gb_s)                    ? "memory_gb_s"
                          : device.fp32 + device.fp16 + device.bf16 == 0 ? "fp32 (in TFLOP/s)"
                                                                         : NULL;
    if (missing) {
        return tc_bad_input(err, "the device states no %s; add it, or start from a known part with \"like\"",
                            missing);
    }
    set_maker(&device, sheet, notes);
    set_processors(&device, sheet, notes);
    set_links(&device, sheet, notes);
    set_class(&device, sheet);
    *out = device;
    return TC_OK;
}
