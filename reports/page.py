"""A result as one HTML file that loads nothing.

Every value passes through `safe` and is then escaped. The page's policy lets only its own script
run, and the page can be read without that.
"""

import base64
import hashlib
from functools import cache
from pathlib import Path

from attrs import evolve
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from rollcheck.model.results import Result, Violation
from rollcheck.reports import matrix, timeline, words
from rollcheck.reports.chart import chart
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.contrast import contrast
from rollcheck.reports.histories import side_by_side

TEMPLATES = Path(__file__).parent / "templates"


def finalize(value: object) -> object:
    return words.safe(value) if type(value) is str else value


@cache
def template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = ((TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    environment.globals.update(
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        matrix=matrix,
        timeline=timeline,
        words=words,
        chart=chart,
        contrast=contrast,
        side_by_side=side_by_side,
    )
    return environment.get_template("page.html")


def grouped(violations: list[Violation]) -> list[Violation]:
    """By invariant, in the order found, and the simplest of each first."""
    names = list(dict.fromkeys(each.invariant for each in violations))
    return sorted(
        violations, key=lambda each: (names.index(each.invariant), len(each.cause), len(each.story))
    )


def page(result: Result, folder: Path, comparison: Comparison | None = None) -> str:
    result = evolve(result, violations=grouped(result.violations), known=grouped(result.known))
    new = comparison.new if comparison else []
    return template().render(result=result, folder=folder, comparison=comparison, new=new)
