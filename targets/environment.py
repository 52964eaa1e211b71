"""A target's environment: scratch folders, what a toolchain needs, and what the user passes."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from rollcheck.model.errors import HarnessError

# These say where programs and libraries are, and in which version and language.
KEPT = """
    PATH LANG LC_ALL LC_CTYPE LD_LIBRARY_PATH PYTHONPATH PYTHONHOME VIRTUAL_ENV CONDA_PREFIX
    NODE_PATH JAVA_HOME GOROOT DOTNET_ROOT GEM_HOME GEM_PATH PYENV_VERSION NODENV_VERSION
    RBENV_VERSION RUSTUP_TOOLCHAIN UV_PYTHON UV_PROJECT_ENVIRONMENT
"""
# Where toolchains are installed in the real home, unless the variable says.
TOOLCHAINS = {
    "ASDF_DATA_DIR": ".asdf",
    "FNM_DIR": ".local/share/fnm",
    "GOMODCACHE": "go/pkg/mod",
    "MISE_DATA_DIR": ".local/share/mise",
    "NODENV_ROOT": ".nodenv",
    "NVM_DIR": ".nvm",
    "PYENV_ROOT": ".pyenv",
    "PYTHONUSERBASE": ".local",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "VOLTA_HOME": ".volta",
}
CACHES = ("DENO_DIR", "GOCACHE", "NODE_COMPILE_CACHE", "UV_CACHE_DIR", "npm_config_cache")
OFFLINE = {"UV_OFFLINE": "1", "npm_config_offline": "true", "npm_config_update_notifier": "false"}
ZONE = {"TZ": "NST+3:30"}  # Far from UTC, so that a mix-up shows. The same on every machine.
SCRATCH = {
    "HOME": "home",
    "TMPDIR": "tmp",
    "XDG_CACHE_HOME": "home/.cache",
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_DATA_HOME": "home/.local/share",
    "XDG_RUNTIME_DIR": "tmp",
    "XDG_STATE_HOME": "home/.local/state",
}


def passed(options: Iterable[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or a NAME to take from our own environment."""
    found = {}
    for name, given, value in (option.partition("=") for option in options):
        if name in SCRATCH:
            raise HarnessError(f"--env {name}: a target always gets a scratch folder for that")
        if not name or not (given or name in os.environ):
            raise HarnessError(f"--env {name}: no such variable is set; write NAME=VALUE")
        found[name] = value if given else os.environ[name]
    return found


def for_toolchains(cache: Path) -> dict[str, str]:
    """What all processes of a target share."""
    home = Path(os.path.expanduser("~"))
    installed = {
        n: str(home / path) for n, path in TOOLCHAINS.items() if os.path.isdir(home / path)
    }
    kept = {name: os.environ[name] for name in (*KEPT.split(), *TOOLCHAINS) if name in os.environ}
    caches = {name: str(cache / name.lower()) for name in CACHES}
    return installed | kept | OFFLINE | ZONE | caches


def for_scratch(root: Path) -> dict[str, str]:
    """Makes the folders under `root`."""
    for path in SCRATCH.values():
        (root / path).mkdir(0o700, parents=True, exist_ok=True)
    versions = os.path.expanduser("~/.tool-versions")  # From which asdf and mise choose.
    if os.path.isfile(versions):
        shutil.copy(versions, root / "home")
    return {name: str(root / path) for name, path in SCRATCH.items()}


def masked(text: str, passed: Mapping[str, str]) -> str:
    """Without the values that the user passed, unless they are too short to be secrets."""
    for name, value in passed.items():
        text = text.replace(value, f"${name}") if len(value) >= 8 else text
    return text
