import csv

from support import REFERENCE, answers


def test_built_in_classifiers_have_torchvisions_counts():
    with open(REFERENCE / "model-facts" / "torchvision.csv") as file:
        facts = list(csv.DictReader(file))
    usual = answers("describe", [{"model": row["name"]} for row in facts])
    stated = answers("describe", [{"model": row["name"], "input": row["input_shape"]} for row in facts])
    expected = {row["name"]: (int(row["trainable_params"]), int(row["forward_flops"])) for row in facts}
    assert len(expected) == 80
    for results in usual, stated:
        counted = [(result["trainable_params"], result["forward_flops"]) for result in results]
        assert dict(zip(expected, counted, strict=True)) == expected
