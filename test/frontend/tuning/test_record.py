"""The tuning record. `version_1.json` is frozen: every later release must read it."""

import json
from pathlib import Path

import pytest
from support.tuning import tiled_scale

import milliner as acc
from milliner.tuning.record import Heat, Key, Outcome, Record

FROZEN = Path(__file__).with_name("version_1.json")
TEXT = FROZEN.read_text()


def test_version_1_is_read_and_written_back(tmp_path):
    (file := tmp_path / "record.json").write_text(TEXT)
    ((key, entry),) = Record(file, writable=True).entries.items()
    assert (key.kernel, key.threads) == ("nest_7e58b77413e35cfc", 1)
    assert (entry.best, entry.spent) == ({"chunk": 128}, 12.5)
    assert entry.candidates["9f8e7d6c5b4a3921"].status is Outcome.TIMED_OUT
    assert entry.heats[0] == Heat({"0a1b2c3d4e5f6071": 0.0034}, 0.02, False)
    assert file.read_text() == TEXT
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_save_it_again(encoding, tmp_path):
    text = json.dumps(json.loads(TEXT), indent=2, sort_keys=True)
    (file := tmp_path / "record.json").write_text(text, encoding, newline="\r\n")
    assert Record(file, writable=False).entries == Record(FROZEN, writable=False).entries


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace('"version": 1', '"version": 2'), "version 2 needs a newer Milliner"),
        (TEXT[:400], "not a whole tuning record"),
        ('{"name": "another file"}', 'it lacks "format"'),
        ("[" * 100_000, "not a whole tuning record"),
        (TEXT.replace('"threads": 1, ', ""), "it lacks 'threads'"),
        (TEXT.replace("0.0032", "NaN"), "expected a positive number, not nan"),
        (TEXT.replace("0.0032", "0"), "expected a positive number, not 0"),
        (TEXT.replace('"chunk": 128', '"chunk": [1]'), r"expected int, not \[1\]"),
        (TEXT.replace("timed out", "late"), "'late' is not a valid Outcome"),
        (TEXT.replace("8192", "0000", 1), "which is no candidate"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_or_newer_record_is_refused_and_kept(text, message, tmp_path):
    (file := tmp_path / "record.json").write_text(text)
    plan, args, tile = tiled_scale()
    with pytest.raises(acc.MillinerError, match=f"record.json: .*{message}"):
        acc.tune(plan, args, parameters={tile: [8, 16]}, record=file)
    assert file.read_text() == text


def test_paths_that_cannot_hold_a_record(tmp_path):
    with pytest.raises(acc.InputError, match="cannot read it: No such file"):
        Record(tmp_path / "absent.json", writable=False)
    with pytest.raises(acc.InputError, match="must be an ordinary file"):
        Record(tmp_path, writable=True)
    (tmp_path / "file").touch()
    with pytest.raises(acc.InputError, match="cannot write it"):
        Record(tmp_path / "file" / "record.json", writable=True)


def test_searches_share_a_file(tmp_path):
    file, keys = tmp_path / "record.json", [Key("k", "t", 1, cpu) for cpu in "abc"]
    records = [Record(file, writable=True) for _ in range(2)]
    for number, (record, key) in enumerate(zip(records, keys, strict=False)):
        record.edit(key).best = {"chunk": number}
        record.save()
    records[0].save()
    both = Record(file, writable=False)
    assert [both.entries[both.decided(key)].best["chunk"] for key in keys] == [0, 1, 1]
    assert both.decided(Key("k", "t", 2, "a")) is None
