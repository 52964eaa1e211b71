import json
import os
import shlex
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rollcheck.model.results import Result
from rollcheck.reports import terminal
from rollcheck.reports.comparison import compare
from rollcheck.reports.contrast import contrast, split
from rollcheck.reports.files import load_result
from rollcheck.reports.handover import account, command
from rollcheck.reports.junit import junit
from rollcheck.reports.markdown import code, prose
from rollcheck.reports.matrix import cells, states
from rollcheck.reports.publish import publish
from rollcheck.reports.summary import summary
from rollcheck.reports.words import safe

OUT = Path("out")
NAME = "projection-catches-up[projection-catches-up,glued line]"
REPORTS = ("report.html", "junit.xml", "summary.md")
SCRIPT, ESCAPE = "<script>window.ran=1</script>", r"\x1b[2J"
MARKDOWN = MarkdownIt("commonmark").enable("table")


def controls(text):
    found = {each for each in text if unicodedata.category(each) in ("Cc", "Cs", "Zl")}
    return found - {"\n"} | set(text) & {"\u202e"}


def outcomes(result):
    root = ElementTree.fromstring(junit(result, OUT))
    cases = list(root.iter("testcase"))
    suite = root.find("testsuite")
    assert int(suite.get("tests")) == len(cases)
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(suite.get(total)) == len(list(root.iter(tag)))
    return {case.get("name"): case[0].tag if len(case) else "passed" for case in cases}


def test_the_matrix_has_all_four_states(torn):
    table = cells(torn)
    assert table["projection-catches-up"]["crash"].state == "violated"
    assert table["records-on-fresh-lines"]["crash"].state == "violated"  # At the same moment.
    assert table["log-append-only"]["crash"].state == "held"
    assert "race" not in table["log-append-only"]
    assert states(torn)["fork-inherits"] == "not checked"
    accepted = evolve(torn, violations=[], known=torn.violations)
    assert states(accepted)["projection-catches-up"] == "known"


def test_a_scenario_that_broke_an_invariant_is_no_evidence_that_it_held(torn):
    torn.violations.clear()
    assert torn.invariants["projection-catches-up"].checks
    assert states(torn)["projection-catches-up"] == "not checked"


def test_junit_passes_only_what_held(torn):
    found = outcomes(torn)
    assert found[NAME] == "failure"
    assert found["records-on-fresh-lines"] == "failure"
    assert found["fork-inherits"] == "skipped"
    passed = {name for name, outcome in found.items() if outcome == "passed"}
    assert passed == {name for name, state in states(torn).items() if state == "held"}
    assert "log-append-only" in passed


def test_junit_shows_known_fixed_skipped_and_errors(torn):
    more = {"fixed": ["old"], "skipped": ["a.json: needs fork"], "errors": ["no port"]}
    found = outcomes(evolve(torn, violations=[], known=torn.violations, **more))
    assert found[NAME] == "skipped"
    assert found["records-on-fresh-lines"] == "skipped"
    assert (found["old"], found["a.json"], found["error 1"]) == ("failure", "skipped", "error")


def test_the_summary_stays_short(crowded):
    text = summary(crowded, OUT)
    assert text.startswith("## rollcheck: VIOLATED `mutant:tail-not-terminated`")
    assert "200 violations" in text and "and 150 more" in text
    assert len(text) < 65_536  # The most that a comment on GitHub holds.


def test_hostile_text_stays_text_in_the_terminal(hostile):
    lines = terminal.result_lines(hostile, OUT, verbose=True)
    lines += terminal.comparison_lines(compare(Result("check", "old"), hostile), hostile)
    text = terminal.render(lines)
    assert not controls(text) and len(text.splitlines()) == len(lines)
    assert SCRIPT in text and ESCAPE in text


def test_hostile_text_stays_text_in_xml(hostile):
    root = ElementTree.fromstring(junit(hostile, OUT))
    assert not {"script", "img"} & {element.tag for element in root.iter()}
    for text in (root[0].get("name"), next(root.iter("failure")).text):
        assert SCRIPT in text and ESCAPE in text and not controls(text)


def test_hostile_text_stays_text_in_markdown(hostile):
    text = summary(hostile, OUT, compare(Result("check", hostile.target), hostile))
    text += account(hostile.violations[0], hostile)
    blocks = MARKDOWN.parse(text)
    tokens = blocks + [child for block in blocks for child in block.children or ()]
    assert {token.tag for token in tokens} <= {"", "h1", "h2", "h3", "p", "ol", "ul", "li", "code"}
    assert not [token for token in tokens if token.type.startswith("html")]
    plain = "".join(token.content for token in tokens if token.type == "text")
    assert "<script" not in plain and "@name" not in plain
    assert SCRIPT in text and ESCAPE in text and not controls(text)


def test_hostile_text_can_be_saved(hostile, tmp_path):
    publish(hostile, tmp_path)
    assert safe(load_result(tmp_path).target) == safe(hostile.target)


@given(st.text("`\\ \n<>*|a\x1b", min_size=1, max_size=30))
def test_any_text_is_one_code_span(text):
    (span,) = MARKDOWN.parseInline(code(text))[0].children
    assert (span.type, span.content.strip(" ")) == ("code_inline", safe(text).strip(" "))


@given(st.text("`\\ \n<>*_|[]()!&#:/.@a\x1b", min_size=1, max_size=30))
def test_any_text_stays_text_in_prose(text):
    parts = MARKDOWN.parseInline(prose(text))[0].children
    assert {each.type for each in parts} <= {"text", "code_inline"}
    assert "".join(each.content for each in parts).split() == safe(text).split()


@given(*[st.text("ua1 ,", max_size=12)] * 2)
def test_a_split_loses_nothing_and_marks_only_a_difference(one, other):
    left, right = split(one, other)
    assert ("".join(left), "".join(right)) == (one, other)
    assert (left.before, left.after) == (right.before, right.after)
    assert (left.differing == right.differing) == (one == other)


def test_the_observed_value_is_marked_against_the_nearest_allowed_one():
    allowed, observed = contrast({"one of": [["u1"], ["u1", "a1", "u2"]]}, ["u1", "a9", "u2"])
    assert observed == ("u1 ", "a9", " u2")
    assert allowed[1] == ("u1 ", "a1", " u2")


def test_the_terminal_cuts_a_long_value_down_to_its_difference(torn):
    same = {f"key{n}": n for n in range(60)}
    values = {"expected": same | {"last": "right"}, "observed": same | {"last": "wrong"}}
    lines = terminal.violation_lines(evolve(torn.violations[0], **values), torn, None)
    (observed,) = (line for line in lines if line.startswith("  observed"))
    assert observed.endswith('"last": "wrong"}') and len(observed) < 100


def test_the_replay_command_survives_a_shell_and_names_the_plugins(torn):
    violation = evolve(torn.violations[0], scenario="a b.json", plugins=["my faults.py"])
    line = command(violation, evolve(torn, target="command:store --name '$x'"), Path("/out"))
    arguments = ["/out/a b.json", "command:store --name '$x'", "--plugin", "my faults.py"]
    assert shlex.split(line) == ["rollcheck", "replay", *arguments]


def test_the_command_of_an_account_works_from_anywhere_and_with_no_file(cli, tmp_path):
    (tmp_path / "my plugin.py").write_text("")
    target = "mutant:no-writer-lock", "--plugin", "my plugin.py"
    assert cli("fuzz", *target, "--faults", "second-writer", "--first").returncode == 1
    [path] = tmp_path.glob("rollcheck-out/accounts/*.md")
    *_, line = (each for each in MARKDOWN.parse(path.read_text()) if each.type == "fence")
    shutil.rmtree(tmp_path / "rollcheck-out")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(line.content, shell=True, cwd="/", env=env, capture_output=True)
    assert (done.returncode, b"VIOLATED single-writer" in done.stdout) == (1, True), done.stderr


def test_values_are_written_with_one_separator():
    (expected,), observed = contrast(["u1", "a1"], ["u1", "a1", "s2.0(as assistant)"])
    assert (expected.differing, observed.differing) == ("", " | s2.0(as assistant)")


def test_report_writes_the_same_files_again(cli, torn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    publish(torn, OUT)
    done = cli("report", OUT / "result.json", "--out", "again")
    assert done.returncode == 1 and "report: again/report.html" in done.stdout
    for name in REPORTS:
        assert (tmp_path / "again" / name).read_bytes() == (OUT / name).read_bytes()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "No such file"),
        ("{", "not JSON"),
        ("[]", "no result file"),
        ('{"version": 1, "command": "check", "target": "t", "verdict": "violated"}', "verdict"),
        ('{"version": 2}', "no result file"),
        (json.dumps({"version": 1, "command": "check", "target": "t", "seed": "x"}), "seed"),
    ],
)
def test_a_bad_result_file_gets_one_line(cli, tmp_path, content, complaint):
    if content:
        (tmp_path / "run.json").write_text(content)
    done = cli("report", "run.json")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and complaint in line and "run.json" in line
    assert not (tmp_path / "report.html").exists()
