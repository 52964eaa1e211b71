"""A result as JUnit XML. Only an invariant that was checked and held is a passing case."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from rollcheck.model.results import Result, Violation
from rollcheck.reports import words
from rollcheck.reports.matrix import broken, states
from rollcheck.reports.terminal import render, violation_lines
from rollcheck.reports.words import safe

PROPERTIES = ("command", "shard", "target", "target_version", "seed", "scenarios", "crash_states")


def case_name(violation: Violation) -> str:
    """The same from run to run, so that a CI system can follow a violation's history."""
    cause = [*violation.shows[:1], *violation.cause]
    return f"{violation.invariant}[{','.join(cause) or 'plain turns'}]"


def junit(result: Result, folder: Path) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=safe(f"rollcheck {result.target}"))
    properties = ElementTree.SubElement(suite, "properties")
    for name in PROPERTIES:
        value = safe(str(getattr(result, name)))
        ElementTree.SubElement(properties, "property", name=name, value=value)
    outcomes: Counter[str] = Counter()

    def case(group: str, name: str, outcome: str = "", message: str = "") -> ElementTree.Element:
        outcomes[outcome] += 1
        attributes = {"classname": f"rollcheck.{group}", "name": safe(name), "time": "0"}
        element = ElementTree.SubElement(suite, "testcase", attributes)
        return (
            ElementTree.SubElement(element, outcome, message=safe(message)) if outcome else element
        )

    for each in result.violations:
        lines = violation_lines(each, result, folder, all_stderr=True)
        case("invariants", case_name(each), "failure", words.opening(each)).text = render(lines)
    for each in result.known:
        case("invariants", case_name(each), "skipped", f"known failure: {words.opening(each)}")
    violated, known = (
        {each.invariant for each in group} for group in (result.violations, result.known)
    )
    for name, state in states(result).items():
        if state == "held":
            case("invariants", name)
        elif state == "not checked":
            missing = ", ".join(result.invariants[name].missing)
            reason = (
                f"the target lacks {missing}" if missing else "no scenario showed that it holds"
            )
            reason = "it was left out" if name in result.invariants_left_out else reason
            case("invariants", name, "skipped", f"not checked: {reason}")
        elif state == "violated" and name not in violated:
            others = sorted({each.invariant for each in result.violations if name in broken(each)})
            case("invariants", name, "failure", f"broke together with {', '.join(others)}")
        elif state == "known" and name not in known:
            case("invariants", name, "skipped", "broke together with a known failure")
    for name in result.fixed:
        case("known-failures", name, "failure", words.fixed_notice(name))
    for skipped in result.skipped:
        case("scenarios", skipped.partition(": ")[0], "skipped", skipped)
    for number, limit in enumerate(result.limits, 1):
        case("harness", f"limit {number}", "skipped", limit)
    for number, error in enumerate(result.errors, 1):
        case("harness", f"error {number}", "error", error)

    for element in (root, suite):
        element.set("tests", str(outcomes.total()))
        element.set("failures", str(outcomes["failure"]))
        element.set("errors", str(outcomes["error"]))
        element.set("time", f"{result.seconds:.3f}")
    suite.set("skipped", str(outcomes["skipped"]))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
