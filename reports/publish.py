"""Writes every file of a run's folder."""

from pathlib import Path

from rollcheck.model.results import Result
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.files import (
    JUNIT_NAME,
    PAGE_NAME,
    RESULT_NAME,
    SUMMARY_NAME,
    save_result,
    write_atomically,
)
from rollcheck.reports.handover import ACCOUNTS, account, address
from rollcheck.reports.junit import junit
from rollcheck.reports.page import page
from rollcheck.reports.summary import summary


def publish(result: Result, folder: Path) -> bool:
    """The result file goes first, since the others can be made from it."""
    try:
        save_result(result, folder)
        write_reports(result, folder, folder)
    except OSError as error:
        result.errors.append(f"cannot write the reports into {folder}: {error.strerror}")
        return False
    return True


def withdraw(folder: Path) -> None:
    """Keep a run's files under names that nothing takes for a verdict, not even `*.xml`."""
    has_result = (folder / RESULT_NAME).exists()
    for name in (RESULT_NAME, PAGE_NAME, JUNIT_NAME, SUMMARY_NAME):
        kept = folder / f"{name}.previous"
        if (folder / name).exists():
            (folder / name).replace(kept)
        elif has_result:  # It is of a still earlier run.
            kept.unlink(missing_ok=True)


def write_reports(
    result: Result, folder: Path, out: Path, comparison: Comparison | None = None
) -> None:
    """`folder` is the run's own, which holds its scenarios."""
    write_atomically(out / PAGE_NAME, page(result, folder, comparison).encode())
    for each in (*result.violations, *result.known):
        write_atomically(out / ACCOUNTS / f"{address(each)}.md", account(each, result).encode())
    write_atomically(out / JUNIT_NAME, junit(result, folder))
    write_atomically(out / SUMMARY_NAME, summary(result, folder, comparison).encode())
