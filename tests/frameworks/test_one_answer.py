"""Flags, a job file, a line of --jobs and Python give one answer."""

import json

from package import traincast
from random_jobs import random_jobs
from support import answer, answers


def flags_of(job):
    for key, value in job.items():
        yield f"--{key.replace('_', '-')}={value if isinstance(value, str) else json.dumps(value)}"


def test_every_way_of_asking_gives_the_same_json(tmp_path):
    jobs = random_jobs(40, seed=11)
    for job, line in zip(jobs, answers("estimate", jobs), strict=True):
        (tmp_path / "job.json").write_text(json.dumps(job))
        expected = answer("estimate", *flags_of(job))
        # --jobs leaves out the sensitivity, which takes several more forecasts.
        assert {key: value for key, value in expected.items() if key != "sensitivity"} == line
        assert answer("estimate", "--job", tmp_path / "job.json") == expected
        assert traincast.estimate(**job) == expected
        # An answer's own job leaves nothing to assume, and so gives the same figures.
        again = traincast.estimate(**expected["job"])
        assert (again.total_s, again.breakdown) == (expected["total_s"], expected["breakdown"])
