import json

from support import REFERENCE, answer, run


def test_published_records_pass_through_the_store_unchanged():
    files = sorted((REFERENCE / "measurements").glob("*.jsonl"))
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert answer("db import", *files) == {"imported": len(records), "duplicates": 0}
    assert [json.loads(line) for line in run("db", "export").stdout.splitlines()] == records
