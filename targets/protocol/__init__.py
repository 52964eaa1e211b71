"""The adapter protocol: a store in any language, driven by JSON lines over standard streams.

`messages` and `adapter` run in the adapter's process, where rollcheck's dependencies
may be missing, so they import only the standard library. The other modules are the harness's side.
"""
