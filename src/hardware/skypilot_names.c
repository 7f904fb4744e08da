#include "hardware/skypilot_names.h"

#include "base/csv.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>
#include <math.h>

/* As of SkyPilot 0.14.1; tests/skypilot holds them to it. */
const tc_sky_cloud tc_skypilot_clouds[] = {{"aws", .names_known = true},
                                           {"gcp", .names_known = true},
                                           {"azure", .names_known = true},
                                           {"lambda", .names_known = true},
                                           {"runpod", .one_machine = true, .names_known = true},
                                           {"nebius"},
                                           {"hyperbolic", .one_machine = true},
                                           {"primeintellect", .one_machine = true},
                                           {"seeweb", .one_machine = true},
                                           {"shadeform", .one_machine = true},
                                           {"vast", .one_machine = true},
                                           {"verda", .one_machine = true},
                                           {"vsphere", .unlisted = true, .one_machine = true},
                                           {"yotta", .one_machine = true},
                                           {"cudo"},
                                           {"do"},
                                           {"fluidstack"},
                                           {"ibm"},
                                           {"kubernetes", .unlisted = true},
                                           {"mithril"},
                                           {"oci"},
                                           {"paperspace"},
                                           {"scp"},
                                           {"slurm", .unlisted = true},
                                           {"ssh", .unlisted = true},
                                           {0}};

const tc_sky_cloud *tc_skypilot_cloud(const char *name) {
    for (const tc_sky_cloud *cloud = tc_skypilot_clouds; name && cloud->name; cloud++) {
        if (strcasecmp(name, cloud->name) == 0) {
            return cloud;
        }
    }
    return NULL;
}

static bool is(const char *text, const char *pattern) {
    return text && fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

/* GPU_DIRECT_TCPX_INSTANCE_TYPES in provision/gcp/constants.py. */
static bool has_tcpx(const char *instance) {
    return is(instance, "a3-highgpu-8g") || is(instance, "a3-edgegpu-8g");
}

bool tc_skypilot_takes_tier(const char *cloud, const char *instance, const char *accelerator, double count) {
    bool infiniband =
        count == 8 && (is(accelerator, "H[12]00") || is(accelerator, "B[23]00")); /* clouds/nebius.py */
    return is(cloud, "aws") || (is(cloud, "gcp") && has_tcpx(instance)) ||
           (is(cloud, "nebius") && infiniband);
}

double tc_skypilot_network_gbps(const char *cloud, const char *instance, double gbps) {
    /* Without aws.use_internal_ips it attaches one EFA interface, and on GCP's other machines one NIC. */
    enum { ONE_INTERFACE_GBPS = 100 };
    bool whole =
        !(gbps >= TC_FAST_NETWORK_GBPS) || is(cloud, "nebius") || (is(cloud, "gcp") && has_tcpx(instance));
    return whole ? gbps : is(cloud, "aws") || is(cloud, "gcp") ? ONE_INTERFACE_GBPS : NAN;
}

static bool fits(const tc_csv *names, size_t row, const char *column, const char *text) {
    return fnmatch(tc_csv_cell(names, row, tc_csv_column(names, column)), text ? text : "", 0) == 0;
}

/* H100-SXM5-80GB is H100, and RTX-3090-Ti is RTX3090Ti. */
static void append_usual_name(tc_text *out, const char *device) {
    bool joined =
        tc_starts_with(device, "RTX-") || tc_starts_with(device, "GTX-") || tc_starts_with(device, "Titan-");
    for (; *device && (joined || *device != '-'); device++) {
        tc_text_append(out, device, *device != '-');
    }
}

tc_status tc_skypilot_accelerator(tc_text *out, const char *device, const char *cloud, const char *instance,
                                  tc_error *err) {
    if (instance && (tc_starts_with(instance, "tpu-") || tc_starts_with(instance, "a3-mega"))) {
        tc_text_puts(out, *instance == 't' ? instance : "H100-MEGA");
        return TC_OK;
    }
    tc_csv names;
    TC_TRY(tc_csv_read_data(&names, "prices/skypilot-names.csv",
                            (const char *const[]){"device", "accelerator", NULL}, err));
    size_t row = 0;
    while (row < names.row_count &&
           !(fits(&names, row, "cloud", cloud) && fits(&names, row, "device", device))) {
        row++;
    }
    if (row < names.row_count) {
        tc_text_puts(out, tc_csv_cell(&names, row, tc_csv_column(&names, "accelerator")));
    } else {
        append_usual_name(out, device);
    }
    tc_csv_free(&names);
    return out->failed ? tc_no_memory(err) : TC_OK;
}
