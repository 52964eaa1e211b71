"""Writes docs/conformance.md: python docs/conformance/generate.py [RESULT_FOLDER...]

Each folder is the output of one run. A digest of it goes into results/, where it replaces that of
the same release. The page is made from those digests, and findings.toml says what each violation
means. One that no entry there accounts for is an error: confirm it first, or fix the harness.
"""

import json
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rollcheck.faults.retired import RETIRED_INVARIANTS
from rollcheck.reports.files import load_result
from rollcheck.reports.words import value_text
from rollcheck.stateful_tests import scenario

HERE = Path(__file__).parent
PAGE = HERE.with_suffix(".md")
KEPT = ("invariant", "steps", "story", "cause", "expected", "observed", "also")


def digest(folders):
    """Of the runs of one release. It holds no path, and nothing that the page does not use."""
    results = [load_result(folder) for folder in folders]
    checks = Counter()
    for result in results:
        if result.errors:
            sys.exit(f"a run of {result.target} is inconclusive: {result.errors[0]}")
        checks.update({name: count.checks for name, count in result.invariants.items()})
    sizes = ("seconds", "scenarios", "crash_states")
    return {
        "target": results[0].target.partition(":")[0],
        "version": results[0].target_version,
        **{size: round(sum(getattr(result, size) for result in results)) for size in sizes},
        "checks": {name: count for name, count in checks.items() if count},
        "violations": [
            {name: getattr(violation, name) for name in KEPT}
            for result in results
            for violation in result.violations
        ],
    }


def add(folders):
    releases = {}
    for folder in folders:
        result = load_result(folder)
        name = "-".join(filter(None, (result.target.partition(":")[0], result.target_version)))
        releases.setdefault(name, []).append(folder)
    for name, runs in releases.items():
        (HERE / f"results/{name}.json").write_text(json.dumps(digest(runs), indent=1) + "\n")


def explain(run, violation, findings):
    """The first finding whose pattern fits `TARGET VERSION: STEP; STEP => INVARIANT: OBSERVED`."""
    text = f"{run['target']} {run['version']}: {'; '.join(violation['story'])}"
    text += f" => {violation['invariant']}: {value_text(violation['observed'])}"
    for finding in findings:
        if re.search(finding["pattern"], text):
            return finding
    sys.exit(f"findings.toml does not account for {text}")


def files():
    """The page and each finding's shortest scenario on its newest release, by path."""
    findings = tomllib.loads((HERE / "findings.toml").read_text())["finding"]
    runs = [json.loads(path.read_text()) for path in sorted(HERE.glob("results/*.json"))]
    for run in runs:
        run["broken"] = {}
        for violation in run["violations"]:
            finding = explain(run, violation, findings)
            finding.setdefault("seen", []).append(violation | {"version": run["version"]})
            finding["target"] = run["target"]
            for name in (violation["invariant"], *violation["also"]):
                run["broken"].setdefault(name, set()).add(finding["name"])
    findings = [finding for finding in findings if "seen" in finding]
    written = {}
    for number, finding in enumerate(findings, 1):
        newest = [
            each for each in finding["seen"] if each["version"] == finding["seen"][-1]["version"]
        ]
        shortest = min(newest, key=lambda each: len(" ".join(each["story"])))
        finding.update(number=number, shortest=shortest)
        steps = scenario.from_json({"steps": shortest["steps"]})
        written[HERE / f"scenarios/{finding['name']}.json"] = scenario.dumps(
            steps, finding["title"]
        )
    pages = Environment(
        loader=FileSystemLoader(HERE),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["words"] = words
    invariants = sorted({name for run in runs for name in run["checks"]} - {*RETIRED_INVARIANTS})
    page = pages.get_template("page.md.jinja").render(
        runs=runs, findings=findings, invariants=invariants
    )
    return written | {PAGE: page.rstrip() + "\n"}


def words(value):
    options = value["one of"] if isinstance(value, dict) and "one of" in value else [value]
    return "  or  ".join(map(value_text, options))


if __name__ == "__main__":
    add([Path(folder) for folder in sys.argv[1:]])
    fresh = files()
    for stale in HERE.glob("scenarios/*.json"):
        stale.unlink()
    for path, text in fresh.items():
        path.write_text(text)
