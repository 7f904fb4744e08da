"""TensorBoard's event files, written by our own code. tests/frameworks has TensorFlow's own."""

import struct

from support import answer, refusal


def checked(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def nested(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def event(seconds, step, tag, value, as_tensor=False):
    tensor = nested(8, b"\x08\x02" + nested(4, struct.pack("<d", value)))
    scalar = nested(1, tag.encode()) + (tensor if as_tensor else b"\x15" + struct.pack("<f", value))
    data = b"\x09" + struct.pack("<d", 1.7e9 + seconds) + bytes([16, step]) + nested(5, nested(1, scalar))
    return checked(struct.pack("<Q", len(data))) + checked(data)


def read(folder, data):
    (folder / "events").write_bytes(data)
    return answer("pilot", folder / "events")


LOSSES = [event(30 * i, 10 * i, "loss", 1 / (i + 1)) for i in range(4)]


def test_steps_are_timed_past_a_large_record_and_up_to_a_cut(tmp_path):
    picture = checked(struct.pack("<Q", 2**21)) + bytes(2**21 + 4)
    observed = read(tmp_path, LOSSES[0] + picture + b"".join(LOSSES[1:])[:-3])["observed"]
    assert (observed["steps_seen"], observed["step_s"], observed["total_s"]) == (20, 3, 60)


def test_a_damaged_time_is_not_believed(tmp_path):
    damaged = bytearray(LOSSES[3])
    damaged[18] ^= 1
    result = read(tmp_path, b"".join(LOSSES[:3]) + damaged)
    assert (result["observed"]["steps_seen"], result["observed"]["step_s"]) == (20, 3)
    assert f"damaged at byte {3 * len(damaged)}" in result["assumptions"][0]


def test_steps_that_start_over_keep_their_rate(tmp_path):
    data = b"".join(event(20 * i, 10 * (i % 3), "loss", 1) for i in range(8))
    assert read(tmp_path, data)["observed"]["step_s"] == 2


def test_the_folders_of_keras(tmp_path):
    assert "no TensorBoard event file" in refusal("pilot", tmp_path)
    for name, losses in (("train", [3, 2, 1]), ("validation", [4, 2.5, 3.5])):
        (tmp_path / name).mkdir()
        (tmp_path / name / "events").write_bytes(
            b"".join(event(50 * i, i, "epoch_loss", loss, True) for i, loss in enumerate(losses))
        )
    (tmp_path / "latest").symlink_to(tmp_path)
    result = answer("pilot", tmp_path, "--epochs", 9)
    assert result["observed"]["epoch_s"] == [None, 50, 50]
    assert result["observed"]["best"] == {"metric": "val_loss", "value": 2.5, "epoch": 2}
    assert len(result["sources"]) == 2 and not any("Several" in note for note in result["assumptions"])
