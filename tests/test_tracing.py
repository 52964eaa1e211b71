"""The trace parser, the disk model, and both on a real process."""

import os
import random
import sys
import zipfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollcheck.faults.tracing.changes import Change, Namer, role_by_name
from rollcheck.faults.tracing.disk import Disk
from rollcheck.faults.tracing.parser import Parser
from rollcheck.model.calls import Outcome, Profile, Resume, Strike
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests import specimens
from rollcheck.stateful_tests.scenario import POINT
from rollcheck.stateful_tests.targets import host
from rollcheck.stateful_tests.targets.child import executable
from rollcheck.stateful_tests.targets.traced import TracedSite

INTERPRETER = """
import ctypes, mmap, os, sqlite3, threading
def append(path, data, sync=False):
    with open(path, "ab") as file:
        file.write(data)
        file.flush()
        if sync:
            os.fsync(file.fileno())
libc = ctypes.CDLL(None)  # Not every build of Python has these calls.
RWF_DSYNC, RWF_SYNC, RWF_APPEND = 2, 4, 16
def pwritev2(descriptor, data, offset, flags):
    vector = (ctypes.c_char_p * 2)(data, len(data))
    assert libc.pwritev2(descriptor, vector, 1, ctypes.c_long(offset), flags) == len(data)
def sync(path):
    os.fsync(os.open(path, os.O_RDONLY))
while True:
    try:
        exec(eval(input()))
        print("ok", flush=True)
    except (OSError, sqlite3.Error) as error:
        print(error, flush=True)
"""


class PythonSite(TracedSite):
    """Runs the statements that a call carries in place of a thread's name."""

    def launch(self):
        return executable([sys.executable, "-IS", "-c", INTERPRETER], {}, self.folder)

    def greet(self, child):
        pass

    def perform(self, call):
        self.connect().send(repr(call.thread).encode())
        answer = self.connect().receive().decode()
        return Outcome("ok" if answer == "ok" else "error", message=answer)

    def sibling(self, root):
        return PythonSite(self.profile, root)

    def run(self, code, *strikes):
        return self.call(Resume(code), strikes)

    def images(self, code):
        outcome, images = self.sweep(Resume(code), ())
        assert outcome.message == "ok"
        found = {}
        for image in images:
            with closing(image.open()) as site:
                found[image.strike] = site.files()
        return found


@pytest.fixture
def site(strace, request):
    assert host.probe()[1] == ""
    survives = getattr(request, "param", ("kill",))
    profile = Profile("python", features=host.storage_features(), survives=survives)
    with closing(PythonSite(profile)) as site:
        yield site


durable = pytest.mark.parametrize("site", [("kill", "power-loss")], indirect=True)


def hexed(data):
    return "".join(f"\\x{byte:02x}" for byte in data)


@given(st.binary(min_size=1), st.text('a <>"=,)\\é', min_size=1), st.booleans(), st.data())
def test_any_bytes_and_any_name_survive_the_trace(data, name, overtaken, draw):
    written = draw.draw(st.integers(1, len(data)))
    call = f'7  write(3<{hexed(f"/s/{name}".encode())}>, "{hexed(data)}", {len(data)}'
    lines = [f"{call}) = {written}"]
    if overtaken:
        other = f"8  fsync(4<{hexed(b'/elsewhere')}>) = 0"
        lines = [f"{call} <unfinished ...>", other, f"7  <... write resumed>)     = {written}"]
    parser = Parser("/s", "/")
    changes = [change for line in lines for change in parser.feed(line)]
    assert changes == [Change("write", name, data[:written])]


@pytest.mark.parametrize("result", ["-1 ENOSPC (No space left on device)", "?"])
def test_a_call_that_failed_or_never_returned_changes_nothing(result):
    line = f'7 write(3<{hexed(b"/s/log")}>, "\\x61", 1) = {result}'
    assert list(Parser("/s", "/").feed(line)) == []


@given(st.binary(), st.text(min_size=1), st.sampled_from(["", ".db", ".db-journal"]))
def test_every_point_can_be_written_in_a_scenario(data, name, suffix):
    point = Namer(role_by_name).point(Change("write", name + suffix, data))
    assert point is None or POINT.fullmatch(point)


def disk_after(*changes):
    disk = Disk(role_by_name)
    disk.adopt({"old": b"old"})
    for change in changes:
        disk.apply(change)
    return disk


NEW = (Change("create", "new"), Change("write", "new", b"new"))
RENAME = Change("rename", "new", to="old")


@pytest.mark.parametrize(
    ("changes", "left"),
    [
        ([*NEW, Change("sync", "new")], {"old": b"old"}),
        ([*NEW, Change("sync", ".")], {"old": b"old", "new": b""}),
        ([*NEW, RENAME, Change("sync", ".")], {"old": b""}),
        ([*NEW, Change("sync", "new"), RENAME], {"old": b"old"}),
        ([*NEW, Change("sync", "new"), RENAME, Change("sync", ".")], {"old": b"new"}),
        ([Change("unlink", "old")], {"old": b"old"}),
        ([Change("mkdir", "d"), Change("create", "d/f"), Change("sync", "d")], {"old": b"old"}),
    ],
)
def test_power_loss_keeps_only_synced_bytes_under_synced_names(changes, left):
    assert disk_after(*changes).powered_off("lost").files() == left


def test_a_log_can_lose_what_its_database_keeps():
    disk = disk_after(
        Change("write", "old", b"1234"), Change("create", "x.db"), Change("write", "x.db", b"rows")
    )
    assert disk.powered_off("half-kept").files() == {"old": b"old12", "x.db": b"rows"}
    assert disk.powered_off("zeroed").files() == {"old": b"old\0\0\0\0", "x.db": b"rows"}


def test_a_sweep_gives_each_state_of_an_append(site):
    site.run("append('log', b'1\\n')")
    images = site.images("append('log', 'aébcd\\n'.encode())")
    assert {files["log"] for strike, files in images.items() if strike.effect == "kill"} == {
        b"1\n" + "aébcd\n".encode()[:size] for size in (0, 2, 3, 6, 7)
    }


def test_a_live_crash_leaves_the_image_that_names_it(site):
    code = """
append('log', b'{"type":"a"}\\n', sync=True); append('log', b'{"type":"a"}\\n')
append('draft', b'12'); os.rename('draft', 'final'); sync('.')
"""
    images = site.images(code)
    assert len(images) > 15
    for strike, files in images.items():
        with closing(site.sibling(None)) as fresh:
            if fresh.run(code, strike).status != "died":
                assert strike.at == "end"
                fresh.stop(strike.effect, strike.unsynced)
            assert fresh.files() == files, strike


@pytest.mark.parametrize("seed", range(3))
def test_the_last_image_of_random_calls_is_the_real_folder(site, seed):
    roll = random.Random(seed)
    site.run("os.mkdir('d'); f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, b'before')")
    forms = [
        "os.write(f, {data})",
        "os.pwrite(f, {data}, {n})",
        "os.writev(f, [{data}, b'', b'x'])",
        "os.pwritev(f, [{data}, b'y'], {n})",
        "os.lseek(f, {n}, 0)",
        "os.read(f, {n})",
        "os.ftruncate(f, {n})",
        "f = os.open({path}, os.O_RDWR | os.O_CREAT | os.{flag})",
        "append({path}, {data}); os.truncate({path}, {n})",
        "append({path}, {data}); os.rename({path}, {other})",
        "append({path}, {data}); os.unlink({path})",
        "append('t', {data}); os.link('t', 'link{step}'); os.unlink('t')",
        "t = threading.Thread(target=append, args=({path}, {data})); t.start(); t.join()",
    ]
    paths = ["'a'", "'d/b'", "'d/../c é'"]
    lines = [
        roll.choice(forms).format(
            data=roll.randbytes(roll.randrange(1, 20)),
            n=roll.randrange(30),
            path=roll.choice(paths),
            other=roll.choice(paths),
            flag=roll.choice(["O_TRUNC", "O_APPEND", "O_SYNC", "O_RDWR"]),
            step=step,
        )
        for step in range(60)
    ]
    outcome, images = site.sweep(Resume("\n".join(lines)), ())  # It raises on a mismatch.
    assert outcome.status == "ok"
    assert len(images) > 30


def test_a_write_that_no_trace_shows_is_our_error(site):
    site.run("append('log', b'abc')")
    with pytest.raises(HarnessError, match="does not account for log"):
        site.images("mmap.mmap(os.open('log', os.O_RDWR), 3)[0] = 0")


def test_a_short_write_fails_and_then_clears(site):
    outcome = site.run("append('log', b'1234')", Strike("error", "log.append", "half"))
    assert (outcome.status, outcome.struck) == ("error", True)
    assert "No space left" in outcome.message
    assert site.run("append('log', b'!')").status == "ok"
    assert site.files()["log"].endswith(b"!")
    site.run("os.write(os.open('raw', 65), b'1234')", Strike("error", "log.append", "half"))
    assert site.files()["raw"] == b"12"


def test_tracing_works_on_a_python_built_without_pidfd_open(strace, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    assert host.probe() == (host.GATED | host.TRACED, "")


def test_points_are_counted_across_threads(site):
    code = """
for n in b'123':
    t = threading.Thread(target=append, args=('log', bytes([n]))); t.start(); t.join()
"""
    assert site.run(code, Strike("kill", "log.append#3")).status == "died"
    assert site.files() == {"log": b"12"}


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_transaction_lands_at_its_commit_point(site, journal):
    site.run(f"""
db = sqlite3.connect('x.db', isolation_level=None)
db.executescript('PRAGMA journal_mode = {journal}; CREATE TABLE t (n); INSERT INTO t VALUES (0)')
""")
    code = "db.executescript('UPDATE t SET n = 1; UPDATE t SET n = 2')"
    assert site.run(code, Strike("kill", "db.commit:x#2")).status == "died"
    read = "append('n', b'%d' % sqlite3.connect('x.db').execute('SELECT n FROM t').fetchone())"
    site.run(read)
    assert site.files()["n"] == b"1"


@durable
def test_what_one_process_left_unsynced_is_lost_under_the_next(site):
    site.run("append('log', b'1', sync=True); sync('.'); append('log', b'2')")
    site.stop("kill")
    site.run("pass")
    assert site.unsynced("")
    site.stop("power-loss")
    assert site.files() == {"log": b"1"}


def test_closing_leaves_nothing(strace):
    before = sorted(os.listdir("/proc/self/fd"))
    with closing(PythonSite(Profile("python", features=host.storage_features()))) as site:
        site.images("append('log', b'1')")
        pid = site.child.process.pid
    assert not site.root.exists()
    assert not os.path.exists(f"/proc/{pid}")
    assert sorted(os.listdir("/proc/self/fd")) == before


def test_without_strace_live_faults_remain(strace, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert host.probe() == (host.GATED, "strace is not installed")


@pytest.mark.parametrize("name", ["store/../outside", "/store/log", "log"])
def test_a_saved_image_may_not_name_a_file_outside_its_store(tmp_path, name):
    path = tmp_path / "x.image.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", '{"target": ["python", ""]}')
        archive.writestr(name, "")
    with pytest.raises(HarnessError, match="outside the store"):
        specimens.load(path, Profile("python"))
    assert specimens.load(path, Profile("python", "another release")) is None


@durable
@pytest.mark.parametrize(
    ("flag", "code", "left"),
    [
        ("O_RDWR", "os.write(f, b'2')", b"1"),
        ("O_SYNC", "os.write(f, b'2')", b"12"),
        ("O_DSYNC", "os.write(f, b'2')", b"12"),
        ("O_DSYNC", "os.write(os.dup(f), b'2')", b"12"),
        ("O_DSYNC", "os.write(os.dup2(f, 40), b'2')", b"12"),
        ("O_RDWR", "pwritev2(f, b'2', 1, RWF_SYNC)", b"12"),
        ("O_RDWR", "pwritev2(f, b'2', 0, RWF_DSYNC | RWF_APPEND)", b"12"),
        ("O_RDWR", "os.write(f, b'2'); libc.syncfs(f)", b"12"),
    ],
)
def test_each_way_to_sync_a_write_outlasts_power_loss(site, flag, code, left):
    site.run(f"f = os.open('log', os.O_RDWR | os.O_CREAT | os.{flag}); os.write(f, b'1')")
    site.run("os.fsync(f); sync('.')")
    assert site.run(code).status == "ok"
    site.stop("power-loss")
    assert site.files() == {"log": left}


@pytest.mark.parametrize("call", ["sync()", f"syncfs(3<{hexed(b'/elsewhere')}>)"])
def test_syncing_the_file_system_saves_bytes_and_names(call):
    synced = Parser("/s", "/").feed(f"7 {call}     = 0")
    disk = disk_after(*NEW, Change("unlink", "old"), *synced, Change("write", "new", b"!"))
    assert disk.powered_off("lost").files() == {"new": b"new"}
