"""Storage faults for any program on Linux, with no hooks in its code.

`strace` records what a process did to its folder, and `disk` rebuilds from that record every
state that a crash could have left. `gate` holds a running process at each such call, so that one
can be failed, cut short or be its last. Both name the calls by `changes`.
"""
