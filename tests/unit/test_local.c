#include "check.h"

#include "base/files.h"
#include "hardware/local.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static const char XEON[] = "cpu family\t: 6\nmodel name\t: Xeon Gold\ncpu MHz\t\t: 2099.998\nsiblings\t: 32\n"
                           "cpu cores\t: 16\nflags\t\t: sse avx avx2 avx512f\n";

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    (void)about;
    (void)kind;
    (void)walk;
    return remove(path);
}

/* `files` are pairs of a path and its text, on top of a 32-thread server with 64 GiB. */
static tc_cpu probe(const char *const *files) {
    static const char *const server[] = {"proc/cpuinfo",
                                         XEON,
                                         "proc/meminfo",
                                         "MemTotal:       67108864 kB\n",
                                         "sys/devices/system/cpu/online",
                                         "0-15,32-47\n",
                                         NULL};
    char root[] = "/tmp/traincast-XXXXXX", path[256];
    assert_non_null(mkdtemp(root));
    for (int own = 0; own < 2; own++) {
        for (const char *const *file = own ? files : server; *file; file += 2) {
            snprintf(path, sizeof path, "%s/%s", root, file[0]);
            assert_ok(tc_make_parents(path, NULL));
            assert_ok(tc_file_write(path, file[1], strlen(file[1]), NULL));
        }
    }
    tc_cpu cpu = tc_cpu_probe(root);
    nftw(root, remove_entry, 8, FTW_DEPTH);
    return cpu;
}

TEST(a_whole_machine_computes_with_its_physical_cores) {
    tc_cpu cpu = probe((const char *[]){NULL});
    assert_string_equal(cpu.model, "Xeon Gold");
    assert_near(cpu.cores, 32, 0);
    assert_null(cpu.cores_limit);
    assert_near(tc_cpu_device(&cpu).fp32, 16 * 2.1e9 * 64, 1e-12);
    assert_near(cpu.memory_bytes, 0x1p36, 0);
}

TEST(a_parent_cgroup_limits_too) {
    tc_cpu cpu = probe((const char *[]){
        "proc/self/cgroup", "0::/slurm/job_7\n", "sys/fs/cgroup/slurm/cpu.max", "250000 100000\n",
        "sys/fs/cgroup/slurm/job_7/cpu.max", "max 100000\n", "sys/fs/cgroup/slurm/memory.max", "max\n",
        "sys/fs/cgroup/slurm/job_7/memory.max", "1073741824\n", NULL});
    assert_near(cpu.cores, 2.5, 0);
    assert_near(cpu.threads, 2, 0);
    assert_near(cpu.memory_bytes, 0x1p30, 0);
    assert_string_equal(cpu.memory_limit, "cgroup");
}

TEST(a_container_sees_its_first_version_cgroup_at_the_top) {
    tc_cpu cpu =
        probe((const char *[]){"proc/self/cgroup", "5:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n",
                               "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n",
                               "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n",
                               "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n", NULL});
    assert_near(cpu.cores, 4, 0);
    assert_null(cpu.memory_limit);
}

int main(void) {
    static const char *const limits[] = {"OMP_NUM_THREADS", "SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK",
                                         "SLURM_MEM_PER_NODE"};
    for (size_t i = 0; i < TC_COUNT_OF(limits); i++) {
        unsetenv(limits[i]);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_machine_computes_with_its_physical_cores),
        cmocka_unit_test(a_parent_cgroup_limits_too),
        cmocka_unit_test(a_container_sees_its_first_version_cgroup_at_the_top)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
