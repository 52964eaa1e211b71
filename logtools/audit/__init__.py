"""Reading the logs and databases that people really have, without changing them.

`run` has `survey` list the threads, with private copies of the `databases`. `thread` audits each
with one `scan` for every file of its lineage. A scan gives odd lines to `order`, records to the
`outline`, and what changes the projection to `rows`. They add `findings`, whose codes are
explained in `diagnoses`. `report` renders the results, and `cases` makes a scenario of one.
"""
