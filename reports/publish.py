"""Writes every file of a run's folder."""

from pathlib import Path

from rollcheck.model.results import Result
from rollcheck.reports.files import save_result


def publish(result: Result, folder: Path) -> None:
    save_result(result, folder)
