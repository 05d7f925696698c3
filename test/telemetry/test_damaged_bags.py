"""What is intact is read, what was lost is said, and nothing is written beside the input."""

import shutil
import sqlite3
import struct
import zlib
from contextlib import closing

import numpy as np
import pytest
from telemetry.made_bags import (
    JOINT_STATE,
    fingerprint,
    nanoseconds,
    read,
    serialised,
    wheel_messages,
    write_bag,
)

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry.logs import open_log
from hybrid_model_learning.telemetry.mcap import MAGIC
from hybrid_model_learning.telemetry.storage import zstd

MESSAGES = wheel_messages(1000)


def record(opcode, *parts):
    return struct.pack("<BQ", opcode, sum(map(len, parts))) + b"".join(parts)


def sized(text):
    return struct.pack("<I", len(text)) + text


def mcap(chunk=200, compression=b"", checksum=False, indexed=True):
    """An MCAP file in forms that rosbags does not write. A `chunk` of 0 is unchunked."""
    import lz4.frame

    pack = {b"": bytes, b"zstd": zstd().compress, b"lz4": lz4.frame.compress}[compression]
    body = record(3, b"\1\0", sized(JOINT_STATE.encode()), sized(b"ros2msg"), sized(b""))
    body += record(4, b"\1\0\1\0", sized(b"/joint_states"), sized(b"cdr"), sized(b""))
    file, index = MAGIC + record(1, sized(b"ros2"), sized(b"")), b""
    for k, (_, time, message) in enumerate(MESSAGES, start=1):
        index += struct.pack("<QQ", nanoseconds(time), len(body))
        body += record(5, struct.pack("<HIQQ", 1, k, nanoseconds(time), 0), serialised(message))
        if chunk and k % chunk == 0:
            head = struct.pack("<QQQI", 0, 0, len(body), zlib.crc32(body) * checksum)
            packed = pack(body)
            file += record(6, head, sized(compression), struct.pack("<Q", len(packed)), packed)
            file += record(7, b"\1\0", sized(index)) * indexed
            body = index = b""
    return file + body + record(15, bytes(4)) + record(2, bytes(20)) + MAGIC


def speeds(tmp_path, content):
    (tmp_path / "cut.mcap").write_bytes(content)
    recording = read(tmp_path / "cut.mcap")
    assert np.array_equal(recording.values[:, 0], -recording.values[:, 1], equal_nan=True)
    return recording.values[recording.arrived, 1].tolist(), " ".join(recording.warnings)


FORMS = [{}, {"chunk": 0}, {"chunk": 10}, {"indexed": False}, {"checksum": True}]
FORMS += [{"compression": b"zstd"}, {"compression": b"lz4", "checksum": True}]


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_an_mcap_cut_anywhere_gives_its_beginning(tmp_path, form):
    whole = mcap(**form)
    assert speeds(tmp_path, whole) == (list(range(1, 1001)), "")
    for share in (0.3, 0.39, 0.55, 0.9, 0.9999):
        found, warnings = speeds(tmp_path, whole[: int(share * len(whole))])
        assert found == list(range(1, len(found) + 1))
        assert len(found) >= 1000 * share - (200 if "compression" in form else 5)
        assert "cut.mcap is truncated" in warnings


@pytest.mark.parametrize("form", [{}, {"chunk": 0}, {"indexed": False}], ids=str)
def test_a_tail_of_zeros_is_not_taken_for_data(tmp_path, form):
    whole = mcap(**form)
    for cut in range(len(whole) // 2, len(whole) // 2 + 200, 13):
        found, warnings = speeds(tmp_path, whole[:cut] + bytes(50_000))
        assert found == list(range(1, len(found) + 1)) and len(found) > 490
        assert "truncated" in warnings


@pytest.mark.parametrize(
    "form", [{"checksum": True}, {"compression": b"zstd", "checksum": True}], ids=str
)
@pytest.mark.parametrize("share", [0.3, 0.38, 0.4, 0.5])
def test_damage_in_the_middle_costs_only_its_chunks(tmp_path, form, share):
    content = bytearray(mcap(**form))
    start = int(share * len(content))
    content[start : start + 1000] = b"\xee" * 1000
    found, warnings = speeds(tmp_path, content)
    assert set(found) <= set(range(1, 1001)) and len(found) >= 600 and found[-1] == 1000
    assert "damaged" in warnings or len(found) == 1000


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_random_damage_never_gives_a_traceback(tmp_path, storage):
    (file,) = write_bag(tmp_path / "bag", MESSAGES[:60], storage).glob("bag.*")
    whole, rng, readable = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0), 0
    for _ in range(80):
        content = whole.copy()
        content[rng.integers(0, len(content), 20)] = rng.integers(0, 256, 20)
        file.write_bytes(content[: rng.integers(len(content) // 2, 2 * len(content))].tobytes())
        try:
            readable += len(read(file).time) > 0
        except InputError as error:
            assert "bag" in str(error)
    assert readable > 20


def test_a_live_journal_is_read_and_left_alone(tmp_path):
    bag = write_bag(tmp_path / "bag", MESSAGES[:100], "sqlite3")
    with closing(sqlite3.connect(bag / "bag.db3")) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        rows = [(nanoseconds(time), serialised(message)) for _, time, message in MESSAGES[100:150]]
        recorder.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
        recorder.commit()
        crashed = shutil.copytree(bag, tmp_path / "crashed")
    (crashed / "metadata.yaml").unlink()
    before = fingerprint(crashed)
    recording = read(crashed)
    assert len(recording.time) == 150 and "-wal" in recording.warnings[0]
    assert fingerprint(crashed) == before


@pytest.mark.parametrize("share", [0.6, 0.75, 0.9])
def test_a_truncated_database_gives_its_beginning(tmp_path, share):
    file = write_bag(tmp_path / "bag", MESSAGES, "sqlite3") / "bag.db3"
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    recording = read(file)
    assert recording.values[:, 1].tolist() == list(range(1, len(recording.time) + 1))
    assert len(recording.time) > 400 and "truncated" in recording.warnings[0]


@pytest.mark.parametrize("metadata", [None, "", "{{{", "rosbag2_bagfile_information: 3"])
def test_a_split_bag_needs_no_metadata(tmp_path, metadata):
    bag = tmp_path / "bag"
    bag.mkdir()
    for part in range(11):
        written = write_bag(tmp_path / f"p{part}", MESSAGES[10 * part : 10 * part + 10])
        (written / f"p{part}.mcap").rename(bag / f"drive_{part}.mcap")
    if metadata is not None:
        (bag / "metadata.yaml").write_text(metadata)
    assert read(bag).values[:, 1].tolist() == list(range(1, 111))
    (bag / "drive_4.mcap").unlink()
    (bag / "drive_11.mcap").touch()
    recording = read(bag)
    assert recording.arrived.sum() == 100
    assert "missing" in recording.warnings[0] and recording.warnings[1] == "drive_11.mcap is empty"


def test_an_undecodable_message_is_counted(tmp_path):
    messages = MESSAGES[:50]
    messages[20] = (*messages[20], serialised(messages[20][2])[:-9])
    messages[30] = (*messages[30], b"")
    recording = read(write_bag(tmp_path / "bag", messages))
    assert np.flatnonzero(~recording.arrived).tolist() == [20, 30]
    assert "/joint_states: messages skipped as undecodable: 2" in recording.warnings


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.db3.zstd"])
@pytest.mark.parametrize("content", [b"", b"hello", b"#ROSBAG V2.0\nx", b"SQLite format 3\0x"])
def test_a_file_that_is_no_bag_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name), open_log(tmp_path / name):
        pass
