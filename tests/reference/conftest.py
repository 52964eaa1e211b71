"""The reference on real files, with nothing of the harness around it."""

import sqlite3
from contextlib import closing
from itertools import count

import pytest

from rollcheck.impl.files import FileDisk, SqliteDatabase
from rollcheck.impl.ports import Ports, Reply, finished
from rollcheck.impl.projector import SCHEMA
from rollcheck.impl.store import Store
from rollcheck.model.codex.records import message


class Agent:
    """Always answers, and keeps what it is told of the projection's failures."""

    def __init__(self):
        self.failures = []

    async def respond(self, prompt):
        return Reply(message("assistant", "answer"), tokens=10)

    async def summarise(self, prompt):
        return Reply(message("assistant", "notes"), tokens=10)

    async def run_hook(self, name):
        return True

    async def emit(self, event):
        if event["type"] == "projection_failed":
            self.failures.append(event.get("message"))


class Home:
    """A folder of logs, a database, and the process that has them open."""

    def __init__(self, folder, db):
        self.folder, self.db = folder, db
        self.numbers = count()
        self.store = self.process()

    def process(self, policy="strict"):
        self.agent = Agent()
        disk, database = FileDisk(self.folder), SqliteDatabase(self.db)
        return Store(Ports(disk, database, self.agent, self.mint, lambda: 1_800_000_000), policy)

    def mint(self):
        return f"00000000-0000-7000-8000-{next(self.numbers):012x}"

    def restart(self, policy="strict"):
        self.store.ports.disk.close()
        self.store = self.process(policy)

    def start(self, legacy=False):
        """A new thread that has had one turn."""
        thread = finished(self.store.start("/work", legacy))
        self.turn(thread)
        return thread

    def resume(self, thread):
        return finished(self.store.resume(thread))

    def turn(self, thread):
        result = finished(self.resume(thread).turn("prompt", None))
        assert (result.status, result.saved) == ("completed", True)

    def log(self, thread):
        [path] = self.folder.glob(f"*{thread}.jsonl")
        return path

    def append(self, thread, line):
        with self.log(thread).open("ab") as file:
            file.write(line)


@pytest.fixture
def home(tmp_path):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(SCHEMA)
        home = Home(tmp_path, db)
        yield home
        home.store.ports.disk.close()
