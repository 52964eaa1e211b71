"""Where a store's data lives, and where a fault takes effect.

Each kind of `base.Storage` takes the `points` of a call and gives `images`, which `durability` and
`tears` turn into what a death leaves.

    simulated   the reference's, whose `ports` make each await a point
    gated       a real `folder`, for any program on Linux. The `gate` holds a process at each of the
                `syscalls` that change a file, and `naming` says which point that is.
"""
