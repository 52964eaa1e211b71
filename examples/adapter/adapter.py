"""A conversation store and its adapter: one file of JSON lines for each thread.

rollcheck check 'command:python examples/adapter/adapter.py'
"""

import json
import sys
import uuid
from pathlib import Path


class Thread:
    """Each line either adds items to the history or replaces it."""

    def __init__(self, path):
        self.path, self.items, self.size = path, [], 0
        for line in path.read_bytes().split(b"\n")[:-1]:  # A torn line has no newline.
            self.apply(line + b"\n")

    def apply(self, line):
        record = json.loads(line)
        self.items = record["items"] if record["replace"] else self.items + record["items"]
        self.size += len(line)

    def append(self, items, replace=False):
        line = json.dumps({"items": items, "replace": replace}).encode() + b"\n"
        with self.path.open("ab") as file:
            file.truncate(self.size)  # Drop what a crash or a failed write left.
            file.write(line)
        self.apply(line)


def send(line):
    print(json.dumps(line), flush=True)


def handle(request, folder, threads):
    op, name = request["op"], request.get("thread") or f"{uuid.uuid4()}.jsonl"
    if op == "hello":
        return {"protocol": 1, "name": "example", "logs": "*.jsonl"}
    if op == "start":
        (folder / name).touch()
    if name not in threads:
        threads[name] = Thread(folder / name)
    thread = threads[name]
    if op == "turn":
        texts = {"user": request["user"], "assistant": request["answer"]}
        thread.append([{"role": role, "text": text} for role, text in texts.items()])
    elif op == "compact":
        send({"ask": "summary", "items": thread.items})
        thread.append([{"role": "summary", "text": json.loads(input())["text"]}], replace=True)
    return {"start": {"thread": name}, "history": {"items": thread.items}}.get(op, {})


folder, threads = None, {}
for request in map(json.loads, sys.stdin):
    folder = folder or Path(request["folder"])
    try:
        send(handle(request, folder, threads))
    except OSError as error:
        send({"error": str(error)})
