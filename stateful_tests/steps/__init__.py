from rollcheck.faults import deaths, edits, errors, rivals
from rollcheck.stateful_tests.steps import adapters, sketches

__all__ = ["adapters", "deaths", "edits", "errors", "rivals", "sketches"]
