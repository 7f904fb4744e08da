#include "hardware/local.h"

#include "base/units.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

/* Enough for the first processor of /proc/cpuinfo, all of which takes milliseconds on a large machine. */
enum { HEAD_BYTES = 8192, PATH_BYTES = 4096 };

typedef struct {
    char text[HEAD_BYTES];
} head;

/* Empty if there is no such file. */
TC_PRINTF(2, 3) static const char *read_head(head *out, const char *format, ...) {
    char path[PATH_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    FILE *file = fopen(path, "re");
    out->text[file ? fread(out->text, 1, sizeof out->text - 1, file) : 0] = '\0';
    if (file) {
        fclose(file);
    }
    return out->text;
}

static const char *next_line(const char *text) {
    text += strcspn(text, "\n");
    return text + (*text == '\n');
}

/* What follows "key: " or "key=" at the start of a line, to the end of the text; "" if no line has it. */
static const char *value_of(const char *text, const char *key) {
    for (; *text; text = next_line(text)) {
        const char *after = tc_starts_with(text, key) ? text + strlen(key) : "";
        after += strspn(after, " \t");
        if (*after == ':' || *after == '=') {
            return after + 1 + strspn(after + 1, " \t\"");
        }
    }
    return "";
}

static double positive(const char *text) {
    double number = text ? strtod(text, NULL) : 0;
    return number > 0 && isfinite(number) ? number : NAN;
}

static bool has_word(const char *line, const char *word) {
    for (size_t length; (length = strcspn(line, " \n")) > 0; line += length + (line[length] == ' ')) {
        if (length == strlen(word) && tc_starts_with(line, word)) {
            return true;
        }
    }
    return false;
}

static void identify(tc_cpu *cpu, const char *info) {
    const char *name = value_of(info, "model name"), *part = value_of(info, "CPU part");
    if (*name) {
        snprintf(cpu->model, sizeof cpu->model, "%.*s", (int)strcspn(name, "\n"), name);
    } else {
        snprintf(cpu->model, sizeof cpu->model, "%.40s CPU%s%.*s", cpu->architecture, *part ? " part " : "",
                 (int)strcspn(part, "\n"), part);
    }
#ifdef __APPLE__
    sysctlbyname("machdep.cpu.brand_string", cpu->model, &(size_t){sizeof cpu->model}, NULL, 0);
#endif
    /* Two multiply-adds a cycle on whole vectors. AMD's family 25 (Zen 4) takes two cycles over 512 bits. */
    const char *flags = value_of(info, "flags");
    bool wide = has_word(flags, "avx512f"), halved = positive(value_of(info, "cpu family")) == 25;
    bool arm = tc_starts_with(cpu->architecture, "aarch") || tc_starts_with(cpu->architecture, "arm");
    bool avx2 = has_word(flags, "avx2"), avx = has_word(flags, "avx");
    cpu->vectors = wide ? "avx512" : avx2 ? "avx2" : avx ? "avx" : arm ? "neon" : "sse";
    cpu->flops_per_cycle = wide && !halved ? 64 : avx2 ? 32 : avx || arm ? 16 : 8;
}

static void limit(double *value, const char **cause, double most, const char *name) {
    if (most < *value) {
        *value = most;
        *cause = name;
    }
}

static void limit_by_folder(tc_cpu *cpu, const char *folder) {
    head file;
    char *period;
    double quota = strtod(read_head(&file, "%s/cpu.max", folder), &period);
    double cores = quota > 0 ? quota / positive(period) : NAN;
    if (isnan(cores)) {
        cores = positive(read_head(&file, "%s/cpu.cfs_quota_us", folder));
        cores /= positive(read_head(&file, "%s/cpu.cfs_period_us", folder));
    }
    limit(&cpu->cores, &cpu->cores_limit, cores, "cgroup");
    limit(&cpu->memory_bytes, &cpu->memory_limit, positive(read_head(&file, "%s/memory.max", folder)),
          "cgroup");
    limit(&cpu->memory_bytes, &cpu->memory_limit,
          positive(read_head(&file, "%s/memory.limit_in_bytes", folder)), "cgroup");
}

/* Each line is "N:controllers:/path", without controllers in version 2. A parent's limit binds too. */
static void limit_by_cgroups(tc_cpu *cpu, const char *root) {
    head groups;
    for (const char *line = read_head(&groups, "%s/proc/self/cgroup", root); *line; line = next_line(line)) {
        const char *names = line + strcspn(line, ":\n");
        names += *names == ':';
        int names_length = (int)strcspn(names, ":\n");
        const char *path = names + names_length + (names[names_length] == ':');
        for (int length = (int)strcspn(path, "\n"); length >= 0; length--) {
            if (path[length] == '/' || path[length] == '\n' || path[length] == '\0') {
                char folder[PATH_BYTES];
                snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%.*s%.*s", root, names_length, names,
                         length, path);
                limit_by_folder(cpu, folder);
            }
        }
    }
}

static void limit_by_slurm(tc_cpu *cpu) {
    const double mebibyte = TC_GIB / 1024;
    double on_node = positive(getenv("SLURM_CPUS_ON_NODE")), a_task = positive(getenv("SLURM_CPUS_PER_TASK"));
    limit(&cpu->cores, &cpu->cores_limit, fmin(on_node, a_task), "slurm");
    double memory = positive(getenv("SLURM_MEM_PER_NODE"));
    if (isnan(memory)) {
        memory = positive(getenv("SLURM_MEM_PER_CPU")) * (isnan(on_node) ? a_task : on_node);
    }
    limit(&cpu->memory_bytes, &cpu->memory_limit, memory * mebibyte, "slurm");
}

static double allowed_cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return CPU_COUNT(&allowed);
    }
#endif
    return NAN;
}

static double count_processors(const char *list) { /* "0-63,128-191" */
    double count = 0;
    for (char *end; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
        long first = strtol(list, &end, 10);
        count += 1 + (*end == '-' ? (double)(strtol(end + 1, &end, 10) - first) : 0);
    }
    return count > 0 ? count : fmax(1, (double)sysconf(_SC_NPROCESSORS_ONLN));
}

tc_cpu tc_cpu_probe(const char *root) {
    tc_cpu cpu = {0};
    struct utsname names;
    snprintf(cpu.architecture, sizeof cpu.architecture, "%.64s",
             uname(&names) == 0 ? names.machine : "unknown");
    head info, file;
    identify(&cpu, read_head(&info, "%s/proc/cpuinfo", root));
    cpu.clock_hz =
        1e3 * positive(read_head(&file, "%s/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", root));
    if (isnan(cpu.clock_hz)) {
        cpu.clock_hz = 1e8 * round(positive(value_of(info.text, "cpu MHz")) / 100);
    }
    cpu.cores = cpu.cores_total =
        count_processors(read_head(&file, "%s/sys/devices/system/cpu/online", root));
    double memory = 1024 * positive(value_of(read_head(&file, "%s/proc/meminfo", root), "MemTotal"));
    cpu.memory_bytes = cpu.memory_total_bytes =
        isnan(memory) ? (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) : memory;
    limit(&cpu.cores, &cpu.cores_limit, *root ? NAN : allowed_cores(), "affinity");
    limit_by_cgroups(&cpu, root);
    limit_by_slurm(&cpu);
    double siblings = positive(value_of(info.text, "siblings")) / positive(value_of(info.text, "cpu cores"));
    double asked = positive(getenv("OMP_NUM_THREADS"));
    cpu.threads = fmax(1, floor(fmin(cpu.cores, isnan(asked) ? cpu.cores_total / fmax(1, siblings) : asked)));
    return cpu;
}

json_t *tc_cpu_to_json(const tc_cpu *cpu) {
    json_t *object = json_object();
    tc_json_set_string(object, "model", cpu->model);
    tc_json_set_string(object, "architecture", cpu->architecture);
    tc_json_set_string(object, "vectors", cpu->vectors);
    tc_json_set_number(object, "flops_per_cycle", cpu->flops_per_cycle);
    tc_json_set_number(object, "clock_hz", cpu->clock_hz);
    tc_json_set_number(object, "cores", cpu->cores);
    tc_json_set_number(object, "cores_total", cpu->cores_total);
    tc_json_set_string(object, "cores_limit", cpu->cores_limit);
    tc_json_set_number(object, "threads", cpu->threads);
    tc_json_set_number(object, "memory_bytes", cpu->memory_bytes);
    tc_json_set_number(object, "memory_total_bytes", cpu->memory_total_bytes);
    tc_json_set_string(object, "memory_limit", cpu->memory_limit);
    return object;
}

bool tc_cpu_from_json(tc_cpu *out, const json_t *object) {
    const char *model = tc_json_get_string(object, "model"),
               *architecture = tc_json_get_string(object, "architecture");
    *out = (tc_cpu){.vectors = tc_json_get_string(object, "vectors"),
                    .flops_per_cycle = tc_json_get_number(object, "flops_per_cycle"),
                    .clock_hz = tc_json_get_number(object, "clock_hz"),
                    .cores = tc_json_get_number(object, "cores"),
                    .cores_total = tc_json_get_number(object, "cores_total"),
                    .threads = tc_json_get_number(object, "threads"),
                    .memory_bytes = tc_json_get_number(object, "memory_bytes"),
                    .memory_total_bytes = tc_json_get_number(object, "memory_total_bytes")};
    snprintf(out->model, sizeof out->model, "%s", model ? model : "CPU");
    snprintf(out->architecture, sizeof out->architecture, "%s", architecture ? architecture : "unknown");
    return out->flops_per_cycle > 0 && out->threads >= 1 && out->memory_bytes > 0;
}

/* No system call tells a CPU's bandwidth or power, so these are a usual server core's. `fit` corrects the
 * times that follow from them. */
tc_device tc_cpu_device(const tc_cpu *cpu) {
    const double usual_clock_hz = 2.5e9, core_bandwidth = 20e9, bandwidth_scaling = 0.6, core_power_w = 8;
    double clock_hz = cpu->clock_hz > 0 ? cpu->clock_hz : usual_clock_hz;
    double flops = cpu->threads * clock_hz * cpu->flops_per_cycle;
    double bandwidth = core_bandwidth * pow(cpu->threads, bandwidth_scaling);
    return (tc_device){.name = cpu->model,
                       .architecture = cpu->architecture,
                       .vendor = TC_VENDOR_CPU,
                       .multiprocessors = cpu->threads,
                       .clock_hz = clock_hz,
                       .fp64 = flops / 2,
                       .fp32 = flops,
                       .memory_bytes = cpu->memory_bytes,
                       .bandwidth = bandwidth,
                       .power_w = core_power_w * cpu->threads,
                       .rated_w = core_power_w * cpu->threads,
                       .link = "shared memory",
                       .link_rate = core_bandwidth / 4,
                       .host_rate = bandwidth};
}

json_t *tc_system_to_json(const char *root) {
    struct utsname names = {0};
    uname(&names);
    head release;
    const char *pretty = value_of(read_head(&release, "%s/etc/os-release", root), "PRETTY_NAME");
    char os[128];
    snprintf(os, sizeof os, "%.*s", (int)strcspn(pretty, "\"\n"), pretty);
    json_t *object = json_object();
    tc_json_set_string(object, "os", *os ? os : names.sysname);
    tc_json_set_string(object, "kernel", names.release);
    tc_json_set_string(object, "architecture", names.machine);
    return object;
}
