"""From a target's name on the command line to the process that speaks the protocol."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from rollcheck.model.errors import HarnessError
from rollcheck.targets import adapters
from rollcheck.targets.host import Host
from rollcheck.targets.protocol.target import AdapterTarget

FACTORY = r"[\w.]+:\w+"
PI_PACKAGES = ("@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent")
PI_MODULE = "dist/core/agent-session.js"
Passed = Mapping[str, str]


def command(line: str, passed: Passed) -> AdapterTarget:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise HarnessError(f"cannot split the command line {line!r}: {error}") from None
    if not words:
        raise HarnessError("command: needs a command line, as in 'command:node adapter.js'")
    words[0] = _found(words[0])
    return AdapterTarget(Host(passed), words)


def python(name: str, passed: Passed) -> AdapterTarget:
    if not re.fullmatch(FACTORY, name):
        raise HarnessError(f"expected python:MODULE:FACTORY, not python:{name}")
    return AdapterTarget(Host(passed, factory=[name]))


def served(mutant: str, passed: Passed) -> AdapterTarget:
    if mutant:
        from rollcheck.faults.mutants import mutant_named

        mutant_named(mutant)
    return AdapterTarget(Host(passed, factory=[f"{adapters.__name__}.reference:prepare", mutant]))


def openai_agents(argument: str, passed: Passed) -> AdapterTarget:
    """The argument is PYTHON, or PYTHON:MODULE:FACTORY for a session of the user's."""
    found = re.fullmatch(rf"(.*?)(?::({FACTORY}))?", argument, re.DOTALL)
    assert found is not None
    factory = [f"{adapters.__name__}.openai_agents:prepare", found[2] or ""]
    return AdapterTarget(Host(passed, _found(found[1] or sys.executable), factory))


def pi(folder: str, passed: Passed) -> AdapterTarget:
    package = Path(folder).expanduser().resolve() if folder else _installed_pi()
    if not (package / PI_MODULE).is_file():
        raise HarnessError(f"{package} is not pi's npm package: it has no {PI_MODULE}")
    words = [_node(), str(Path(adapters.__file__).with_name("pi.mjs")), str(package)]
    return AdapterTarget(Host(passed), words)


def _node() -> str:
    """The program itself. The one on PATH may be a version manager's, which needs the real home."""
    asked = [_found("node"), "-p", "process.execPath"]
    answer = subprocess.run(asked, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if answer.returncode:
        raise HarnessError(f"{asked[0]} does not run: {answer.stderr.strip()[-300:]}")
    return answer.stdout.strip()


def _installed_pi() -> Path:
    """In a `node_modules` here or above, else behind the `pi` command."""
    here = Path.cwd()
    places = [up / "node_modules" / name for up in (here, *here.parents) for name in PI_PACKAGES]
    if script := shutil.which("pi"):
        places += Path(script).resolve().parents
    for place in places:
        if (place / PI_MODULE).is_file():
            return place
    raise HarnessError(f"no pi: `npm install {PI_PACKAGES[0]}`, or name it as pi:PACKAGE_DIR")


def _found(name: str) -> str:
    """Links stay as they are: a virtual environment's interpreter is one."""
    found = shutil.which(os.path.expanduser(name))
    if found is None:
        raise HarnessError(f"{name} is no executable file, here or on PATH")
    return os.path.abspath(found)
