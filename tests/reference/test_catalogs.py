"""The built-in tables and SkyPilot's real catalogs, against the reference data."""

import csv
import json

import pytest
from support import REFERENCE, answer

PRICES = REFERENCE / "prices"


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def current_offers():
    """Azure retired NCv3 and NVv3, its only V100 PCIe cards and M60s."""
    offers = rows(PRICES / "offers.csv")
    return [
        row for row in offers if row["cloud"] != "azure" or row["device"] not in ("V100-PCIE-16GB", "M60")
    ]


def number(text):
    return float(text) if text else None


def test_the_built_in_tables_hold_every_row():
    devices = {row["device"]: row for row in answer("devices")}
    for row in rows(REFERENCE / "devices/devices.csv"):
        for key in ("fp32", "bf16", "memory_gib", "memory_gb_s"):
            assert devices[row["device"]][key] == number(row[key])
    offers = {(row["cloud"], row["region"], row["instance"]): row for row in answer("prices")}
    expected = current_offers()
    assert len(offers) == len(expected)
    for row in expected:
        offer = offers[row["cloud"], row["region"], row["instance"]]
        assert (offer["device"], offer["usd_hour"], offer["date"]) == (
            row["device"],
            number(row["usd_hour"]),
            row["date"],
        )


def test_catalogs_give_the_offers_that_were_drawn_from_them():
    read = answer("prices", "--prices", PRICES / "skypilot")
    offers = {(row["cloud"], row["region"], row["instance"]): row for row in read}
    anywhere = {(row["cloud"], "any", row["instance"]): row for row in read}
    expected = [row for row in current_offers() if row["source"] == "skypilot"]
    assert len(expected) > 600
    for row in expected:
        offer = (anywhere if row["region"] == "any" else offers)[row["cloud"], row["region"], row["instance"]]
        assert (offer["device"], offer["count"]) == (row["device"], number(row["count"]))
        assert offer["usd_hour"] == pytest.approx(number(row["usd_hour"]), rel=1e-4)
    for row in current_offers():  # the catalog has an a3-highgpu-8g at 43.07, where Google asks 88.49
        if row["source"] == "gcosts" and (place := ("gcp", row["region"], row["instance"])) in offers:
            assert not offers[place]["usd_hour"] or offers[place]["usd_hour"] > 0.99 * float(
                row["usd_hour"] or 0
            )
    assert all("too low" in row["caveat"] for row in read if row["instance"] == "a3-ultragpu-8g")
    assert all(row["spot_usd_hour"] is None for row in read if row["cloud"] in ("vast", "lambda"))


def test_report_16():
    case = json.loads((REFERENCE / "reports/expected.json").read_text())["16"]
    prices = REFERENCE / "reports" / case["input"]
    for offer in answer("prices", "--prices", prices):
        job = (
            "resnet50",
            "--device",
            offer["device"],
            "--devices",
            case["nodes"],
            "--devices-per-node",
            1,
            "--steps",
            1,
        )
        hours = case["given_hours"][offer["instance"]]
        rest_s = hours * 3600 - 78.5 - answer("estimate", *job)["total_s"]
        cost = answer("estimate", *job, "--overhead-s", rest_s, "--prices", prices)["cost_usd"]
        assert cost == pytest.approx(case["usd"][offer["instance"]])
