"""`env` and `local`, with stand-ins for the driver: the machines that run these tests have no GPU."""

import json
import os
import subprocess

import pytest
from support import answer, refusal, run

MIB = 2**20

NVIDIA_SMI = """#!/bin/sh
for card in 0 1; do
    line=
    for field in $(echo "${1#--query-gpu=}" | tr , ' '); do
        case $field in
        index) value=$card ;;
        name) [ $card = 0 ] && value='Tesla T4' || value='NVIDIA L40S' ;;
        driver_version) value=550.10 ;;
        memory.total) value=15360 ;;
        memory.used) value=3 ;;
        temperature.gpu) value=41 ;;
        power.limit | clocks.max.sm) value='[N/A]' ;;
        *) echo "Field \\"$field\\" is not a valid field to query."; exit 2 ;;
        esac
        line="${line:+$line, }$value"
    done
    echo "$line"
done
"""

NVML = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return 0; }
int nvmlDeviceGetName(void *device, char *name, unsigned size) { strcpy(name, "NVIDIA H100 PCIe"); return 0; }
int nvmlDeviceGetPowerManagementLimit(void *device, unsigned *milliwatts) { *milliwatts = 350000; return 0; }
int nvmlDeviceGetMaxClockInfo(void *device, int kind, unsigned *mhz) { return 3; }
int nvmlDeviceGetMemoryInfo(void *device, unsigned long long *total_free_used) {
    memcpy(total_free_used, (unsigned long long[]){80ULL << 30, 79ULL << 30, 1ULL << 30}, 24);
    return 0;
}
"""


# Layouts, versions and error codes are those of nvml.h. Card 0 is another job's, and card 3 is split by MIG.
SHARED_NVML = """
#include <stdio.h>
#include <stdint.h>
#include <unistd.h>
#define ID ((int)(intptr_t)device)
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } memory;
typedef struct { unsigned version; int sensor, temperature; } heat;
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, void **out) { *out = (void *)(intptr_t)i; return i ? 0 : 4; }
int nvmlDeviceGetMaxMigDeviceCount(void *device, unsigned *count) { *count = ID == 3 ? 7 : 0; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(void *device, unsigned i, void **out) {
    *out = (void *)4;
    return i == 2 ? 0 : 6;
}
int nvmlDeviceGetMigMode(void *device, unsigned *now, unsigned *next) {
    *now = *next = ID == 3;
    return ID > 3 ? 2 : 0;
}
int nvmlDeviceGetName(void *device, char *out, unsigned size) {
    snprintf(out, size, "%s%s", ID == 1 ? "Tesla T4" : "NVIDIA A100-SXM4-40GB", ID == 4 ? " MIG 1g.5gb" : "");
    return 0;
}
int nvmlDeviceGetUUID(void *device, char *out, unsigned size) {
    snprintf(out, size, "%s-ab%d", ID == 4 ? "MIG" : "GPU", ID);
    return 0;
}
int nvmlDeviceGetMemoryInfo(void *device, void *out) { return 999; }
int nvmlDeviceGetMemoryInfo_v2(void *device, memory *out) {
    int busy = ID == 2 && access("busy", F_OK) == 0;
    if (out->version != 0x02000028) return 25;
    if (busy) fclose(fopen("seen", "w"));
    unsigned long long total = ID == 4 ? 5 : 40, used = ID == 1 ? 9 : 2 * busy;
    *out = (memory){out->version, total << 30, 1 << 20, 0, used << 30};
    return 0;
}
int nvmlDeviceGetUtilizationRates(void *device, unsigned *out) {
    out[0] = 30 * ID;
    out[1] = 1;
    return ID > 2 ? 3 : 0;
}
int nvmlDeviceGetTemperatureV(void *device, heat *out) {
    out->temperature = 41;
    return out->version == 0x0100000C ? 0 : 25;
}
int nvmlDeviceGetCudaComputeCapability(void *device, int *major, int *minor) {
    *major = 8;
    *minor = 0;
    return 0;
}
"""


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """A folder whose nvidia-smi and NVML hide any real ones. At first neither finds a driver."""

    def install(nvidia_smi="#!/bin/sh\nexit 9\n", nvml="int nvmlInit_v2(void) { return 9; }"):
        (tmp_path / "nvidia-smi").write_text(nvidia_smi)
        (tmp_path / "nvidia-smi").chmod(0o755)
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
        subprocess.run(command, input=nvml, text=True, check=True)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def test_no_gpu_and_no_python_is_an_ordinary_result(driver):
    driver()
    machine = answer("env", env={"TRAINCAST_PYTHON": "/absent"})
    assert (machine["gpus"], machine["frameworks"]) == ([], None)
    assert 0 < machine["cpu"]["cores"] <= len(os.sched_getaffinity(0))
    assert machine["system"]["kernel"] == os.uname().release
    assert run("env").stderr == ""


def test_slurm_limits_cores_and_memory():
    cpu = answer("env", env={"SLURM_CPUS_ON_NODE": 1, "SLURM_MEM_PER_CPU": 100})["cpu"]
    assert (cpu["cores"], cpu["threads"], cpu["memory_bytes"], cpu["memory_limit"]) == (
        1,
        1,
        100 * MIB,
        "slurm",
    )


def test_gpus_through_nvidia_smi(driver):
    driver(nvidia_smi=NVIDIA_SMI)
    first, second = answer("env")["gpus"]
    assert (first["name"], first["memory.total"], first["power.limit"]) == ("Tesla T4", 15360 * MIB, None)
    assert (second["index"], second["driver_version"]) == (1, "550.10")
    assert answer("env", "--gpu-fields", "+temperature.gpu")["gpus"][0] == first | {"temperature.gpu": 41}
    assert answer("env", "--gpu-fields", "temperature.gpu")["gpus"][0] == {"temperature.gpu": 41}
    assert "warmth" in refusal("env", "--gpu-fields", "warmth")


def test_gpus_through_nvml(driver):
    driver(nvml=NVML)
    (gpu,) = answer("env")["gpus"]
    assert (gpu["name"], gpu["memory.total"], gpu["memory.used"]) == ("NVIDIA H100 PCIe", 80 << 30, 1 << 30)
    assert (gpu["power.limit"], gpu["clocks.max.sm"], gpu["driver_version"]) == (350, None, None)


def test_visible_devices_are_read_as_cuda_does(driver):
    """PyTorch's _parse_visible_devices describes the same rules."""
    driver(nvml=SHARED_NVML)
    for visible, uuids in {
        "1, 0": ["GPU-ab2", "GPU-ab1"],
        "1gpu,-1,0": ["GPU-ab2"],
        "0,0": [],
        "0,,1": ["GPU-ab1"],
        "GPU-ab2,GPU-ab": ["GPU-ab2"],
        "MIG-ab4": ["MIG-ab4"],
    }.items():
        gpus = answer(
            "env",
            "--gpu-fields",
            "uuid",
            env={"CUDA_VISIBLE_DEVICES": visible, "TRAINCAST_PYTHON": "/absent"},
        )["gpus"]
        assert [gpu["uuid"] for gpu in gpus] == uuids, visible


def test_a_slice_does_not_pass_for_its_card(driver):
    driver(nvml=SHARED_NVML)
    sliced = {"CUDA_VISIBLE_DEVICES": "MIG-ab4", "TRAINCAST_PYTHON": "/absent"}
    fields = {
        "memory.total": 5 << 30,
        "mig.mode.current": "Enabled",
        "utilization.gpu": None,
        "temperature.gpu": 41,
        "compute_cap": "8.0",
    }
    assert answer("env", "--gpu-fields", ",".join(fields), env=sliced)["gpus"] == [fields]
    assert answer("devices", "local", env=sliced)[0]["device"] == "A100-SXM4-40GB-MIG-1g.5gb"
    driver(nvidia_smi=NVIDIA_SMI)
    assert "MIG slice" in refusal("estimate", "resnet50", "--device", "local", env=sliced)


def test_unlike_cards_may_be_numbered_otherwise(driver):
    driver(nvml=SHARED_NVML)
    for order, doubted in (("FASTEST_FIRST", True), ("PCI_BUS_ID", False)):
        notes = answer("estimate", "resnet50", "--device", "local", env={"CUDA_DEVICE_ORDER": order})[
            "assumptions"
        ]
        assert any("CUDA_DEVICE_ORDER" in note for note in notes) == doubted


def test_a_pilot_counts_only_the_gpu_that_it_used(driver, tmp_path):
    """A neighbour holds more memory on another card."""
    driver(nvml=SHARED_NVML)
    training = "touch busy; until test -e seen; do sleep 0.05; done"
    observed = answer("pilot", "--", "sh", "-c", training, cwd=tmp_path)["observed"]
    assert (observed["gpus"], observed["peak_gpu_bytes"], observed["gpu_utilization_percent"]) == (
        1,
        2 << 30,
        60,
    )


def test_local_is_the_first_visible_gpu(driver):
    def step_s(device, visible="0,1"):
        return answer("estimate", "resnet50", "--device", device, env={"CUDA_VISIBLE_DEVICES": visible})[
            "step_s"
        ]

    driver(nvidia_smi=NVIDIA_SMI)
    assert step_s("local") == step_s("T4")
    assert step_s("local", visible="1") == step_s("L40S")
    assert step_s("local", visible="") == step_s("cpu") > step_s("T4")


def test_machines_that_share_a_home_keep_their_own_fits(driver):
    def step_s():
        return answer("estimate", "resnet18", "--batch-size", 8, "--device", "cpu")["step_s"]

    driver()
    before = step_s()
    job = {"model": "resnet18", "batch_size": 8, "device": "local"}
    record = {"job": job, "measured": {"step_s": 10 * before}, "hardware": answer("env")["hardware"]}
    run("db", "import", "-", stdin=json.dumps(record))
    run("fit")
    assert step_s() > 5 * before
    driver(nvidia_smi=NVIDIA_SMI)
    assert step_s() == before
    assert "another machine" in refusal("fit")
