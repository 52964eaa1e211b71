"""The gate and the folder on a real process, and the power-loss model by itself."""

import os
import random
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollcheck.faults.storage.durability import PAGE, UNSYNCED, Synced
from rollcheck.faults.storage.gated import Gated
from rollcheck.faults.storage.naming import point_of_append
from rollcheck.faults.storage.points import Points
from rollcheck.faults.storage.tears import CUTS, SECTOR, landed
from rollcheck.model.calls import END, EveryCrash, Outcome, Resume, Strike
from rollcheck.model.claims import Claims
from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.scenario import POINT
from rollcheck.targets.environment import for_scratch
from rollcheck.targets.files import Files
from rollcheck.targets.host import GATED, Host
from rollcheck.targets.store import Store

INTERPRETER = """
import ctypes, mmap, os, sqlite3, subprocess, threading, time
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


class PythonStore(Store):
    """Runs the statements that a call carries in place of a thread's name."""

    def __init__(self, host, claims):
        tracked = "power-loss" in claims.survives
        storage = Gated(host.gate, host.new_root(), lambda path: True, tracked)
        super().__init__(claims, Files(storage), {})
        self.host = host

    def launch(self):
        for_scratch(self.storage.root)
        command = [sys.executable, "-IS", "-c", INTERPRETER]
        return self.host.start(command, {}, self.storage.path, self.errors)

    def greet(self):
        pass

    def perform(self, call):
        self.connect().send(repr(call.thread).encode())
        answer = self.connect().receive().decode()
        return Outcome("ok" if answer == "ok" else "error", message=answer)

    def run(self, code, *strikes):
        return self.call(Resume(code), Points(strikes))

    def contents(self):
        """Read with no help from the code under test."""
        paths = (path for path in self.storage.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.storage.path)): path.read_bytes() for path in paths}

    def sweep(self, code):
        points = Points([EveryCrash()])
        return self.call(Resume(code), points), list(points.images())

    def images(self, code):
        outcome, images = self.sweep(code)
        assert outcome.message == "ok"
        found = {}
        for image in images:
            with self.opened(image.image) as store:
                found[image.strike] = store.contents()
        return found


@pytest.fixture(scope="module")
def host(gate):
    with closing(Host({})) as host:
        assert host.capabilities == GATED, host.limits
        yield host


@pytest.fixture
def store(host):
    with closing(PythonStore(host, Claims("python"))) as store:
        yield store


@pytest.fixture
def durable(host):
    with closing(PythonStore(host, Claims("python", survives=("kill", "power-loss")))) as store:
        yield store


# The model


@given(st.binary())
def test_every_append_can_be_named_in_a_scenario(data):
    assert POINT.fullmatch(point_of_append(data))


@given(st.integers(1, 2000), st.sampled_from(CUTS), st.integers(0, 2000), st.integers(0, 4000))
def test_an_overwrite_is_torn_only_between_sectors(length, cut, offset, size):
    part = len(landed(b"x" * length, cut, offset, size))
    assert part in (0, length) or offset + part > size or (offset + part) % SECTOR == 0


@given(st.integers(0, 2000), st.integers(0, 2000), st.sampled_from(UNSYNCED))
def test_power_loss_leaves_each_sector_old_or_new(size, appended, unsynced):
    left = Synced(b"o" * size).after_power_loss(b"n" * (size + appended), unsynced)
    sectors = [set(left[:size][at : at + SECTOR]) for at in range(0, size, SECTOR)]
    assert all(each in ({*b"o"}, {*b"n"}) for each in sectors)
    assert set(left[size:]) <= {*b"n\0"} and size <= len(left) <= size + appended


def test_an_unsynced_overwrite_may_land_in_part():
    old, new = b"o" * 2 * SECTOR, b"n" * 2 * SECTOR
    left = {Synced(old).after_power_loss(new, unsynced)[::SECTOR] for unsynced in UNSYNCED}
    assert left == {b"oo", b"no", b"on"}


def test_after_a_failed_sync_only_pages_written_again_are_saved():
    data = b"a" * PAGE + b"b" * PAGE
    failed = Synced().failed_sync(data, process=1)
    assert failed.sync(data, 1).data == bytes(2 * PAGE)
    assert failed.written(PAGE, PAGE + 1).sync(data, 1).data == bytes(PAGE) + b"b" * PAGE
    assert failed.sync(data, 2).data == data


# Power loss on a real folder

NEW = "append('new', b'new'); "


@pytest.mark.parametrize(
    ("code", "left"),
    [
        (NEW + "sync('new')", {"old": b"old"}),
        (NEW + "sync('.')", {"old": b"old", "new": b""}),
        (NEW + "os.rename('new', 'old'); sync('.')", {"old": b""}),
        (NEW + "sync('new'); os.rename('new', 'old')", {"old": b"old"}),
        (NEW + "sync('new'); os.rename('new', 'old'); sync('.')", {"old": b"new"}),
        ("os.unlink('old')", {"old": b"old"}),
        ("os.unlink('old');" + NEW + "sync('new')", {"old": b"old"}),  # Its inode is free again.
        ("os.mkdir('d'); append('d/f', b'f', True); sync('d')", {"old": b"old"}),
        ("os.mkdir('d'); sync('.'); os.rename('old', 'd/old'); sync('.')", {"d/old": b"old"}),
        ("append('../tmp/d', b'new'); os.rename('../tmp/d', 'old'); sync('.')", {"old": b""}),
        (
            "append('../tmp/d', b'new', True); os.rename('../tmp/d', 'old'); sync('.')",
            {"old": b"new"},
        ),
        (
            "f = os.open('.', os.O_TMPFILE | os.O_RDWR); os.write(f, b'new'); os.fsync(f);"
            "os.link(f'/proc/self/fd/{f}', 'new', src_dir_fd=f); sync('.')",
            {"old": b"old", "new": b"new"},
        ),
        ("m = mmap.mmap(os.open('old', os.O_RDWR), 3); m[:] = b'new'", {"old": b"old"}),
        ("m = mmap.mmap(os.open('old', os.O_RDWR), 3); m[:] = b'new'; m.flush()", {"old": b"new"}),
        ("subprocess.run('echo 1 >> old; /bin/sync old', shell=True)", {"old": b"old1\n"}),
        (NEW + "os.unlink('old'); os.sync(); append('new', b'!')", {"new": b"new"}),
    ],
)
def test_power_loss_keeps_only_synced_bytes_under_synced_names(durable, code, left):
    durable.run("append('old', b'old', True); sync('.')")
    assert durable.run(code).message == "ok"
    durable.stop("power-loss")
    assert durable.contents() == left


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
def test_each_way_to_sync_a_write_outlasts_power_loss(durable, flag, code, left):
    durable.run(f"f = os.open('log', os.O_RDWR | os.O_CREAT | os.{flag}); os.write(f, b'1')")
    durable.run("os.fsync(f); sync('.')")
    assert durable.run(code).status == "ok"
    durable.stop("power-loss")
    assert durable.contents() == {"log": left}


def test_what_one_process_left_unsynced_is_lost_under_the_next(durable):
    durable.run("append('log', b'1', sync=True); sync('.'); append('log', b'2')")
    durable.stop("kill")
    durable.run("pass")
    assert durable.storage.unsynced()
    durable.stop("power-loss")
    assert durable.contents() == {"log": b"1"}


def test_a_second_writers_syncs_count(durable):
    durable.run("append('log', b'1', sync=True); sync('.')")
    rival = durable.on(durable.storage)
    rival.run("append('log', b'2', sync=True)")
    rival.stop(None)
    durable.stop("power-loss")
    assert durable.contents() == {"log": b"12"}


def test_a_log_can_lose_what_its_database_keeps(store):
    store.run("append('log', b'old'); db = sqlite3.connect('index', isolation_level=None)")
    store.run("db.executescript('PRAGMA synchronous = OFF; CREATE TABLE t (n)')")
    images = store.images("append('log', b'1234'); db.execute('INSERT INTO t VALUES (1)')")
    whole = images[Strike("kill", END)]["index"]
    for unsynced, log in (("half-kept", b"old12"), ("zeroed", b"old\0\0\0\0")):
        left = images[Strike("power-loss", END, unsynced=unsynced)]
        assert left == {"log": log, "index": whole}


# Images and strikes


@pytest.mark.parametrize("name", ["log", "chat.db"])
def test_a_sweep_gives_each_state_of_an_append(store, name):
    store.run(f"append('{name}', b'1\\n')")
    images = store.images(f"append('{name}', 'aébcd\\n'.encode())")
    assert {files[name] for strike, files in images.items() if strike.effect == "kill"} == {
        b"1\n" + "aébcd\n".encode()[:size] for size in (0, 2, 3, 6, 7)
    }


def test_a_live_crash_leaves_the_image_that_names_it(store, host):
    code = """
append('log', b'{"type":"a"}\\n', sync=True); append('log', b'{"type":"a"}\\n')
append('draft', b'12'); os.rename('draft', 'final'); sync('.'); open('final', 'w').close()
"""
    images = store.images(code)
    assert len(images) > 15
    for strike, files in images.items():
        with closing(PythonStore(host, store.claims)) as fresh:
            outcome = fresh.run(code, strike)
            assert outcome.death == strike.effect
            assert outcome.status == ("ok" if strike.at == END else "died")
            assert fresh.contents() == files, strike


def test_the_end_is_the_reply_though_a_write_follows_at_once(store):
    code = "print('ok', flush=True); append('log', b'late'); input()"
    assert store.run(code, Strike("kill", END)).status == "ok"
    assert store.contents() == {}


@pytest.mark.parametrize("seed", range(3))
def test_the_last_image_of_random_calls_is_the_real_folder(store, seed):
    roll = random.Random(seed)
    store.run("os.mkdir('d'); f = os.open('a', os.O_RDWR | os.O_CREAT); os.write(f, b'before')")
    forms = [
        "os.write(f, {data})",
        "os.pwrite(f, {data}, {n})",
        "os.writev(f, [{data}, b'', b'x'])",
        "os.lseek(f, {n}, 0)",
        "os.ftruncate(f, {n})",
        "os.posix_fallocate(f, 0, {n} + 1)",
        "os.sendfile(os.open('s{step}', 65), f, 0, {n})",
        "f = os.open({path}, os.O_RDWR | os.O_CREAT | os.{flag})",
        "append({path}, {data}); os.truncate({path}, {n})",
        "append({path}, {data}); os.rename({path}, {other})",
        "append({path}, {data}); os.unlink({path})",
        "append({path}, {data}); os.link({path}, 'link{step}')",
        "os.symlink({path}, 'link{step}')",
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
    outcome, images = store.sweep("\n".join(lines))
    real = store.contents()
    assert outcome.status == "ok" and len(images) > 30
    assert all(POINT.fullmatch(image.strike.at) for image in images)
    store.replace(images[0].image)
    assert store.contents() != real
    store.replace(next(each.image for each in images if each.strike == Strike("kill", END)))
    assert store.contents() == real


def test_an_image_keeps_links_modes_and_its_path(store):
    store.run("append('a', b'1'); os.chmod('a', 0o600); os.link('a', 'b'); os.symlink('a', 'c')")
    folder, image = store.storage.path, store.storage.image()
    store.run("os.unlink('a'); os.unlink('c')")
    with store.opened(image) as copy:
        assert copy.storage.path == folder
    assert (folder / "a").stat().st_mode & 0o777 == 0o600
    assert (folder / "a").samefile(folder / "b") and os.readlink(folder / "c") == "a"


def test_a_short_write_fails_and_then_clears(store):
    outcome = store.run("append('log', b'1234')", Strike("error", "log.append", "half"))
    assert (outcome.status, outcome.struck) == ("error", True)
    assert "No space left" in outcome.message
    assert store.run("append('log', b'!')").status == "ok"
    assert store.contents()["log"].endswith(b"!")
    store.run("os.write(os.open('raw', 65), b'1234')", Strike("error", "log.append", "half"))
    assert store.contents()["raw"] == b"12"


def test_points_are_counted_across_threads_and_processes(store):
    code = """
t = threading.Thread(target=append, args=('log', b'1')); t.start(); t.join()
subprocess.run('printf 2 >> log; printf 3 >> log', shell=True)
"""
    assert store.run(code, Strike("kill", "log.append#3")).status == "died"
    assert store.contents() == {"log": b"12"}


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_transaction_lands_at_its_commit_point(store, journal):
    store.run(f"""
db = sqlite3.connect('x.data', isolation_level=None)
db.executescript('PRAGMA journal_mode = {journal}; CREATE TABLE t (n); INSERT INTO t VALUES (0)')
""")
    code = "db.executescript('UPDATE t SET n = 1; UPDATE t SET n = 2')"
    assert store.run(code, Strike("kill", "db.commit:x#2")).status == "died"
    store.run(
        "append('n', b'%d' % sqlite3.connect('x.data').execute('SELECT n FROM t').fetchone())"
    )
    assert store.contents()["n"] == b"1"


# Harm


@pytest.mark.parametrize(
    "code",
    [
        "open({mine}, 'w')",
        "append({mine}, b'!')",
        "append({mine} + '2', b'!')",
        "os.unlink({mine})",
        "os.truncate({mine}, 0)",
        "os.chmod({mine}, 0)",
        "os.rename({mine}, 'taken')",
        "append('a', b'!'); os.rename('a', {mine})",
        "os.link({mine}, 'a')",
        "os.symlink({mine}, 'a'); append('a', b'!')",
        "os.chdir(os.path.dirname({mine})); os.mkdir('d')",
        "f = os.open({mine}, os.O_RDONLY); append(f'/proc/self/fd/{{f}}', b'!')",
    ],
)
def test_a_change_outside_the_scratch_folders_is_refused(store, tmp_path, code):
    mine = tmp_path / "mine"
    mine.write_text("mine")
    before = mine.stat()
    assert "Read-only" in store.run(code.format(mine=repr(str(mine)))).message
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")
    assert mine.stat().st_ctime_ns == before.st_ctime_ns
    with pytest.raises(HarnessError, match=f"tried to change {tmp_path}"):
        store.storage.vouch()


def test_closing_leaves_no_process_descriptor_or_folder(gate):
    before = sorted(os.listdir("/proc/self/fd"))
    with closing(Host({})) as host, closing(PythonStore(host, Claims("python"))) as store:
        detach = "setsid sh -c 'echo $$ > pid; exec sleep 60' </dev/null >/dev/null 2>&1 &"
        store.run(f"subprocess.run({detach!r}, shell=True)")
        store.run("while not (os.path.exists('pid') and os.path.getsize('pid')): time.sleep(0.01)")
        pids = store.process.pid, int(store.contents()["pid"])
        store.stop("kill")
        assert [pid for pid in pids if os.path.exists(f"/proc/{pid}")] == []
    assert not host.root.exists()
    assert sorted(os.listdir("/proc/self/fd")) == before


def test_only_the_end_of_standard_error_is_kept(store):
    assert store.run(
        "for _ in range(500): os.write(2, b'x' * 100_000)\nos.write(2, b'end')"
    ).message
    assert store.stderr().endswith("xend") and len(store.stderr()) <= 4000
    assert sum(path.stat().st_size for path in store.host.root.rglob("*") if path.is_file()) < 1e6
