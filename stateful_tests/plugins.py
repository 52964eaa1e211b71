"""Loading users' steps, faults, invariants and mutants. Importing a module registers them."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from rollcheck.model.capabilities import CAPABILITIES
from rollcheck.model.errors import HarnessError
from rollcheck.model.invariants import INVARIANTS
from rollcheck.model.step import STEPS
from rollcheck.stateful_tests.scenario import require_known

GROUP = "rollcheck"


@cache
def installed() -> list[str]:
    return [entry.module for entry in entry_points(group=GROUP)]


def load(names: Iterable[str] = ()) -> None:
    """Each name is a module, or the path of a `.py` file."""
    for name in [*installed(), *names]:
        try:
            if name.endswith(".py"):
                _load_file(Path(name).resolve())
            else:
                importlib.import_module(name)
        except (Exception, SystemExit) as error:  # Its exit code must not pass for a verdict.
            raise HarnessError(f"cannot load the plugin {name}: {error!r}") from error
    _require_known_capabilities()


def _require_known_capabilities() -> None:
    """What needs a capability that no target can have would only be listed as not supported."""
    for name, kind in STEPS.items():
        choices = (a.capability(v) for a in kind.arguments.values() for v in a.values)
        needs = [*sorted(kind.needs), *filter(None, choices)]
        require_known(needs, CAPABILITIES, f"the step {name}", "capability")
    for name, invariant in INVARIANTS.items():
        require_known(sorted(invariant.needs), CAPABILITIES, f"the invariant {name}", "capability")


@cache
def _load_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(f"rollcheck_plugin_{path.stem}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
