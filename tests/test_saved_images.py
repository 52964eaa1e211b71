"""Saved crash images: those of this version, those of version 1, and hostile ones."""

import json
import shlex
import shutil
import stat
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollcheck import api
from rollcheck.faults.storage.durability import UNSYNCED, Synced
from rollcheck.faults.storage.images import ROOT, File, Image
from rollcheck.model.calls import Clock
from rollcheck.model.claims import Claims
from rollcheck.model.conversation import Thread
from rollcheck.model.errors import HarnessError
from rollcheck.model.retention import Unseen
from rollcheck.model.states import State, Told
from rollcheck.model.threads import Threads
from rollcheck.stateful_tests.running import saved
from rollcheck.targets import load_target

RELEASED = Path(__file__).parent / "released/v1/images"
CLAIMS = Claims("store", "\ud83d")  # JSON in UTF-8 cannot hold this version.
NAMES = st.text("aé\udcff \n", min_size=1, max_size=3)
FILES = st.builds(lambda data, synced: File(data, Synced(synced)), st.binary(), st.binary())


def image_of(image, threads=()):
    model = Threads(CLAIMS)
    model.followed, model.turns, model.texts = list(threads), 3, {"u1": "\ud83d"}
    model.interrupted, model.forfeit = True, any(each.forfeit for each in threads)
    model.deleted, model.older, model.clock = ("d",), frozenset({"o"}), Clock(90, 5)
    return saved.SavedImage(image, Path("/rollcheck-1/store"), model, ["t"], ["kill"])


def read_back(folder, image):
    (folder / "x.image.zip").write_bytes(saved.dumps(image))
    return saved.load(folder / "x.image.zip", CLAIMS)


@given(st.lists(FILES, min_size=1, max_size=3), st.data())
def test_an_image_comes_back_with_what_was_synced(tmp_path_factory, files, data):
    entries = st.dictionaries(st.tuples(st.just(ROOT), NAMES), st.integers(0, len(files) - 1))
    image = Image(dict(enumerate(files)), data.draw(entries), data.draw(entries))
    back = read_back(tmp_path_factory.getbasetemp(), image_of(image)).image
    assert back.contents() == image.contents()
    for unsynced in UNSYNCED:
        assert back.powered_off(unsynced).contents() == image.powered_off(unsynced).contents()


def test_the_model_comes_back_whole(tmp_path):
    unseen = Unseen(("u1", "a1"), {"s2.0": ("u1",)}, optional=True)
    turn = Told("3", ("u3", "a3"), (unseen,), 1, True, "completed", True)
    thread = Thread("t", CLAIMS, True, [State((unseen, "u3"), 1, (turn,), ("/a", "/b"))])
    thread.past, thread.shown, thread.texts = [State()], ("u1",), {"u1": "\ud83d"}
    thread.archived = thread.remote = True
    thread.established, thread.forfeit, thread.loaded, thread.since = True, True, False, "crash"
    image = image_of(Image.of({}), [thread])
    back = read_back(tmp_path, image)
    [same] = back.model.followed
    assert (vars(same), back.origin, back[3:]) == (vars(thread), image.origin, image[3:])
    assert vars(back.model) == vars(image.model) | {"followed": [same]}
    assert same.live[0].history[0].summaries == unseen.summaries


@pytest.mark.parametrize("name", ["store/../outside", "/store/log", "log"])
def test_an_image_of_version_1_may_not_name_a_file_outside_its_store(tmp_path, name):
    path = tmp_path / "x.image.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", '{"target": ["python", ""], "threads": []}')
        archive.writestr(name, "")
    with pytest.raises(HarnessError, match="outside the store"):
        saved.load(path, Claims("python"))
    assert saved.load(path, Claims("python", "another release")) is None


@pytest.mark.parametrize(
    ("name", "mode", "said"), [("..", 0o100644, "outside the store"), ("a", 0o60644, "a device")]
)
def test_nor_may_a_later_one(tmp_path, name, mode, said):
    names = {(ROOT, name): 1}
    with pytest.raises(HarnessError, match=said):
        read_back(tmp_path, image_of(Image({1: File(mode=mode)}, names, names)))


def test_an_image_opens_at_its_own_path_or_else_only_if_it_does_not_name_that(tmp_path):
    origin, names = tmp_path / "rollcheck-x/1/store", {(ROOT, "a"): 1}
    naming = Image.of({"a": bytes(origin)})
    link = Image({1: File(bytes(tmp_path), mode=stat.S_IFLNK | 0o777)}, names, names)
    with closing(load_target("served")) as target:
        with closing(target.restored(naming, origin)) as store:
            assert store.storage.path == origin
            with pytest.raises(HarnessError, match="names its own path"):
                target.restored(naming, origin)
            with closing(target.restored(Image.of({"a": b"1"}), origin)) as other:
                assert (other.storage.path / "a").read_bytes() == b"1"
        with pytest.raises(HarnessError, match="leads out of"):
            target.restored(link, origin)
    assert list(tmp_path.iterdir()) == []


def replayed_from(image, tmp_path, target):
    """Beside steps that pass, so that only the image can fail."""
    (tmp_path / "case.json").write_text(json.dumps({"steps": []}))
    assert api.replay(tmp_path / "case.json", target).verdict == "held"
    shutil.copy(RELEASED / f"{image}.image.zip", tmp_path / "case.image.zip")
    return api.replay(tmp_path / "case.json", target).violations


def test_an_adapters_image_of_version_1_still_fails(tmp_path):
    target = "command:" + shlex.join([sys.executable, "-IS", str(RELEASED / "careless.py.txt")])
    [violation] = replayed_from("adapter", tmp_path, target)
    assert "died" in str(violation.observed)


def test_codexs_image_of_version_1_still_fails(codex_0_177, tmp_path):
    [violation] = replayed_from("codex", tmp_path, f"codex:{codex_0_177}")
    assert violation.invariant == "thread-resumes" and "UTF-8" in violation.observed
