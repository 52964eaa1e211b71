"""A crash-safe conversation store, one JSONL file a thread, behind rollcheck's protocol."""

import json
import os
import sys
from pathlib import Path
from typing import Any

HELLO = {"protocol": 1, "name": "jsonl", "logs": "*.jsonl", "capabilities": ["survives-power-loss"]}


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:  # Linux has dropped the data, and a second sync would not say so.
        sys.exit(f"cannot sync {path}: {error}")
    finally:
        os.close(descriptor)


def append(log: Path, record: dict[str, Any]) -> None:
    """Write one record as one line. It counts only once its newline is there."""
    with log.open("ab") as file:
        file.truncate(log.read_bytes().rfind(b"\n") + 1)  # A torn line would swallow this one.
        file.write(json.dumps(record).encode() + b"\n")
    sync(log)


def load(log: Path) -> list[dict[str, str]]:
    sync(log)  # A writer may have died before its sync, and what is shown must last.
    items: list[dict[str, str]] = []
    for line in log.read_bytes().split(b"\n")[:-1]:
        record = json.loads(line)
        items = record["replace"] if "replace" in record else items + record["add"]
    return items


def handle(folder: Path, request: dict[str, Any]) -> dict[str, Any]:
    if request["op"] == "start":
        thread = f"t{len(list(folder.glob('*.jsonl'))) + 1}"
        (folder / f"{thread}.jsonl").touch(exist_ok=False)
        sync(folder)
        return {"thread": thread}
    log = folder / f"{request['thread']}.jsonl"
    items = load(log)  # That is all there is to a resume.
    if request["op"] == "turn":
        user = {"role": "user", "text": request["user"]}
        append(log, {"add": [user, {"role": "assistant", "text": request["answer"]}]})
    elif request["op"] == "compact":
        print(json.dumps({"ask": "summary", "items": items}), flush=True)
        summary = json.loads(input())["text"]
        append(log, {"replace": [{"role": "summary", "text": summary}]})
    return {"items": items} if request["op"] == "history" else {}


if __name__ == "__main__":
    folder = Path(json.loads(input())["folder"])
    print(json.dumps(HELLO), flush=True)
    for line in sys.stdin:
        try:
            reply = handle(folder, json.loads(line))
        except OSError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)
