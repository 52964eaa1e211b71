"""What goes wrong. Each fault is a step, in one of these files.

    deaths    kill, crash, power-loss, crash-sweep
    errors    cancel, io-error, short-write, full-disk, summary-fails, hook-stop
    rivals    race, second-writer, hand-over, overlap, overtaken
    surroundings  clock, and block-size, which is no fault
    edits     torn-line, torn-tail, duplicate, junk-line, ordinal-gap, garble, foreign-turn,
              stale-projection, delete-projection

`damage`, `foreign` and `sketches` make the bytes of edits. `storage` is where a fault takes effect,
and `mutants` are faults in the reference's own code.
"""
