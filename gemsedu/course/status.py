"""`gemsedu status`: each exercise's state, from the saved notebooks in a folder."""

import shutil
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gemsedu.course.exercises import Chapter, sections
from gemsedu.course.folders import notebooks_in
from gemsedu.course.grade import Grade, best, grade
from gemsedu.course.notebook import Cell, CourseError, read
from gemsedu.course.reports import BEST_FIRST, NOT_CHECKED, NOT_STARTED, PASSED

type Copies = dict[str, list[Cell] | None]  # By file name. None stands for a damaged file.


def progress(place: Path, course: list[Chapter], run_seconds: float | None = None) -> dict[str, Any]:
    """One learner's progress, as `--json` prints it. With `run_seconds`, saved outputs are not trusted."""
    copies, problems = _gather(place, course, run_seconds)
    rows = [row for chapter in course for row in _rows(chapter, copies[chapter.name])]
    counts = Counter(row["status"] for row in rows)
    return {
        "folder": str(place),
        "notebooks": sorted(name for found in copies.values() for name in found),
        "total": len(rows),
        "counts": {status: counts[status] for status in BEST_FIRST},
        "next": next((row for row in rows if row["status"] != PASSED), None),
        "exercises": rows,
        "problems": problems,
    }


def as_text(learner: dict[str, Any]) -> str:
    if not learner["notebooks"]:
        return "\n".join(learner["problems"])
    lines, chapter = [], None
    for row in learner["exercises"]:
        if row["chapter"] != chapter:
            lines.append(chapter := row["chapter"])
        detail = f" ({row['detail']})" if row["detail"] else ""
        lines.append(f"  {row['status']:<12} {row['exercise']:<5}{row['title']}{detail}")
    counts = ", ".join(f"{count} {status}" for status, count in learner["counts"].items() if count)
    lines += ["", *learner["problems"], f"{learner['total']} exercises: {counts}."]
    if row := learner["next"]:
        notebook = row["notebook"] or f"{row['chapter']}.ipynb"
        lines.append(f"Next: exercise {row['exercise']}, {row['title']}, in {notebook}")
    return "\n".join([f"Progress in {learner['folder']}", "", *lines])


def _gather(place: Path, course: list[Chapter], seconds: float | None) -> tuple[dict[str, Copies], list[str]]:
    copies: dict[str, Copies] = {chapter.name: {} for chapter in course}
    problems = []
    for path in notebooks_in(place):
        try:
            cells = read(path)
        except CourseError as error:
            problems.append(str(error))
            cells = None
        if chapter := _chapter_of(path, cells or [], course):
            if cells and seconds:
                cells = _rerun(path, cells, seconds, problems)
            copies[chapter.name][path.name] = cells
    if not any(copies.values()):
        problems.append(f"{place} holds none of the course's notebooks. `gemsedu lab DIR` copies them.")
    return copies, problems


def _chapter_of(path: Path, cells: list[Cell], course: list[Chapter]) -> Chapter | None:
    """Files get renamed, so the exercises' headings count for more than the name."""
    headings = {(heading["number"], heading["title"]) for heading, _ in sections(cells)}

    def likeness(chapter: Chapter) -> tuple[int, bool]:
        return sum((e.number, e.title) in headings for e in chapter.exercises), chapter.name in path.stem

    return max((chapter for chapter in course if any(likeness(chapter))), key=likeness, default=None)


def _rerun(path: Path, cells: list[Cell], seconds: float, problems: list[str]) -> list[Cell]:
    from gemsedu.course.execute import rerun  # Slow to import, and only --run needs it.

    print(f"Running a copy of {path}", file=sys.stderr)
    with TemporaryDirectory() as scratch:
        for module in filter(Path.is_file, path.parent.glob("*.py")):
            shutil.copy(module, scratch)
        cells, problem = rerun(cells, Path(scratch), seconds)
    if problem:
        problems.append(f"{path} {problem}. The exercises before that point are counted.")
    return cells


def _rows(chapter: Chapter, copies: Copies) -> list[dict[str, Any]]:
    rows = []
    for exercise in chapter.exercises:
        grades = {
            name: Grade(NOT_CHECKED, "damaged notebook") if cells is None else grade(exercise, chapter, cells)
            for name, cells in copies.items()
        }
        result = best(grades.values()) if grades else Grade(NOT_STARTED, "notebook missing")
        rows.append(
            {
                "chapter": chapter.name,
                "exercise": exercise.number,
                "title": exercise.title,
                "status": result.status,
                "detail": result.detail,
                "notebook": next((name for name in grades if grades[name] == result), None),
            }
        )
    return rows
