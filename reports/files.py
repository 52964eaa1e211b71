"""Result files, and the one safe way to write any file that users keep."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
from cattrs import BaseValidationError, transform_error
from cattrs.preconf.orjson import make_converter

from rollcheck.model.errors import HarnessError
from rollcheck.model.results import RESULT_VERSION, Result

RESULT_NAME = "result.json"
PAGE_NAME, JUNIT_NAME, SUMMARY_NAME = "report.html", "junit.xml", "summary.md"
VERBATIM = make_converter()  # For what is used again, such as a path that is not UTF-8.
CONVERTER = make_converter()
# A command line or a target's message can hold a lone surrogate, which JSON in UTF-8 cannot.
CONVERTER.register_unstructure_hook(
    str, lambda text: text.encode(errors="backslashreplace").decode()
)


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Keep other runs out, for as long as any process has the descriptor that this yields."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HarnessError(
                f"{folder} is in use by another run: wait for it, or name another --out"
            ) from None
        except OSError:
            pass  # Some network file systems have no locks.
        yield descriptor
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes) -> None:
    """A kill or a full disk leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_result(result: Result, folder: Path) -> None:
    document = {"verdict": result.verdict, **CONVERTER.unstructure(result)}
    write_atomically(folder / RESULT_NAME, orjson.dumps(document, option=orjson.OPT_INDENT_2))


def load_result(path: Path) -> Result:
    """From a result file, or the folder that holds one."""
    path = path / RESULT_NAME if path.is_dir() else path
    try:
        document = orjson.loads(path.read_text(encoding="utf-8-sig"))
        if not isinstance(document, dict) or document.get("version") != RESULT_VERSION:
            raise HarnessError(f"{path} is no result file of version {RESULT_VERSION}")
        result = CONVERTER.structure(document, Result)
    except BaseValidationError as error:
        raise HarnessError(f"{path}: {transform_error(error)[0]}") from None
    except FileNotFoundError:
        raise HarnessError(f"{path}: No such file; name the --out folder of a run") from None
    except OSError as error:
        raise HarnessError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise HarnessError(f"{path}: not JSON: {error}") from None
    if document.get("verdict") != result.verdict:  # A file that lost its violations must not pass.
        said = document.get("verdict")
        raise HarnessError(f"{path}: its verdict is {said!r}, but its lists say {result.verdict!r}")
    return result
