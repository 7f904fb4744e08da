"""What --emit sbatch writes, submitted to a real Slurm whose node has two pretend GPUs."""

import pytest
from support import answer
from system import slurm_cluster

JOB = ("resnet50", "--device", "H100", "--batch-size", 128, "--emit", "sbatch")


@pytest.fixture(scope="module")
def slurm():
    with slurm_cluster.cluster() as running:
        yield running


def write(slurm, name, *words):
    (slurm.folder / name).write_text(answer(*words, env={"TRAINCAST_HOME": slurm.folder})["script"])
    return name


def test_slurm_takes_a_plan_and_its_gpu_type(slurm):
    slurm.run("sbatch", "--test-only", write(slurm, "plan.sh", "plan", *JOB, "--steps", 900, "--devices", 2))
    wrong = write(slurm, "wrong.sh", "estimate", *JOB, "--steps", 900, "--gpu-type", "a100")
    with pytest.raises(AssertionError):
        slurm.run("sbatch", "--test-only", wrong)


def test_a_chain_runs_its_jobs_one_after_another(slurm):
    command = ("sh", "-c", 'echo "${TRAINCAST_CHAIN_JOB:-1} {batch_size} $SLURM_GPUS_ON_NODE" >> ran')
    script = write(slurm, "chain.sh", "estimate", *JOB, "--steps", 100000, "--max-time", "1h", "--", *command)
    jobs = int((slurm.folder / script).read_text().split("chain of ")[1].split()[0])
    slurm.run("sbatch", script)
    slurm_cluster.wait_for(lambda: not slurm.run("squeue", "-h"), 120, lambda: slurm.run("squeue"))
    assert (slurm.folder / "ran").read_text().splitlines() == [f"{job + 1} 128 1" for job in range(jobs)]
    assert jobs > 1
