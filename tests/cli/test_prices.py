import datetime
import math

import pytest
from support import answer, refusal, run

JOB = ("resnet50", "--batch-size", 32, "--steps", 50000)
STARTUP_S = 78

MACHINES = """cloud,instance,device,count,usd_hour,spot_usd_hour,network_gbps
x,slice,T4,0.25,0.01,,
x,unpriced,T4,1,,,
x,zero,T4,1,0,,
x,one,T4,1,1.00,0.40,5
x,four,T4,4,5.00,,
x,joined,T4,4,6.00,,100
"""


@pytest.fixture
def table(tmp_path):
    def write(text, name="prices.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("flags", "instance", "usd_hour"),
    [
        ("", "one", 1),
        ("--market spot", "one", 0.4),
        ("--devices 3", "four", 5),
        ("--devices 3 --devices-per-node 1 --network-gbps 5", "one", 3),
        ("--devices 8 --devices-per-node 4 --network-gbps 10", "four", 10),
        ("--devices 8 --devices-per-node 4", "joined", 12),
    ],
)
def test_the_cheapest_machines_that_hold_the_job_are_billed_whole(table, flags, instance, usd_hour):
    result = answer("estimate", *JOB, "--device", "T4", "--prices", table(MACHINES), *flags.split())
    assert (result["offer"]["instance"], result["offer"]["approximate"]) == (instance, False)
    unrevoked = usd_hour * math.ceil(result["total_s"] + STARTUP_S) / 3600
    assert result["usd_hour"] == pytest.approx(usd_hour)
    assert (
        result["cost_usd"] > unrevoked if "spot" in flags else result["cost_usd"] == pytest.approx(unrevoked)
    )


def test_machines_that_no_offer_has(table):
    job = (*JOB, "--device", "T4", "--devices", 8, "--prices", table(MACHINES))
    moved = answer("estimate", *job)
    assert (moved["job"]["devices_per_node"], moved["offer"]["count"], moved["offer"]["nodes"]) == (4, 4, 2)
    assert moved["job"]["network_gbps"] == (moved["offer"]["network_gbps"] or 10)
    stated = answer("estimate", *job, "--devices-per-node", 8)
    assert (stated["cost_usd"], stated["offer"]) == (None, None)
    assert any("the most is 4" in note for note in stated["assumptions"])


def test_own_prices_by_the_hour_and_by_energy():
    result = answer(
        "estimate", *JOB, "--device", "RTX-3090", "--devices", 2, "--usd-device-hour", 0.5, "--usd-kwh", 0.3
    )
    assert result["cost_usd"] == pytest.approx(result["total_s"] / 3600 + 0.3 * result["energy_kwh"])


@pytest.mark.parametrize(("days", "old"), [(170, False), (190, True)])
def test_a_price_over_six_months_old_says_so(table, days, old):
    date = datetime.datetime.now(datetime.timezone.utc).date() - datetime.timedelta(days)
    result = answer(
        "estimate", *JOB, "--device", "T4", "--prices", table(f"device,usd_hour,date\nT4,1,{date}\n")
    )
    assert result["offer"]["stale"] is old
    assert any("over six months old" in note for note in result["assumptions"]) is old


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device,cost\nT4,1\n", "no column usd_hour"),
        ("device,usd_hour\nT4,1\nH10O,1\n", ':3: unknown device "H10O"'),
        ("device,usd_hour\nT4,-1\n", ":2: usd_hour is -1"),
        ("device,count,usd_hour\nT4,0,1\n", ":2: count must be"),
        ("device,usd_hour,date\nT4,1,01/02/2026\n", "write it as 2026-07-20"),
        ("device,usd_hour\n", "holds no offer"),
    ],
)
def test_bad_tables_are_refused(table, text, message):
    assert message in refusal("prices", "--prices", table(text))


def test_a_mistyped_column_cloud_or_region_is_named(table):
    assert "spot_usd_hour" in run("prices", "--prices", table("device,usd_hour,spot_usd_hr\nT4,1,1\n")).stderr
    assert "the nearest is azure" in refusal("prices", "--cloud", "azur")
    assert "the nearest is us-east-1" in refusal(
        "estimate", *JOB, "--device", "T4", "--cloud", "aws", "--region", "us-east-7"
    )


GCP = """\
InstanceType,vCPUs,MemoryGiB,AcceleratorName,AcceleratorCount,GpuInfo,Region,AvailabilityZone,Price,SpotPrice
a2-highgpu-2g,24.0,170.0,,,,r1,r1-a,2.0,1.0
a2-highgpu-2g,24.0,170.0,,,,r1,r1-b,3.0,1.0
a4-highgpu-8g,224.0,3968.0,,,,r1,r1-a,0.0,0.0
n1-standard-8,8.0,30.0,,,,r1,r1-a,0.25,
,,,A100,2,,r1,r1-a,6.0,2.0
,,,A100,2,,r1,r1-b,4.5,2.5
,,,A100,2,,r2,r2-a,0.1,0.1
,,,B200,8,,r1,r1-a,60.0,30.0
,,,T4,1,,r1,r1-a,0.5,0.1
,,,tpu-v5p-8,1,tpu-v5p-8,r1,r1-a,16.0,700.0
"""
AZURE = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region,Generation
Standard_NC40ads_H100_v5,H100,1,40,320,H100,7,2,north,V2,['V2']
Standard_ND96isr_H100_v5,H100,8,96,1900,H100,90,,north,V2,['V2']
Standard_NV6ads_A10_v5,A10,0.167,6,55,A10,0.5,0.1,north,V2,['V2']
Standard_NV4as_v4,MI25,1,4,14,MI25,0.3,0.1,north,V2,['V2']
"""
VAST = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,GpuInfo,Price,SpotPrice,Region
2x-A100_SXM4-32-65536,A100,2,32,64.0,"{'Gpus': [{'MemoryInfo': {'SizeInMiB': 163840}}]}",2,0.00,"A, B"
2x-A100_PCIE-32-65536,A100,2,32,64.0,"{'Gpus': [{'MemoryInfo': {'SizeInMiB': 81920}}]}",1,0.00,"A, B"
1x-RTX_3060_Ti-32-65536,RTX3060,1,32,64.0,"{'Gpus': [{'MemoryInfo': {'SizeInMiB': 8192}}]}",0.2,0.00,"A, B"
"""


def summary(offers):
    return {
        tuple(row[key] for key in ("cloud", "device", "count", "usd_hour", "spot_usd_hour")) for row in offers
    }


def test_skypilot_catalogs_and_their_traps(table, tmp_path):
    for cloud, text in (("gcp", GCP), ("azure", AZURE), ("vast", VAST)):
        table(text, f"catalogs/{cloud}/vms.csv")
    warnings = run("prices", "--prices", tmp_path / "catalogs").stderr
    assert "MI25" in warnings
    assert "no host" in warnings
    assert summary(answer("prices", "--prices", tmp_path / "catalogs")) == {
        ("gcp", "A100-SXM4-40GB", 2, 7.5, 3),
        ("gcp", "B200", 8, None, None),
        ("gcp", "T4", 1, 0.75, None),
        ("gcp", "TPU-v5p", 4, 16, None),
        ("azure", "H100-NVL-94GB", 1, 7, 2),
        ("azure", "H100-SXM5-80GB", 8, 90, None),
        ("azure", "A10", 0.167, 0.5, 0.1),
        ("vast", "A100-SXM4-80GB", 2, 2, None),
        ("vast", "A100-PCIE-40GB", 2, 1, None),
        ("vast", "RTX-3060-Ti", 1, 0.2, None),
    }


def test_import_replaces_the_list_until_reset(table):
    built_in = answer("prices")
    files = table(GCP, "gcp.csv"), table(VAST, "vast.csv")
    direct = answer("prices", "--prices", files[0], "--prices", files[1])
    assert answer("prices import", *files, "--date", "2020-01-02")["offers"] == len(direct)
    imported = [{**row, "date": "2020-01-02", "stale": True} for row in direct]
    assert answer("prices") == imported
    refusal("prices", "import", table("device,usd_hour\nnonsense,1\n"))
    assert answer("prices") == imported
    run("prices", "reset")
    assert answer("prices") == built_in


def test_a_newer_import_is_left_untouched(table, traincast_home):
    text = "# traincast prices format 2\ndevice,usd_hour\nT4,1\n"
    path = table(text, traincast_home / "prices.csv")
    for words in (["prices"], ["prices", "reset"], ["prices", "import", table(MACHINES)]):
        assert "newer traincast" in refusal(*words)
    assert path.read_text() == text


def test_catalogs_of_other_clouds_and_newer_hosts(table, tmp_path):
    """The instances are named as SkyPilot 0.14.1 names them."""
    header = "InstanceType,AcceleratorName,AcceleratorCount,Price,Region\n"
    for cloud, rows in {
        "hyperbolic": "1x-A100-24-271,A100,1,1,r\n",
        "fluidstack": "H100_PCIE_80GB::2,H100,2,5,r\nA100_PCIE_80GB::1,A100-80GB,1,2,r\n",
        "gcp": ",RTXPRO6000,1,3,r\ng4-standard-48,,,1.5,r\n",
        "aws": "p5.48xlarge,H100,8,55,r\n",
    }.items():
        table(header + rows, f"v8/{cloud}/vms.csv")
    offers = answer("prices", "--prices", tmp_path / "v8")
    assert summary(offers) == {
        ("hyperbolic", "A100-SXM4-40GB", 1, 1, None),
        ("fluidstack", "H100-PCIE-80GB", 2, 5, None),
        ("fluidstack", "A100-PCIE-80GB", 1, 2, None),
        ("gcp", "RTX-PRO-6000-Server", 1, 4.5, None),
        ("aws", "H100-SXM5-80GB", 8, 55, None),
    }
    assert {row["cloud"]: row["network_gbps"] for row in offers if row["network_gbps"]} == {"aws": 3200}


TERMS = "cloud,increment_s,minimum_s,startup_s,server_usd_hour\n"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("prices/billing.csv", TERMS + "any,1,0,1e30,0\n", ":2: startup_s must be from 0"),
        ("prices/billing.csv", TERMS + "any,1,0,78,-1\n", ":2: server_usd_hour must be from 0"),
        ("prices/billing.csv", "cloud,increment_s,minimum\nany,1,60\n", "no column minimum_s"),
        ("prices/egress.csv", "cloud,from,to,usd_gb\ngcp,any,any,-1\n", ":2: usd_gb must be from 0"),
        ("region-places.csv", "region,latitude,longitude\nus-west1,-121,46\n", ":2: latitude must be"),
        (
            "devices.csv",
            "device,fp32,memory_gib,memory_gb_s\nT4,8,16,320\nT4,9,16,320\n",
            ":3: T4 is listed twice",
        ),
    ],
)
def test_bad_replacements_of_our_tables_are_refused(table, tmp_path, name, text, message):
    table(text, name)
    workers = '[{"device": "T4", "region": "us-east1"}, {"device": "T4", "region": "us-west1"}]'
    assert message in refusal("estimate", *JOB, "--workers", workers, env={"TRAINCAST_DATA": tmp_path})
