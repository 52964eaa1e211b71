"""The wall clock of a real program, which libfaketime reads from a file at each look."""

import glob
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rollcheck.model.calls import Clock

NAME = "libfaketimeMT.so.1"
PLACES = ("/usr/lib/*/faketime", "/usr/lib*/faketime", "/usr/local/lib/faketime")
# Two names are spoilt in our copy. Release 0.9.10 fails the sleeps of Python 3.11 with EINVAL, so
# they go to libc. With no semaphore it shares no memory, which a kill would leave in /dev/shm.
SPOILT = {b"clock_nanosleep\0": b"Clock_nanosleep\0", b"/faketime_sem_": b"/faketime/sem_"}
PROBE = "import time; time.sleep(0.001); print(int(time.time()))"


def install(folder: Path) -> Path | None:
    """A copy in the folder, if the machine has the library and the copy works."""
    places = (*PLACES, f"{os.environ.get('CONDA_PREFIX', sys.prefix)}/lib/faketime")
    found = next((path for place in places for path in glob.glob(f"{place}/{NAME}")), None)
    if found is None:
        return None
    data, library = Path(found).read_bytes(), folder / NAME
    for name, spoilt in SPOILT.items():
        data = data.replace(name, spoilt)
    library.write_bytes(data)
    clock, file = Clock(still_at=int(time.time()) - 1000), folder / "clock"
    write(file, clock)
    probe = [sys.executable, "-IS", "-c", PROBE]
    done = subprocess.run(probe, env=environment(library, file), capture_output=True, text=True)
    return library if (done.stdout, done.stderr) == (f"{clock.still_at}\n", "") else None


def environment(library: Path, file: Path) -> dict[str, str]:
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(file),
        "FAKETIME_FMT": "%s",
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


def write(file: Path, clock: Clock) -> None:
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        draft.write(f"{clock.still_at or f'-{clock.behind}'}\n")
    os.replace(draft.name, file)


def reaches(session: int) -> bool:
    """Whether each process of a session has loaded it. A static program has not."""
    loaded = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getsid(int(process)) == session:
                loaded.append(NAME.encode() in Path(f"/proc/{process}/maps").read_bytes())
        except OSError:
            continue
    return bool(loaded) and all(loaded)
