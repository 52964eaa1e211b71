"""Storage faults for any program on Linux, with no hooks in its code.

The `gate` holds a process at each of the `syscalls` that change a file. While it waits, the
`folder` can be looked at, and the call can be failed, cut short or made its last. A held call
says only which point this is (`naming`), which file is synced, and what to tear.
"""
