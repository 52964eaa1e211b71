"""From a target's name on the command line to the process that speaks the protocol."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rollcheck.model.errors import HarnessError
from rollcheck.stateful_tests.targets import adapters
from rollcheck.stateful_tests.targets.child import executable
from rollcheck.stateful_tests.targets.protocol.target import AdapterTarget
from rollcheck.stateful_tests.targets.protocol.warm import Warm

FACTORY = r"[\w.]+:\w+"
PI_PACKAGES = ("@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent")
PI_MODULE = "dist/core/session-manager.js"


def command(line: str) -> AdapterTarget:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise HarnessError(f"cannot split the command line {line!r}: {error}") from None
    if not words:
        raise HarnessError("command: needs a command line, as in 'command:node adapter.js'")
    launch = executable([_found(words[0]), *words[1:]], dict(os.environ), Path.cwd())
    return AdapterTarget(lambda root: launch)


def python(name: str) -> AdapterTarget:
    if not re.fullmatch(FACTORY, name):
        raise HarnessError(f"expected python:MODULE:FACTORY, not python:{name}")
    return _forked(sys.executable, [name], os.environ)


def served(mutant: str) -> AdapterTarget:
    if mutant:
        from rollcheck.faults.mutants import mutant_named

        mutant_named(mutant)
    return _forked(sys.executable, [f"{adapters.__name__}.reference:prepare", mutant], os.environ)


def openai_agents(argument: str) -> AdapterTarget:
    """The argument is PYTHON, or PYTHON:MODULE:FACTORY for a session of the user's."""
    found = re.fullmatch(rf"(.*?)(?::({FACTORY}))?", argument, re.DOTALL)
    assert found is not None
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
    arguments = [f"{adapters.__name__}.openai_agents:prepare", found[2] or ""]
    return _forked(_found(found[1] or sys.executable), arguments, env)


def pi(folder: str) -> AdapterTarget:
    package = Path(folder).expanduser().resolve() if folder else _installed_pi()
    if not (package / PI_MODULE).is_file():
        raise HarnessError(f"{package} is not pi's npm package: it has no {PI_MODULE}")
    words = [_found("node"), str(Path(adapters.__file__).with_name("pi.mjs")), str(package)]
    # Nothing of the user's environment, and so no way to their own sessions.
    return AdapterTarget(lambda root: executable(words, {"HOME": str(root)}, root))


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


def _forked(python: str, arguments: Sequence[str], env: Mapping[str, str]) -> AdapterTarget:
    warm = Warm(python, arguments, env)
    return AdapterTarget(lambda root: warm.launch, warm.close)
