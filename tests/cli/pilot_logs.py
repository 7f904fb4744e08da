"""Logs and reports of our own, in the shapes that the real programs print."""

import os

from support import answer

GIB, MIB = 2**30, 2**20


def pilot(folder, texts, *arguments, **options):
    """The answer for one text, or for a list of them, each saved as a file."""
    return answer("pilot", *save(folder, texts), *arguments, **options)


def save(folder, texts):
    paths = []
    for i, text in enumerate([texts] if isinstance(texts, str) else texts):
        paths.append(folder / f"file{i}")
        paths[-1].write_bytes(text.encode())
    return paths


def clock(seconds):
    days, rest = divmod(seconds, 86400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def keras(seconds, planned=50, first=1):
    return "".join(
        f"Epoch {i}/{planned}\n1000/1000 - {s}s - {s}ms/step - loss: 0.5000 - val_accuracy: 0.{5000 + i}\n"
        for i, s in enumerate(seconds, first)
    )


def ketos(seconds):
    return "".join(
        f"stage {i}/∞ ━━━━━━━━ 600/600 {clock(s)[1:]} • 0:00:00 9.00it/s val_accuracy: 0.{800 + i} "
        f"early_stopping: 0/10 0.{800 + i}00\n"
        for i, s in enumerate(seconds)
    )


def bar(done, total, seconds, label="", postfix=""):
    rate = f"{done / seconds:.2f}" if seconds else "?"
    return (
        f"\r{label and label + ': '}{100 * done // total:3}%|█▌   | {done}/{total} "
        f"[{int(seconds) // 60:02}:{int(seconds) % 60:02}<00:00, {rate}it/s{postfix and ', ' + postfix}]"
    )


def sacct(elapsed_s, state="COMPLETED", rss="3G", cpus=4, asked="16G"):
    return (
        "JobID|State|Elapsed|Timelimit|AllocCPUS|NTasks|ReqMem|MaxRSS\n"
        f"77|{state}|{clock(elapsed_s)}|1-00:00:00|{cpus}||{asked}|\n"
        f"77.batch|{state}|{clock(elapsed_s)}||{cpus}|1||{rss}\n"
    )


def jobstats(elapsed_s, per_core="1000MB"):
    return (
        f"  Job ID: 77\n   State: TIMEOUT\n   Nodes: 1\n  CPU Cores: 2\n  Run Time: {clock(elapsed_s)}\n\n"
        "  CPU memory usage per node - used/allocated\n"
        f"      node7: 2.0GB/8.0GB ({per_core}/4.0GB per core of 2)\n"
    )


def stand_in(folder, name, body):
    """Puts a script first on the PATH, and gives that environment."""
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
