import json

import pytest
from support import ROOT, answer, refusal

JOB = ("resnet50", "--batch-size", 32)


def test_every_name_of_every_device_finds_it():
    table = answer("devices")
    assert len(table) == len((ROOT / "data/devices.csv").read_text().splitlines()) - 1
    names = {
        name: row["device"]
        for row in table
        for name in [row["device"], row["smi_name"], *row["aliases"]]
        if name
    }
    assert [row["device"] for row in answer("devices", *names)] == list(names.values())
    assert (
        sum(len(row["aliases"]) for row in table)
        == len((ROOT / "data/device-aliases.csv").read_text().splitlines()) - 1
    )


def test_spellings_of_drivers_slurm_and_clouds():
    names = {
        "h100": "H100-SXM5-80GB",
        "nvidia_a100_80gb_pcie": "A100-PCIE-80GB",
        "gpu:a100_80": "A100-SXM4-80GB",
        "A100 80 GB": "A100-SXM4-80GB",
        "V100-32G": "V100-SXM2-32GB",
        "nvidia-tesla-t4": "T4",
        "a10g": "A10G",
        "GeForce RTX4090": "RTX-4090",
        "RTX 6000 Ada": "RTX-6000-Ada",
        "H200 NVL": "H200-NVL-141GB",
        "AMD Instinct MI300X": "MI300X",
    }
    assert [row["device"] for row in answer("devices", *names)] == list(names.values())


def test_only_an_ambiguous_name_says_what_was_taken():
    short, exact = answer("devices", "A100", "A100-SXM4-40GB")
    assert "taken as A100-SXM4-40GB" in short["assumptions"][0]
    assert "A100-PCIE-80GB" in short["assumptions"][0]
    assert exact["assumptions"] == []


@pytest.mark.parametrize(
    ("name", "nearest"),
    [("H10O", "H100-SXM5-80GB"), ("RTX 3060 8GB", "RTX-3060"), ("gaudy2", "Gaudi2")],
)
def test_an_unknown_part_is_refused_with_the_nearest(name, nearest):
    assert f"the nearest is {nearest}" in refusal("devices", name)


def test_own_devices_from_an_object_json_and_csv(tmp_path):
    known = answer("estimate", *JOB, "--device", "L4")
    header, *rows = (ROOT / "data/devices.csv").read_text().splitlines()
    row = next(row for row in rows if row.startswith("L4,"))
    (tmp_path / "cards.csv").write_text(f"{header}\nMine{row[2:]}\n{rows[0]}\n")
    (tmp_path / "card.json").write_text(json.dumps({"like": "L4", "name": "Mine"}))
    for device in (tmp_path / "cards.csv:mine", tmp_path / "card.json"):
        own = answer("estimate", *JOB, "--device", device)
        assert (own["device"], own["step_s"], own["usd_hour"]) == ("Mine", known["step_s"], None)
    assert "name one" in refusal("devices", tmp_path / "cards.csv")
    assert known["fits"]
    assert not answer("estimate", *JOB, "--device", '{"like": "L4", "memory_gib": 1}')["fits"]


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ({"like": "L4", "memory_gb": 8}, "memory_gib is the size"),
        ({"like": "L4", "memory_gib": 0}, "memory_gib is 0"),
        ({"like": "L4", "fp32": 3e13}, "largest valid value"),
        ({"fp32": 10, "memory_gib": 8}, "states no memory_gb_s"),
    ],
)
def test_bad_figures_are_refused(device, message):
    assert message in refusal("estimate", *JOB, "--device", json.dumps(device))


def test_a_printed_device_can_be_edited_and_read_back(tmp_path):
    (sheet,) = answer("devices", "T4")
    path = tmp_path / "card.json"
    path.write_text(json.dumps([sheet | {"device": "Mine", "fp16": 130}]))
    assert answer("devices", path)[0] == sheet | {"device": "Mine", "fp16": 130, "aliases": []}
    path.write_text(json.dumps(sheet | {"memory_gib": 32}))
    assert "remove memory_bytes" in refusal("devices", path)


def test_a_table_may_start_from_known_parts_and_carry_other_columns(tmp_path):
    (tmp_path / "cards.csv").write_text("name,like,memory_gib,owner\nbig,T4,32,me\nplain,T4,,you\n")
    found = answer("devices", "cards.csv:big", "cards.csv:plain", cwd=tmp_path)
    assert [(row["memory_gib"], row["memory_gb_s"]) for row in found] == [(32, 320), (16, 320)]


@pytest.mark.parametrize(("heading", "meant"), [("FP16 (TFLOPS)", "fp16"), ("link_gbps", "link_gb_s")])
def test_a_column_that_was_meant_for_us_is_not_passed_over(tmp_path, heading, meant):
    (tmp_path / "card.csv").write_text(f"device,fp32,memory_gib,memory_gb_s,{heading}\nMine,10,16,500,80\n")
    assert f"name it {meant}" in refusal("devices", tmp_path / "card.csv")


@pytest.mark.parametrize(("architecture", "unmeasured"), [("Hopper", False), ("Rubin", True)])
def test_a_new_architecture_counts_as_unmeasured(architecture, unmeasured):
    device = json.dumps({"like": "H100", "architecture": architecture})
    assert answer("estimate", *JOB, "--device", device)["device_is_unmeasured"] is unmeasured


@pytest.mark.parametrize("name", ["M4 Pro", "M5", "MI60", "M100", "RTX 6800", "RX 6000", "RTX 5070", "v2"])
def test_no_other_chip_is_suggested(name):
    assert "nearest" not in refusal("devices", name)


def test_a_mig_slice_has_its_share_of_the_card():
    """The shares are those of NVIDIA's MIG user guide."""
    slices = {
        "NVIDIA A100-SXM4-40GB MIG 1g.5gb": ("A100-SXM4-40GB", 1 / 7, 1 / 8),
        "NVIDIA A100-SXM4-40GB MIG 1g.10gb": ("A100-SXM4-40GB", 1 / 7, 2 / 8),
        "a100_1g.10gb": ("A100-SXM4-80GB", 1 / 7, 1 / 8),
        "gpu:nvidia_h100_80gb_hbm3_3g.40gb": ("H100-SXM5-80GB", 3 / 7, 4 / 8),
        "H200-SXM-141GB-MIG-1g.18gb": ("H200-SXM-141GB", 1 / 7, 1 / 8),
        "A30 2g.12gb": ("A30", 2 / 4, 2 / 4),
    }
    cards = answer("devices", *(card for card, _, _ in slices.values()))
    for part, card, (_, compute, memory) in zip(
        answer("devices", *slices), cards, slices.values(), strict=True
    ):
        assert part["device"].startswith(card["device"])
        assert part["bf16"] == pytest.approx(compute * card["bf16"])
        assert part["memory_gib"] == pytest.approx(memory * card["memory_gib"])
        assert part["memory_gb_s"] == pytest.approx(memory * card["memory_gb_s"])
    for name in ("T4 1g.5gb", "A100 5g.25gb", "3g.20gb", "A100 3g.30gb"):
        assert "no MIG slice" in refusal("devices", name)


def test_a_mac_has_the_memory_that_its_name_gives():
    names = {
        "Apple M4 Max": (40, 128),
        "M4 Max 64GB": (40, 64),
        "m2 8 GB": (10, 8),
        "M3 Max 48GB": (40, 48),
        "M3 Max 30-core 96GB": (30, 96),
        "M3-Max-30-96GB": (30, 96),
    }
    rows = answer("devices", *names)
    assert [(row["sm_count"], row["memory_gib"]) for row in rows] == list(names.values())
    assert any("128 GB of memory" in note for note in rows[0]["assumptions"])
    assert "only with 40 GPU cores" in refusal("devices", "M4 Max 32-core")


def test_a_mac_is_not_given_a_cards_energy():
    job = ("resnet50", "--steps", 100, "--device")
    assert answer("estimate", *job, "M4 Max")["energy_kwh"] is None
    assert answer("estimate", *job, "L4")["energy_kwh"] > 0
