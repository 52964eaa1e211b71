from rollcheck.reports.files import load_result


def test_a_plugin_that_exits_gives_no_verdict(cli, tmp_path):
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    done = cli("check", "--plugin", "script.py")
    assert (done.returncode, "cannot load the plugin script.py" in done.stderr) == (2, True)


def test_the_kill_of_a_mutant_names_the_plugins_that_replay_it(cli, tmp_path):
    (tmp_path / "mine.py").write_text("")
    name = "checkpoint-not-written"
    assert cli("mutants", name, "--plugin", "mine.py", "--out", "out").returncode == 0
    assert load_result(tmp_path / "out" / name).violations[0].plugins == ["mine.py"]
