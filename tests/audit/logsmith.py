"""Small logs for tests, and ways to look at an audit."""

import json
from pathlib import Path

from rollcheck.faults.sketches import Sketch, with_sketch
from rollcheck.impl import wire
from rollcheck.logtools.audit import run
from rollcheck.logtools.audit.report import document
from rollcheck.model.codex import releases

THREAD = "01a00000-0000-7000-8000-000000000001"
OTHER = "01a00000-0000-7000-8000-000000000002"
TURN = ("start", "prompt", "prompt-shown", "answer-shown", "answer", "other", "end")


def name(thread=THREAD):
    return f"rollout-2027-01-01T00-00-00-{thread}.jsonl"


def log(*kinds, thread=THREAD, legacy=False, **fields):
    mode = "legacy" if legacy else "paginated"
    header = {"id": thread, "history_mode": mode, "cli_version": "0.177.4"} | fields
    first = fields.get("history_base", {}).get("end_ordinal_exclusive", 0)
    return extended(wire.encode("session_meta", header, None if legacy else first, 0), *kinds)


def extended(data, *kinds):
    for kind in kinds:
        data = with_sketch(data, Sketch(kind) if isinstance(kind, str) else kind)
    return data


def base(data, thread=THREAD):
    """The `history_base` that inherits all of a log."""
    ordinal = json.loads(data.splitlines()[-1])["ordinal"] + 1
    return {"thread_id": thread, "end_ordinal_exclusive": ordinal, "end_byte_offset": len(data)}


def written(folder, data, thread=THREAD):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name(thread)).write_bytes(data)
    return folder / name(thread)


def audit(path, release=None):
    return document(run.audit(Path(path), release and releases.parse(release)))


def codes(report, severity="findings"):
    assert not report["errors"]
    return sorted(each["code"] for each in report[severity])


def contents(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }
