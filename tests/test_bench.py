"""The benchmark: what it refuses to time, what it shows, and what it does without a GPU."""

import json
import re

import pytest
import torch
import triton
from ops_support import DEVICE, needs_gpu

import gemsedu
from gemsedu.perf import measure, workloads
from gemsedu.perf.bench import main
from gemsedu.perf.results import Results


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(gemsedu, "DEVICE", "cpu")


def never_called(a, b):
    raise AssertionError


def timed(op, family, variant=0, **fns):
    """What each function gets in place of a time, from a clock that always says 1."""
    return measure.run(workloads.Workload(op, family, variant, 20_000, 0), fns, lambda call: 1.0, DEVICE).us


def test_only_right_results_are_timed():
    us = timed(
        "permute_copy",
        "transpose",
        right=lambda x, dims: x.T.contiguous(),
        flat=lambda x, dims: x.clone().view(x.T.shape),
        view=lambda x, dims: x.T,
        empty=lambda x, dims: x.new_empty(x.T.shape),
        double=lambda x, dims: x.T.double(),
        nothing=lambda x, dims: None,
        broken=lambda x, dims: x[10**9],
    )
    assert [us.pop(name) for name in ("torch", "reference", "right")] == [1.0] * 3
    assert us.pop("broken") == "raised IndexError"
    assert set(us.values()) == {"wrong"}


def test_out_goes_only_to_functions_that_take_it():
    us = timed("fmin", "row", 3, plain=lambda a, b: a.fmin(b), idle=lambda a, b, out=None: out)
    assert (us["plain"], us["idle"], us["reference"]) == (1.0, "wrong", 1.0)


@pytest.mark.parametrize("op", workloads.FAMILIES)
def test_workloads_move_about_as_much_as_asked(op):
    drawn = workloads.draw(op, list(workloads.FAMILIES[op]), 8, (10**9, 10**9), seed=5)
    assert len({(w.dtype, w.odd) for w in drawn}) == 8
    for workload in drawn[::3]:
        args, _ = workload.make("meta")
        assert 0.8e9 < workloads.bytes_moved(op, args, workload.dtype) < 2e9


def test_bytes_moved_counts_each_input_once():
    a, b = torch.empty(10, 1, dtype=torch.int8), torch.empty(1, 20, dtype=torch.int16)
    assert workloads.bytes_moved("fmin", (a, b), a.dtype) == 10 + 40 + 400
    assert workloads.bytes_moved("stack", ([a, a, a], 0), a.dtype) == 60


def test_without_a_gpu_the_run_is_labelled_as_recorded(no_gpu, capsys):
    results = gemsedu.bench("fmin", never_called, families=["row", "outer"])
    shown = capsys.readouterr().out
    assert shown.startswith("Recorded on an NVIDIA H100")
    assert "Not timed: never_called." in shown
    assert [row.family for row in results.large] == ["row", "outer"]
    assert set(results.names) == {"torch", "reference", "naive"}
    assert "naive" not in gemsedu.bench("fmin", variants=2, quiet=True).names


def test_the_recorded_run_holds_todays_workloads(no_gpu):
    for op, families in workloads.FAMILIES.items():
        results = gemsedu.bench(op, variants=8, quiet=True)
        for rows in (results.large, results.small):
            assert [(row.family, row.variant) for row in rows] == [(f, i) for f in families for i in range(8)]
            assert all(row.time("reference") and row.time("torch") for row in rows)


def test_a_name_stays_text(no_gpu):
    results = gemsedu.bench("eye", quiet=True)
    results.untimed = ["<b>x"]
    for row in results.large:
        row.us[r"<script>$\bad$"] = "wrong"
    page = results._repr_html_()
    assert "<script>" not in page and "<b>x" not in page
    assert "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("args", "options", "error", "words"),
    [
        (("flip",), {}, ValueError, "Name one of eye"),
        ((never_called,), {}, ValueError, "Name one of eye"),
        (("eye",), {"families": ["row"]}, ValueError, "square, tall, wide"),
        (("eye",), {"variants": 0}, ValueError, "at least 1"),
        (("eye", torch.eye(2)), {}, TypeError, "without calling it"),
        (("eye", triton.jit(never_called)), {}, TypeError, "that launches it"),
    ],
)
def test_a_bad_call_says_what_to_do(args, options, error, words):
    with pytest.raises(error, match=words):
        gemsedu.bench(*args, **options)


def test_the_command_writes_json_and_a_plot(tmp_path, capsys):
    assert (
        main(["eye", "--family", "tall", "--json", f"{tmp_path}/a.json", "--plot", f"{tmp_path}/a.png"]) == 0
    )
    text = (tmp_path / "a.json").read_text()
    assert json.loads(text)["recorded"] == (DEVICE != "cuda")
    assert str(Results.from_json(text)) + "\n" == capsys.readouterr().out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "argv", [["flip"], ["--family", "nope"], ["--variants", "0"], ["--json", "/no/such/a"]]
)
def test_the_command_refuses_bad_options(argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert re.search("error: .*(flip|nope|variants|/no/such)", capsys.readouterr().err)


@needs_gpu
def test_on_a_gpu_the_users_function_is_timed():
    results = gemsedu.bench("fmin", lambda a, b: torch.minimum(a, b), families=["contiguous"], quiet=True)
    assert not results.recorded
    assert all(row.time("<lambda>") for row in results.large + results.small)
