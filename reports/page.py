"""A result as one HTML file that loads nothing.

Every value passes through `safe` and is then escaped. The page's policy lets only its own script
run, and the page can be read without that.
"""

import hashlib
from base64 import b64encode
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from rollcheck.model.results import Result, Violation
from rollcheck.reports import handover, matrix, stored, timeline, words
from rollcheck.reports.chart import chart
from rollcheck.reports.comparison import Comparison
from rollcheck.reports.contrast import contrast
from rollcheck.reports.histories import side_by_side

TEMPLATES = Path(__file__).parent / "templates"
IMAGE_MAX = 4 << 20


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
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        handover=handover,
        stored=stored,
        matrix=matrix,
        timeline=timeline,
        words=words,
        chart=chart,
        contrast=contrast,
        side_by_side=side_by_side,
    )
    return environment.get_template("page.html")


def saves(violation: Violation, result: Result, folder: Path) -> list[tuple[str, str, str]]:
    """What can be saved from the page, each with a label, a file name and its content as a URL."""
    name, image = handover.address(violation), handover.image_path(violation, folder)
    files = [
        ("account in Markdown", ".md", handover.account(violation, result).encode()),
        ("scenario", ".json", handover.scenario_text(violation).encode()),
    ]
    with suppress(OSError, ValueError):
        inside = image.resolve().is_relative_to(folder.resolve())  # A result is not trusted.
        if inside and image.stat().st_size <= IMAGE_MAX:
            files.append(("image of the storage", ".image.zip", image.read_bytes()))
    return [
        (label, name + suffix, f"data:application/octet-stream;base64,{b64encode(data).decode()}")
        for label, suffix, data in files
    ]


def page(result: Result, folder: Path, comparison: Comparison | None = None) -> str:
    new, saved = comparison.new if comparison else [], partial(saves, result=result, folder=folder)
    return template().render(result=result, comparison=comparison, new=new, saves=saved)
