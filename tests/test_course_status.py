"""`gemsedu status`, on notebooks as learners and their editors leave them."""

import copy
import json
import shutil
import subprocess
import sys

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from toy_course import cell_with, edit, retype, run_and_save

from gemsedu.cli import main
from gemsedu.course import code

BLANK = "y = ...  # your code: 1 line"


@pytest.fixture
def status(capsys):
    def run(*words):
        capsys.readouterr()
        main(["status", "--json", *map(str, words)])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def states(status):
    return lambda path, *words: [row["status"] for row in status(path.parent, *words)[0]["exercises"][:2]]


@pytest.fixture
def unsolved(toy, tmp_path):
    return shutil.copytree(toy / "tutorials", tmp_path / "class/ada") / "00_start.ipynb"


@pytest.fixture
def solved(toy, unsolved):
    shutil.copy(toy / "solutions/00_start.ipynb", unsolved)
    return unsolved


def test_an_untouched_course_is_not_started_even_where_a_planted_bug_fails(unsolved, status):
    [learner] = status(unsolved.parent)
    assert learner["counts"] == {"passed": 0, "failed": 0, "not checked": 0, "not started": 3}
    assert learner["next"]["exercise"] == "0.1"


def test_a_pass_and_a_failure_are_shown_with_what_is_next(unsolved, capsys):
    retype(unsolved, BLANK, "y = 2 * x")
    retype(unsolved, "3 * x", "4 * x")
    run_and_save(unsolved)
    assert main(["status", str(unsolved.parent)]) == 0
    shown = capsys.readouterr().out
    assert "  passed       0.1  Double it\n  failed       0.2  Find the bug (wrong-value)\n" in shown
    assert "Next: exercise 0.2, Find the bug, in 00_start.ipynb" in shown


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y = x + x", "y = x + 1", ["not checked", "passed"]),
        ("FACTOR * x", "FACTOR + x", ["passed", "not checked"]),
        ("FACTOR = 2", "FACTOR = 3", ["passed", "not checked"]),
        ('double, upto="blocks"', "double", ["not checked", "passed"]),
        ("y = x + x", "y = ...", ["not started", "passed"]),
        ("y = x + x", "y = x +", ["failed", "passed"]),
        ('check("double", mended, cases=[2, 3])', "", ["passed", "not checked"]),
        ("y = x + x", "y = (x+x)  # twice\n", ["passed", "passed"]),
        ("def double", "%time 1\nprint('hello')\ndef double", ["passed", "passed"]),
        ("x = 20", "x = 30", ["passed", "passed"]),
    ],
)
def test_a_saved_pass_lasts_until_the_code_behind_it_changes(solved, states, old, new, expected):
    retype(solved, old, new)
    assert states(solved) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('upto="blocks"', 'upto="basic"', "not checked"),
        (', upto="blocks"', "", "passed"),
        ('upto="blocks"', 'upto="blocks", cases=[2, 3, 4]', "not checked"),
        ('check("double", double', 'check("other", double', "not checked"),
        ('check("double", double', 'report = check(op="double", fn=double', "passed"),
        ('check("double", double', 'check("double", lambda x: 2 * x', "not checked"),
        ('check("double", double', 'mine = double\ncheck("double", mine', "passed"),
    ],
)
def test_a_changed_check_counts_if_it_asks_no_less(solved, states, old, new, expected):
    retype(solved, old, new)
    run_and_save(solved)
    assert states(solved)[0] == expected


@pytest.mark.parametrize(("cases", "expected"), [("[2]", "not checked"), ("[2, 3, 4]", "passed")])
def test_cases_may_be_added_but_not_dropped(solved, states, cases, expected):
    retype(solved, "[2, 3]", cases)
    run_and_save(solved)
    assert states(solved)[1] == expected


def test_a_worked_example_does_not_stand_in_for_a_deleted_check(solved, states):
    edit(solved, lambda cells: cells.remove(cell_with(cells, 'check("double", mended, cases=[2, 3])')))
    assert states(solved)[1] == "not checked"


def test_outputs_pasted_from_a_solution_do_not_count(toy, unsolved, states):
    outputs = []
    edit(
        toy / "solutions/00_start.ipynb", lambda cells: outputs.extend(cell_with(cells, "def double").outputs)
    )
    edit(unsolved, lambda cells: cell_with(cells, "def double").update(outputs=outputs))
    assert states(unsolved)[0] == "not started"


@pytest.mark.parametrize(("answer", "expected"), [("y = x * 2", "passed"), ("y = x", "failed")])
def test_work_in_a_copy_of_the_cell_counts(unsolved, states, answer, expected):
    edit(
        unsolved,
        lambda cells: cells.append(new_code_cell(cell_with(cells, BLANK).source.replace(BLANK, answer))),
    )
    run_and_save(unsolved)
    assert states(unsolved)[0] == expected


def test_an_error_in_the_cell_is_a_failure(solved, states):
    error = new_output("error", ename="NameError", evalue="", traceback=[])
    edit(solved, lambda cells: cell_with(cells, "def double").update(outputs=[error]))
    assert states(solved)[0] == "failed"


def add_and_shuffle(saved):
    cells = saved["cells"]
    cells += [
        copy.deepcopy(cells[4]),
        new_code_cell("!ls\nif"),
        new_markdown_cell("# Notes: check(a, double)"),
    ]
    cells.reverse()


def as_colab(saved):
    saved.update(nbformat_minor=0, metadata={"colab": {"provenance": []}})
    for number, cell in enumerate(saved["cells"]):
        del cell["id"]
        cell.update(metadata={"id": f"colab{number}"}, execution_count=None)


def as_vs_code(saved):
    saved.update(nbformat_minor=2, metadata={"kernelspec": {"display_name": ".venv", "name": "python3"}})
    for cell in saved["cells"]:
        del cell["id"]
        cell["metadata"] = {"vscode": {"languageId": "python"}}


def with_windows_lines(saved):
    for cell in saved["cells"]:
        cell["source"] = "".join(cell["source"]).replace("\n", "\r\n")


def without_html(saved):
    for cell in saved["cells"]:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("text/html", None)


@pytest.mark.parametrize("change", [add_and_shuffle, as_colab, as_vs_code, with_windows_lines, without_html])
def test_how_it_was_saved_makes_no_difference(solved, states, change):
    saved = json.loads(solved.read_text())
    change(saved)
    solved.write_text(json.dumps(saved))
    assert states(solved) == ["passed", "passed"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_windows_file_under_another_name_is_read(solved, states, encoding):
    solved.with_name("Ada's homework (1).ipynb").write_text(solved.read_text(), encoding, newline="\r\n")
    solved.unlink()
    assert states(solved) == ["passed", "passed"]


@pytest.mark.parametrize(
    "damage", ["", '{"cells": [', "[]", '{"cells": [{"source": 3}]}', "[" * 10**5], ids=len
)
def test_a_damaged_notebook_is_named_and_the_rest_are_read(solved, status, damage):
    solved.with_name("01_again.ipynb").write_text(damage)
    [learner] = status(solved.parent)
    assert [row["status"] for row in learner["exercises"]] == ["passed", "passed", "not checked"]
    assert "01_again.ipynb is damaged" in learner["problems"][0]


def test_a_class_has_an_entry_for_each_student(toy, solved, status):
    school = solved.parents[1]
    shutil.copytree(toy / "tutorials", school / "bo/tutorials")
    (school / "cy").mkdir()
    learners = status(school)
    assert [learner["counts"]["passed"] for learner in learners] == [2, 0, 0]
    assert [bool(learner["problems"]) for learner in learners] == [False, False, True]
    assert status(*sorted(school.iterdir())) == learners


def test_a_folder_without_the_course_is_an_error(toy, tmp_path, capsys):
    assert main(["status", str(tmp_path / "nowhere")]) == 1
    assert "nowhere holds none of the course's notebooks" in capsys.readouterr().out


def test_run_trusts_no_output_and_changes_no_file(solved, states):
    solved.with_name("01_again.ipynb").unlink()
    solved.with_name("mine.py").write_text("TWO = 2")
    retype(solved, "y = x + x", "y = x + 1")
    retype(solved, "FACTOR = 2", "from mine import TWO as FACTOR\nopen('litter', 'w')\n1 / 0")
    before = {path: path.read_bytes() for path in solved.parent.iterdir()}
    assert states(solved, "--run") == ["failed", "passed"]
    assert {path: path.read_bytes() for path in solved.parent.iterdir()} == before


@pytest.mark.parametrize(
    ("code", "problem"),
    [("while True: print(1)", "did not finish in 5 s"), ("import os; os._exit(1)", "killed")],
)
def test_run_survives_a_notebook_that_hangs_or_dies(solved, status, code, problem):
    solved.with_name("01_again.ipynb").unlink()
    retype(solved, "FACTOR = 2", code)
    [learner] = status(solved.parent, "--run", "--timeout", "5")
    assert [row["status"] for row in learner["exercises"][:2]] == ["passed", "not checked"]
    assert problem in learner["problems"][0]


@pytest.mark.parametrize("command", ["status", "lab --copy-only"])
def test_the_command_line_imports_nothing_slow(tmp_path, command):
    script = f"import sys, gemsedu.cli; gemsedu.cli.main({command.split()}); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    loaded = set(result.stdout.split())
    assert "gemsedu.cli" in loaded
    assert not loaded & {"torch", "triton", "numpy", "nbformat", "IPython"}


def test_a_stamp_saved_under_an_older_python_still_matches():
    source = (
        'def f(n):\n    import math\n    from math import prod\n    return [f"{i:3}" for i in range(0, n)]'
    )
    assert code.fingerprints(code.statements(source)) == {"b42cbdfc"}  # from 0.1.0 on Python 3.11
