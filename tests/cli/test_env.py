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
