"""A real training pilot under a real Slurm; then the full job and a chain under our requests."""

import shutil

import pytest
from system.slurm_cluster import cluster, compare

PACE = (10, 0.06)  # steps in an epoch, and seconds a batch
PILOT_EPOCHS, FULL_EPOCHS, CHAIN_EPOCHS = 5, 50, 95


@pytest.fixture(scope="module")
def slurm():
    with cluster() as running:
        yield running


@pytest.fixture(scope="module")
def pilot_job(slurm):
    script = slurm.job_script("pilot", PILOT_EPOCHS, *PACE)
    job = slurm.run("sbatch", "--parsable", "--time=5", "--mem=2G", script).strip()
    assert slurm.finished(job)["state"] == "COMPLETED", (slurm.folder / "pilot.out").read_text()
    return job


@pytest.fixture(scope="module")
def submitted(slurm, pilot_job):
    """Both at once, to save time. The full job resumes the pilot, as htr2hpc's does."""
    shutil.copy(slurm.folder / "pilot.pt", slurm.folder / "full.pt")
    jobs = {}
    for name, epochs, flags in [
        ("full", FULL_EPOCHS, ["--resume"]),
        ("chain", CHAIN_EPOCHS, ["--max-time", "1m"]),
    ]:
        slurm.pilot("pilot.out", "--job-id", pilot_job, "--epochs", epochs, *flags, "--script", f"{name}.sh")
        jobs[name] = slurm.run("sh", f"{name}.sh", slurm.job_script(name, epochs, *PACE)).split()
    return jobs


@pytest.mark.parametrize(
    "layout",
    [
        ["--long"],
        ["--format=ALL", "--parsable2"],
        ["--format=JobName,MaxRSS,Elapsed,State,NCPUS,ReqMem", "--parsable"],
        ["--format=JobID%-20,State%-12,ElapsedRaw,AllocTRES%60,MaxRSS%14", "--noconvert"],
        ["--format=JobID,State,Start,End,AllocTRES,TRESUsageInMax", "--parsable2", "--delimiter=;"],
        ["--json"],
    ],
)
def test_every_layout_of_sacct_reads_alike(slurm, pilot_job, layout):
    truth = slurm.finished(pilot_job)
    (slurm.folder / "sacct.txt").write_text(slurm.run("sacct", "-j", pilot_job, *layout))
    observed = slurm.pilot("sacct.txt")["observed"]
    assert (observed["state"], observed["elapsed_s"], observed["cpus"]) == (
        "COMPLETED",
        truth["elapsed_s"],
        1,
    )
    assert observed["peak_host_bytes"] == pytest.approx(truth["peak_bytes"], rel=1e-3)
    assert observed["requested_bytes"] == 2 * 2**30


@pytest.mark.parametrize(
    "lines",
    [
        "--mem=1G --gres=gpu:1",
        "--mem-per-cpu=1G",
        "--gpus-per-node=2",
        "--gpus=2 --mem-per-gpu=1G --cpus-per-gpu=1",
        "--ntasks=1 --gpus-per-task=2",
    ],
)
@pytest.mark.parametrize("flags", [[], ["--mem-per-cpu"]])
def test_the_request_submits_around_any_job_script(slurm, lines, flags):
    (slurm.folder / "report").write_text(
        "JobID|Elapsed|AllocTRES|MaxRSS\n5|50:00|cpu=2,gres/gpu:h100=2,gres/gpu=2|\n5.batch|50:00||1G\n"
    )
    (slurm.folder / "own.sbatch").write_text(f"#!/bin/sh\n#SBATCH {lines}\ntrue\n")
    slurm.pilot("report", "--script", "submit.sh", *flags)
    slurm.run("sh", "submit.sh", "--test-only", "own.sbatch")


def test_the_full_job_ends_within_both_limits(slurm, pilot_job, submitted, capsys):
    job = slurm.finished(*submitted["full"])
    assert job["state"] == "COMPLETED"
    assert job["elapsed_s"] <= job["limit_s"]
    assert 0.75 * job["limit_bytes"] < job["peak_bytes"] <= job["limit_bytes"]
    assert slurm.pilot("full.out")["observed"]["epochs_done"] == FULL_EPOCHS
    rule = slurm.pilot("pilot.out", "--job-id", pilot_job, "--rule", "htr2hpc")["request"]
    with capsys.disabled():
        print("\n" + compare(job, rule))


def test_the_chain_ends(slurm, submitted):
    jobs = [slurm.finished(job) for job in submitted["chain"]]
    assert len(jobs) > 1
    assert all(job["state"] == "COMPLETED" and job["limit_s"] == 60 for job in jobs)
    observed = slurm.pilot("chain.out")["observed"]
    assert (observed["epochs_seen"], observed["epochs_done"]) == (CHAIN_EPOCHS, CHAIN_EPOCHS)
