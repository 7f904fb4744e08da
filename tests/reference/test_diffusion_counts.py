"""Each part of each pipeline has the parameters that diffusers builds, by name and from its folder."""

import csv

import pytest
from support import REFERENCE, answers

FOLDER = REFERENCE / "diffusers-configs"
ROWS = [
    row
    for row in csv.DictReader((FOLDER / "expected.csv").read_text().splitlines())
    if row["part"] != "safety_checker"
]


@pytest.mark.parametrize("name", sorted({row["name"] for row in ROWS}))
def test_parameters(name):
    jobs = [{"model": name}, {"model": str(FOLDER / name)}]
    named, read = answers("describe", jobs, env={"TRAINCAST_PYTHON": "/absent"})
    expected = {row["part"]: {"params": int(row["params"])} for row in ROWS if row["name"] == name}
    assert named["parts"] == read["parts"] == expected
    assert (named["input"], named["forward_flops"]) == (read["input"], read["forward_flops"])
