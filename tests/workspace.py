"""A folder that holds the files which the examples of `--help` name."""

import re
import shutil

from support import ROOT, run

STORED = ROOT / "tests/stored/1"
SAMPLES = ROOT / "tests/samples"
COPIES = {
    STORED / "records.jsonl": ["node1.jsonl", "my-runs.jsonl"],
    STORED / "records.csv": ["node2.csv"],
    STORED / "bench.json": ["laptop.json", "server.json"],
    STORED / "statistics.json": ["statistics.json"],
    STORED / "prices.csv": ["prices.csv", ".sky/catalogs/v8/aws/vms.csv"],
    SAMPLES / "train.log": ["train.log", "slurm-1234.out"],
}
TEXTS = {
    "jobs.jsonl": '{"model": "resnet32-cifar"}\n',
    "my-card.json": '{"like": "H100", "memory_gib": 96}\n',
    "train.py": "",
    "sacct.txt": "JobID|Elapsed|MaxRSS|State\n12|00:05:00||COMPLETED\n12.batch|00:05:00|2000M|COMPLETED\n",
    "vectors.bin": "man 1 0 0\nwoman 0 1 0\nking 1 0 1\nqueen 0 1 1\napple -3 0 -4\n",
    "questions-words.txt": ": royal\nman woman king queen\n",
    "wordsim353.tsv": "man\tking\t9\nman\tqueen\t1\nman\tapple\t2\n",
}


def fill(folder):
    for source, names in COPIES.items():
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / name)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    run("db", "import", STORED / "records.jsonl")
    return folder


def commands():
    return re.findall(r"^  (\w+(?: \w+)?)  ", run("--help").stdout, re.MULTILINE)
