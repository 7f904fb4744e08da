import json

import pytest
from support import answer, refusal, run

HOUR = 3600
JOB = ["resnet32-cifar", "--device", "V100-SXM2-16GB", "--batch-size", 128, "--steps", "2M"]
POLICIES = ["greedy", "uniform-progress", "optimal", "spot-only", "on-demand"]


@pytest.fixture
def trace(tmp_path):
    def write(*steps, text=None):
        path = tmp_path / "trace.csv"
        rows = "".join(f"{hours * HOUR},{instances}\n" for hours, instances in steps)
        path.write_text(text or "time_s,instances\n" + rows)
        return path

    return write


def simulate(*arguments, runs=200):
    return answer("simulate", "--runs", runs, *arguments)


def ten_hours(path, policy, *arguments):
    limits = ["--work", "10h", "--deadline", "13h", "--restart", "0.5h"]
    return simulate(*limits, "--trace", path, "--policy", policy, *arguments)


@pytest.mark.parametrize("policy", POLICIES[:4])
def test_spot_that_never_goes_does_all_the_work_at_a_third_of_the_cost(trace, policy):
    result = ten_hours(trace((0, 1), (5, 1)), policy)
    assert result["spot_work_s"] == 10 * HOUR
    assert result["total_s"]["p90"] == pytest.approx(10.5 * HOUR)
    assert result["saving"] == pytest.approx(2 / 3)
    assert (result["missed_deadlines"], result["revocations"], result["cost_usd"]) == (0, 0, None)


@pytest.mark.parametrize("policy", POLICIES)
def test_without_spot_only_the_policy_that_waits_for_it_is_late(trace, policy):
    result = ten_hours(trace((0, 0), (100, 0)), policy)
    assert result["spot_work_s"] == 0
    assert result["missed_deadlines"] == result["unfinished"] == (200 if policy == "spot-only" else 0)
    assert (result["total_s"]["p50"] is None) == (policy == "spot-only")


def test_a_job_takes_too_few_machines_for_none(trace):
    path = trace((0, 3), (50, 3))
    assert ten_hours(path, "greedy", "--machines", 3)["spot_work_s"] == 10 * HOUR
    assert ten_hours(path, "greedy", "--machines", 4)["spot_work_s"] == 0


def test_windows_too_short_for_a_start_end_the_simulation(trace):
    path = trace((0, 1), (0.25, 0), (1, 0))
    assert "never finish" in run("simulate", "--work", "1h", "--restart", "20m", "--trace", path).stdout


def test_work_is_lost_only_with_a_checkpoint_interval(trace):
    path = trace((0, 1), (2, 0), (3, 0))
    assert ten_hours(path, "spot-only")["lost_work_s"] == 0
    # A whole window of 2 h holds a start and one interval, and loses the half hour that is left.
    result = simulate("--work", "1000h", "--restart", "0.5h", "--trace", path, "--checkpoint-interval", "1h")
    assert result["lost_work_s"] == pytest.approx(500 * HOUR, rel=0.002)
    warned = ten_hours(path, "spot-only", "--checkpoint", "1m", "--notice", "2m")
    assert warned["lost_work_s"] == 0
    assert warned["checkpointing_s"] == pytest.approx(60 * warned["revocations"], rel=0.05)


def test_the_best_interval_costs_less_than_a_shorter_or_longer_one():
    def outcome(interval):
        return simulate(
            "--work", "200h", "--cloud", "aws", "--checkpoint", "2m", "--checkpoint-interval", interval
        )

    best = outcome("best")
    assert best["checkpoint_interval_s"] == best["best_checkpoint_interval_s"]
    for factor in (0.5, 2):
        assert outcome(factor * best["checkpoint_interval_s"])["saving"] < best["saving"]


def test_a_seed_fixes_the_runs():
    first, again, other = (simulate("--work", "20h", "--seed", seed)["total_s"] for seed in (1, 1, 2))
    assert first == again != other
    assert first["p10"] < first["p50"] < first["p90"]


def test_own_rates_and_prices():
    rates = ["--mean-lifetime", "10h", "--mean-wait", 0, "--restart", 0]
    result = simulate("--work", "5000h", *rates, "--usd-hour", 4, "--spot-usd-hour", 1)
    assert result["revocations"] == pytest.approx(500, rel=0.03)
    assert result["cost_usd"]["p50"] == pytest.approx(5000)
    assert result["on_demand"]["cost_usd"] == pytest.approx(20000)


def test_a_deadline_that_nothing_can_meet_is_said_to_be_missed():
    done = run("simulate", "--work", "10h", "--deadline", "9h", "--restart", 0, "--json")
    assert "60.0 min past the deadline" in done.stderr
    assert json.loads(done.stdout)["missed_deadlines"] == 1000


def test_a_job_on_demand_is_its_estimate_and_a_start():
    estimate, result = answer("estimate", *JOB), simulate(*JOB, "--policy", "on-demand")
    assert result["total_s"]["p50"] == pytest.approx(estimate["total_s"], abs=300)
    assert result["cost_usd"]["p50"] == pytest.approx(estimate["cost_usd"], rel=0.001)


def test_a_job_on_spot_checkpoints_and_is_slower_but_cheaper():
    result = simulate(*JOB, "--usd-device-hour", 3)
    assert result["lost_work_s"] > 0
    assert result["total_s"]["mean"] > result["on_demand"]["total_s"]
    assert result["work_s"] / HOUR < result["cost_usd"]["p10"] <= result["cost_usd"]["p90"]
    assert result["cost_usd"]["p90"] < result["on_demand"]["cost_usd"]
    unsure = simulate(*JOB, "--usd-device-hour", 3, "--forecast-error")["cost_usd"]
    assert unsure["p10"] < result["cost_usd"]["p10"] and unsure["p90"] > result["cost_usd"]["p90"]


def test_averaging_workers_train_on_while_some_are_missing(trace):
    workers = json.dumps([{"device": "T4", "count": 4, "step_s": 1}])
    job = ["resnet32-cifar", "--workers", workers, "--steps", 3600, "--restart", 0, "--usd-device-hour", 3]
    job += ["--trace", trace((0, 2), (50, 2))]
    result = simulate(*job, "--strategy", "parameter-averaging")
    # Half the workers take two hours, at $1 each on spot.
    assert result["total_s"]["p50"] == pytest.approx(2 * HOUR, rel=0.01)
    assert result["cost_usd"]["p50"] == pytest.approx(4, rel=0.01)
    assert simulate(*job, "--strategy", "data-parallel")["unfinished"] == 200


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy probes\r\n\r\nInstances;Time_s\r\n1;0\r\n0;7200\r\n0;10800\r\n",
        "trace,time_s,instances\nx,1700000000,1\nx,1700003600,1\nx,1700007200,0\nx,1700010800,0\n",
        '{"metadata": {"gap_seconds": 3600}, "data": [1, 1, 0]}',
    ],
)
def test_a_trace_reads_the_same_however_it_is_saved(trace, text):
    plain = ten_hours(trace((0, 1), (2, 0), (3, 0)), "greedy")["spot_work_s"]
    assert ten_hours(trace(text=text), "greedy")["spot_work_s"] == plain > 0


def test_traces_are_picked_by_name_or_pattern(trace):
    path = trace(text="trace,time_s,instances\nup,0,1\nup,90000,1\ndown,0,0\ndown,90000,0\n")
    assert ten_hours(path, "greedy", "--trace-name", "down")["spot_work_s"] == 0
    assert ten_hours(path, "greedy", "--trace-name", "*")["spot_work_s"] == 5 * HOUR
    assert "holds 2 traces" in refusal("simulate", "--work", "1h", "--trace", path)
    assert 'nearest is "down"' in refusal("simulate", "--work", "1h", "--trace", path, "--trace-name", "dawn")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,instances\n0,1\n50,0\n20,1\n", "trace.csv:4: time_s goes back"),
        ("time_s,instances\n0,1\n50,-1\n", "trace.csv:3: the number of instances"),
        ("time_s,instances\n0,1\n,1\n", "trace.csv:3: the time"),
        ("time_s,instances\n0,1\n", "marks its end"),
        ("time_s,instances\n", "no rows"),
        ("time_s,machines\n0,1\n9,1\n", "instances"),
        ('{"data": [1]}', "gap_seconds"),
    ],
)
def test_a_bad_trace_is_refused_with_its_place(trace, text, message):
    assert message in refusal("simulate", "--work", "1h", "--trace", trace(text=text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a job"),
        (["resnet32-cifar", "--work", "1h"], "either a job"),
        (["--work", "1h", "--policy", "greedy"], "--deadline"),
        (["--work", "1h", "--batch-size", 8], "belongs to a job"),
        (["--work", "1h", "--checkpoint-interval", "best"], "--checkpoint"),
    ],
)
def test_a_wrong_command_line_says_what_is_missing(arguments, message):
    assert message in refusal("simulate", *arguments, status=2)


def test_a_hopeless_run_is_refused_rather_than_endless():
    assert "unfinished" in refusal("simulate", "--work", "1h", "--mean-lifetime", 1, "--restart", "1h")


def test_a_spreadsheets_trace_is_not_silently_misread(trace):
    words = ("simulate", "--work", "1h", "--trace")
    assert (
        "thousands" in run(*words, trace(text="time_s;instances\n0;4\n7.200;0\n86.400;2\n"), status=1).stderr
    )
    assert "lasts only 86.4 s" in run(*words, trace(text="time_s;instances\n0;4\n7.2;0\n86.4;2\n")).stderr
    assert ':2: time_s is "#DIV/0!"' in refusal(*words, trace(text="time_s,instances\n#DIV/0!,4\n7200,0\n"))


def test_prices_from_two_clouds_are_said_to_be(tmp_path):
    (tmp_path / "prices.csv").write_text("cloud,device,usd_hour,spot_usd_hour\na,V100,3,1\nb,V100,2,\n")
    result = simulate(*JOB, "--prices", tmp_path / "prices.csv")
    assert (result["spot_usd_hour"], result["usd_hour"]) == (1, 2)
    assert "On demand means b " in run("simulate", *JOB, "--prices", tmp_path / "prices.csv").stdout
    assert any("Spot is priced on a and on demand on b" in note for note in result["assumptions"])


def test_a_setting_that_has_no_effect_is_named():
    assert '"awss"' in run("simulate", "--work=10h", "--runs=10", "--cloud=awss").stderr
    assert run("simulate", "--work=10h", "--runs=10", "--cloud=AWS").stderr == ""


def test_a_spot_plans_cost_interval_holds_the_markets_luck(tmp_path):
    job = ["qwen2-7b", "--seq-len=2048", "--tokens=3B", "--cloud=aws", "--market=spot", "--device=H100"]
    plan = answer("plan", *job, "--global-batch=128", "--deadline=2d")["plans"][0]
    (tmp_path / "job.json").write_text(json.dumps(plan["job"]))
    runs = answer("simulate", "--job", tmp_path / "job.json", "--policy=spot-only", "--forecast-error")
    assert 0.98 < plan["cost_usd_high"] / runs["cost_usd"]["p90"] < 1.1


def test_a_checkpoints_time_is_paid_for_without_being_asked():
    result = answer("simulate", "--work", "20h", "--checkpoint", "1m", "--runs", 50)
    assert result["checkpointing_s"] > 0 and result["lost_work_s"] > 0


def test_a_deadline_is_judged_with_the_forecasts_error():
    job = ("resnet50", "--device", "V100", "--batch-size", 64, "--steps", "1M")
    words = (*job, "--deadline", 1.1 * answer("estimate", *job)["total_s"], "--policy", "on-demand")
    result = answer("simulate", *words)
    assert result["missed_deadlines"] / result["runs"] == pytest.approx(
        result["forecast_overrun_chance"], abs=0.04
    )
    assert (
        result["missed_deadlines"]
        > answer("simulate", *words, "--forecast-error=false")["missed_deadlines"]
        == 0
    )
