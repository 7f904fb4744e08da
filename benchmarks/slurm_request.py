"""The unused share of a request for a job too long for the tests. It starts a Slurm, so it needs root.

usage: slurm_request.py [STEPS [SECONDS_A_BATCH]]; with 0 seconds the job is bound by the processor."""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from system.slurm_cluster import cluster, compare

PILOT_EPOCHS, EPOCHS = 5, 50


def main() -> None:
    pace = sys.argv[1:] or ["130", "0.1"]
    with cluster() as slurm:
        script = slurm.job_script("pilot", PILOT_EPOCHS, *pace)
        pilot = slurm.run("sbatch", "--parsable", "--time=10", "--mem=2G", script).strip()
        slurm.finished(pilot)
        files = ["pilot.out", "--job-id", pilot]
        request = slurm.pilot(*files, "--epochs", EPOCHS, "--resume", "--script", "full.sh")["request"]
        print("\n".join(request["sbatch"] + request["reasoning"]), flush=True)
        shutil.copy(slurm.folder / "pilot.pt", slurm.folder / "full.pt")
        full = slurm.run("sh", "full.sh", slurm.job_script("full", EPOCHS, *pace)).strip()
        job = slurm.finished(full, limit_s=request["time_s"] + 300)
        print(job["state"], compare(job, slurm.pilot(*files, "--rule", "htr2hpc")["request"]), sep="\n")
        print("target: under 25% of both unused")


if __name__ == "__main__":
    main()
