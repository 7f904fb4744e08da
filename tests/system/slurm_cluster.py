"""A real Slurm with accounting, on one node, in namespaces of its own: it is reachable from nowhere else, and
ending its first process ends every daemon and job."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support import ROOT, TRAINCAST

PACKAGES = "slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core mariadb-client-core iproute2"
TRAINER = Path(__file__).with_name("slurm_trainer.py")

SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStoragePass={folder}/munge.socket
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:h100:2
GresTypes=gpu
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE
"""

SLURMDBD_CONF = """\
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
SlurmUser=root
PidFile={folder}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""

# With only 127.0.0.1, getaddrinfo takes the machine to have no address at all.
BOOT = """\
set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
database="--no-defaults --user=root --datadir=$PWD/db --innodb-log-file-size=8M"
mariadb-install-db $database --skip-test-db --force
mariadbd $database --socket=$PWD/db.socket --skip-grant-tables --bind-address=127.0.0.1 \\
    --innodb-flush-log-at-trx-commit=0 &
munged --foreground --force --key-file=$PWD/munge.key --socket=$PWD/munge.socket --pid-file=$PWD/munge.pid \\
    --seed-file=$PWD/munge.seed &
until test -S db.socket && test -S munge.socket; do sleep 0.1; done
slurmdbd -D &
until sacctmgr -i add cluster test 2>/dev/null; do sleep 0.3; done
slurmctld -D &
until scontrol ping; do sleep 0.3; done
slurmd -D &
touch booted
wait
"""


def install():
    """Debian starts a package's services unless this file forbids it."""
    policy = Path("/usr/sbin/policy-rc.d")
    with contextlib.ExitStack() as undo:
        if not policy.exists():
            undo.callback(policy.unlink)
            policy.write_text("#!/bin/sh\nexit 101\n")
            policy.chmod(0o755)
        subprocess.run([ROOT / "scripts" / "install-packages", *PACKAGES.split()], check=True)


def wait_for(condition, limit_s, complaint):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, complaint()
        time.sleep(0.3)
    return result


class Cluster:
    def __init__(self, folder, first):
        self.folder = folder
        self.first = first

    def run(self, *argv):
        enter = ["nsenter", "--target", str(self.first.pid), "--net", "--uts"]
        done = subprocess.run(
            [*enter, *map(str, argv)],
            env=environment(self.folder),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def job_script(self, name, *arguments):
        """Trains with a checkpoint and a log of this name."""
        script = self.folder / f"{name}.sbatch"
        script.write_text(
            f"#!/bin/sh\n#SBATCH --output={name}.out --open-mode=append\n"
            f"exec {sys.executable} {TRAINER} {name}.pt {' '.join(map(str, arguments))}\n"
        )
        return script

    def finished(self, job, limit_s=600):
        """Slurm's own account of the job, once it has ended."""

        def record():
            columns = "--format=State,ElapsedRaw,TimelimitRaw,MaxRSS,ReqMem"
            listing = self.run("sacct", "-j", job, "-nP", "--units=K", columns)
            rows = [line.split("|") for line in listing.splitlines()]
            if len(rows) < 2 or any(row[0] in ("PENDING", "RUNNING") for row in rows):
                return None
            return {
                "state": rows[0][0],
                "elapsed_s": int(rows[0][1]),
                "limit_s": 60 * int(rows[0][2]),
                "peak_bytes": 1024 * max(float(row[3].rstrip("K") or 0) for row in rows),
                "limit_bytes": 1024 * float(rows[0][4].rstrip("Knc")),
            }

        return wait_for(record, limit_s, lambda: self.run("squeue"))

    def pilot(self, *arguments):
        return json.loads(self.run(TRAINCAST, "pilot", "--json", *arguments))


def environment(folder):
    return {**os.environ, "SLURM_CONF": str(folder / "slurm.conf"), "OMP_NUM_THREADS": "1"}


@contextlib.contextmanager
def cluster():
    install()
    with tempfile.TemporaryDirectory(prefix="slurm-") as name:  # short, for the sockets' paths
        folder = Path(name)
        for file, content in [
            ("slurm.conf", SLURM_CONF.format(folder=folder).encode()),
            ("slurmdbd.conf", SLURMDBD_CONF.format(folder=folder).encode()),
            (
                "gres.conf",
                b"Name=gpu Type=h100 File=/dev/null\nName=gpu Type=h100 File=/dev/zero\n",
            ),  # pretend GPUs
            ("munge.key", os.urandom(128)),
        ]:
            (folder / file).touch(0o600)
            (folder / file).write_bytes(content)
        isolate = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
        log = folder / "daemons.log"
        with log.open("w") as output:
            first = subprocess.Popen(
                [*isolate, "sh", "-c", BOOT],
                cwd=folder,
                env=environment(folder),
                stdout=output,
                stderr=output,
            )
        try:
            wait_for(lambda: (folder / "booted").exists() or first.poll() is not None, 300, log.read_text)
            assert first.poll() is None, log.read_text()
            slurm = Cluster(folder, first)
            wait_for(lambda: "idle" in slurm.run("sinfo", "-h"), 60, log.read_text)
            yield slurm
        finally:
            first.kill()
            first.wait()
            time.sleep(0.5)  # for the daemons to let go of the folder


def unused(used, asked):
    return f"{1 - used / asked:.0%}"


def compare(job, rule):
    """The unused shares of our request and of htr2hpc's, for the same job."""
    return (
        f"The job took {job['elapsed_s']} s and {job['peak_bytes'] / 2**20:.0f} MiB.\n"
        f"traincast: {job['limit_s']} s and {job['limit_bytes'] / 2**20:.0f} MiB; unused: "
        f"{unused(job['elapsed_s'], job['limit_s'])} and {unused(job['peak_bytes'], job['limit_bytes'])}\n"
        f"htr2hpc:   {rule['time_s']} s and {rule['memory_bytes'] / 1e9:.0f} GB; unused: "
        f"{unused(job['elapsed_s'], rule['time_s'])} and {unused(job['peak_bytes'], rule['memory_bytes'])}"
    )
