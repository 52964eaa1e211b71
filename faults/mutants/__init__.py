"""Mutants of the reference: mistakes that someone would really make, one piece each."""

from rollcheck.faults.mutants import (
    articles,
    compaction,
    projection,
    recording,
    resuming,
    threads,
    writing,
)
from rollcheck.faults.mutants.registry import MUTANTS, mutant, mutant_named

__all__ = [
    "MUTANTS",
    "articles",
    "compaction",
    "mutant",
    "mutant_named",
    "projection",
    "recording",
    "resuming",
    "threads",
    "writing",
]
