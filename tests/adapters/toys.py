"""Small stores in Python, each with one flaw. `Sound` has none."""

import json
import os
import sys
import time
import uuid
from pathlib import Path

from rollcheck.adapter import Adapter, Refused


class Sound(Adapter):
    """One file for each thread, replaced whole."""

    def __init__(self, folder):
        self.folder, self.declared = folder, {}

    def hello(self, request):
        print("what a store prints is no part of the protocol")
        return {"protocol": 1, "name": "toy"} | self.declared

    def load(self, thread):
        return json.loads((self.folder / thread).read_text())

    def save(self, thread, items):
        (self.folder / "draft").write_text(json.dumps(items))
        (self.folder / "draft").replace(self.folder / thread)
        return {}

    async def start(self, request):
        self.save(thread := uuid.uuid4().hex, [])
        return {"thread": thread}

    def resume(self, request):
        if not (self.folder / request["thread"]).exists():
            raise Refused("no such thread")
        return {}

    def turn(self, request):
        said = {"user": request["user"], "assistant": request["answer"]}
        items = [{"role": role, "text": text} for role, text in said.items()]
        return self.save(request["thread"], self.load(request["thread"]) + items)

    def compact(self, request):
        answer = self.ask({"ask": "summary", "items": self.load(request["thread"])})
        return self.save(request["thread"], [{"role": "summary", "text": answer["text"]}])

    def history(self, request):
        return {"items": self.load(request["thread"])}


def claiming(folder):
    toy = Sound(folder)
    toy.declared = json.loads(os.environ["TOY_DECLARES"])
    return toy


def idly_claiming(folder):
    toy = claiming(folder)
    toy.compact = lambda request: {}
    return toy


def at_home(folder):
    return Sound(Path.home())


def elsewhere(folder):
    return Sound(Path(os.environ["TOY_FOLDER"]))


class Forgetful(Sound):
    def __init__(self, folder):
        super().__init__(folder)
        self.memory = {}

    def resume(self, request):
        return {}

    def load(self, thread):
        return self.memory.get(thread, [])

    def save(self, thread, items):
        self.memory[thread] = items
        return {}


class Empty(Forgetful):
    def load(self, thread):
        return []


class InPlace(Sound):
    def save(self, thread, items):
        (self.folder / thread).write_text(json.dumps(items))
        return {}


class Tattler(Forgetful):
    def hello(self, request):
        print(*(f"{name}={value}" for name, value in os.environ.items()), file=sys.stderr)
        return super().hello(request)


class Chatty(Sound):
    """Late in a scenario it writes a line that is no reply."""

    def turn(self, request):
        if "#u7#" in request["user"]:
            self.ask("compacting soon")
        return super().turn(request)


class Busy(Sound):
    def hello(self, request):
        while time.process_time() < 0.05:
            pass
        return super().hello(request)


class Rereading(Sound):
    """Gives a compaction up if the thread has changed."""

    def compact(self, request):
        items = self.load(request["thread"])
        summary = {"role": "summary", "text": self.ask({"ask": "summary", "items": items})["text"]}
        return (
            self.save(request["thread"], [summary]) if items == self.load(request["thread"]) else {}
        )

    def hello(self, request):
        sharing = {"second_writer": "shared", "capabilities": ["concurrent-compaction"]}
        return super().hello(request) | sharing


class Overwriting(Rereading):
    compact = Sound.compact
