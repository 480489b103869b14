import json
from pathlib import Path

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from estimate_support import cases, kernels, unseen

import gemsedu
from gemsedu import DEVICE, profile
from gemsedu.perf import advice
from gemsedu.perf import profile as profile_module
from gemsedu.runtime.errors import OutOfBounds

RECORDS = Path(cases.__file__).parent / "estimate_h100"
empty = cases.empty


def profiled(case):
    fn, args, kwargs = cases.parse(case)
    return profile(fn, *args, **kwargs)


def sites(found):
    return {site.tensor: site for site in found.counts.kernels[0].traffic}


@triton.jit
def scale_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, 2 * tl.load(x_ptr + offsets, mask=offsets < n), mask=offsets < n)


def scale(x, out=None, block=1024):
    out = torch.empty_like(x) if out is None else out
    scale_kernel[(triton.cdiv(x.numel(), block),)](x, out, x.numel(), block)
    return out


def test_counts_of_a_transpose():
    found = profile(kernels.permute_gather, empty(4096, 4096), (1, 0))
    load, store = sites(found)["x_ptr"], sites(found)["out_ptr"]
    assert load.useful_bytes == store.useful_bytes == pytest.approx(2**26)
    assert (load.used, load.width, load.idle) == pytest.approx((1 / 8, 4, 0))
    assert (store.used, store.width, store.idle) == pytest.approx((1, 16, 0))
    assert found.counts.least_bytes == 2**27
    assert "tl.load" in found.advice.line.text
    text = repr(found)
    assert text.startswith("Estimate for an H100")
    assert "1 launch, 16,384 programs" in text
    assert "1 integer division an element" in text


@pytest.mark.parametrize(("case", "measured"), json.loads((RECORDS / "nsight.json").read_text()).items())
def test_sectors_agree_with_nsight_compute(case, measured):
    traffic = profiled(case).counts.kernels[0].traffic
    counted = {kind: sum(site.sectors for site in traffic if site.kind == kind) for kind in measured}
    assert counted == pytest.approx(measured, rel=0.05)


def test_vector_width_follows_alignment():
    x = empty(2**22 + 16)
    assert sites(profile(scale, x))["x_ptr"].width == pytest.approx(16)
    assert sites(profile(scale, x[1:-15]))["x_ptr"].width == pytest.approx(4)


def test_where_the_allocator_puts_a_tensor_changes_nothing():
    def placed(skew):
        memory = np.empty(2**24 + 256, np.uint8)
        start = (skew - memory.ctypes.data) % 128
        return torch.from_numpy(memory[start : start + 2**24]).view(torch.float32).view(2048, 2048)

    counts = [sites(profile(kernels.permute_tiled, placed(skew), (1, 0)))["x_ptr"] for skew in (0, 64)]
    assert counts[0].program_lines == counts[1].program_lines == pytest.approx(2**24 / 128)


def test_idle_lanes():
    assert sites(profile(kernels.eye_rows, 2**16, 48, block=64))["out_ptr"].idle == pytest.approx(0.25)


def test_a_constant_divisor_is_no_division():
    @triton.jit
    def rows_kernel(out_ptr, M: tl.constexpr):
        offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out_ptr + offsets, offsets // M)

    assert not profile(rows_kernel[(4096,)], empty(2**22), 100).counts.kernels[0].divisions
    (kernel,) = profile(kernels.eye_flat, 4096, 4096, wide=True).counts.kernels
    assert [bits for _, bits in kernel.divisions] == [64]
    assert kernel.all_divisions == pytest.approx(4096**2)


def test_one_helper_line_serves_operands_of_different_layouts():
    @triton.jit
    def fetch(pointers):
        return tl.load(pointers)

    @triton.jit
    def add_kernel(a_ptr, b_ptr, out_ptr, n):
        rows = tl.program_id(1) * 64 + tl.arange(0, 64)[:, None]
        columns = tl.program_id(0) * 64 + tl.arange(0, 64)[None, :]
        tl.store(
            out_ptr + rows * n + columns,
            fetch(a_ptr + rows * n + columns) + fetch(b_ptr + rows + columns * n),
        )

    found = profile(add_kernel[(32, 32)], *(empty(2048, 2048) for _ in range(3)), 2048)
    assert [(site.used, site.width) for site in sites(found).values()] == [pytest.approx((1, 16))] * 3


def test_loads_in_a_row_share_their_sectors():
    @triton.jit
    def grey_kernel(x_ptr, out_ptr, BLOCK: tl.constexpr):
        pixels = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        red = tl.load(x_ptr + 3 * pixels)
        green = tl.load(x_ptr + 3 * pixels + 1)
        blue = tl.load(x_ptr + 3 * pixels + 2)
        tl.store(out_ptr + pixels, red + green + blue)

    def grey(x):
        out = x.new_empty(len(x))
        grey_kernel[(len(x) // 1024,)](x, out, 1024)
        return out

    x = empty(2**24, 3)
    loads = [site for site in profile(grey, x).counts.kernels[0].traffic if site.kind == "load"]
    assert sum(site.program_sectors for site in loads) == pytest.approx(x.nbytes / 32, rel=0.02)


@pytest.mark.parametrize("shape", [(1, 8001, 7003), (64, 3, 512 * 512)])
def test_the_reference_is_estimated_near_a_copy_where_it_goes_through_boxes(shape):
    assert profile(gemsedu.ops.permute_copy, empty(*shape), (0, 2, 1)).slowdown < 1.25


def test_long_loops_and_repeated_launches_are_scaled():
    assert sites(profile(kernels.eye_rows, 4, 2**24))["out_ptr"].useful_bytes == pytest.approx(2**28)
    found = profile(kernels.stack_each, [empty(2**16) for _ in range(100)], 0)
    assert "100 launches" in repr(found)
    assert sum(kernel.elements for kernel in found.counts.kernels) == pytest.approx(100 * 2**16)


def test_passes_and_uploads():
    found = profile(kernels.fmin_copies, empty(4096, 4096, dtype=torch.float16), empty(4096, 4096).T)
    passes = [(op.name, op.read, op.written, op.order) for op in found.counts.passes]
    assert passes == [("to", 2**25, 2**26, "plain"), ("contiguous", 2**26, 2**26, "transposed")]
    assert found.counts.uploads == 0
    assert profile(kernels.stack_table, [empty(2**20), empty(2**20)], 0).counts.uploads == 1
    queued = profile(gemsedu.ops.stack, [empty(2**10) for _ in range(200)], 0).counts
    assert (queued.uploads, queued.passes, len(queued.kernels)) == (0, (), 1)


def test_indices_that_torch_computes_are_real():
    x, index = empty(2**25), cases.indices(2**22, 2**25, "random")
    direct, wrapped = (
        sites(profile(fn, x, index)) for fn in (kernels.take_flat, kernels.take_wrapped_by_torch)
    )
    assert wrapped["x_ptr"].sectors == direct["x_ptr"].sectors == pytest.approx(2**22, rel=0.01)


def test_indices_that_a_kernel_computes_are_flagged():
    def twice(x, index):
        doubled = scale(index, torch.zeros_like(index))
        return kernels.take_flat(x, doubled)

    assert "its counts are wrong" in repr(profile(twice, empty(2**20), cases.indices(2**20, 2**19, "random")))


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("eye_fitted(8192, 8192)", "none"),
        ("eye_flat(5, 5)", "small"),
        ("eye_flat(8192, 8192, block=64)", "small-blocks"),
        ("eye_flat(8192, 8192, wide=True)", "divisions"),
        ("eye_rows(2**22, 3, block=256)", "idle"),
        ("eye_rows(4, 2**24)", "few-programs"),
        ("eye_modulo(8192, 8192, warps=32)", "many-warps"),
        ("take_asserting(empty(99), indices(2**24, 99, 'sorted'), block=16384)", "spills"),
        ("fmin_tiled(empty(8192, 8192), empty(8192, 8192), block=(256, 16))", "short-rows"),
        ("eye_tiled(8192, 8192, block=(1024, 1))", "short-rows"),
        ("eye_columns(8192, 8192)", "scattered"),
        ("fmin_copies(empty(8192, 8192), empty(8192))", "torch-pass"),
        ("fmin_copies(*[empty(2**27 + 1, dtype=torch.int8) for _ in range(2)], warps=1)", "narrow"),
        ("fmin_tiled(empty(4096, 2**16)[:, ::8], empty(4096, 8192))", "gaps"),
        ("take_flat(empty(2**27), indices(2**22, 2**27, 'random'))", "gather"),
        ("stack_each([empty(2**24) for _ in range(4)], 1)", "interleave"),
        ("stack_table([empty(2**24) for _ in range(4)], 1)", "interleave"),
        ("stack_each([empty(2**16) for _ in range(200)], 0)", "launches"),
        ("stack_table([empty(2**22) for _ in range(4)], 0)", "upload"),
        ("stack_loop([empty(2**22) for _ in range(8)], 0, block=64)", "waiting"),
    ],
)
def test_names_the_change_most_worth_making(case, kind):
    found = profiled(case)
    assert found.advice.kind == kind
    assert found.advice.finding in repr(found).replace("\n", " ")
    assert max(map(len, repr(found).splitlines())) <= 80


def test_storing_twice():
    @triton.jit
    def thrice_kernel(out_ptr, times):
        offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        for i in range(times):
            tl.store(out_ptr + offsets, i)

    assert profile(thrice_kernel[(2**16,)], empty(2**26), 3).advice.kind == "overwrites"


def test_two_kernels_where_one_would_do():
    assert profile(lambda x: scale(scale(x)), empty(2**26)).advice.kind == "kernel-pass"


def test_the_book_explains_every_kind_of_advice():
    page = (Path(__file__).parent.parent / "book" / "estimate.md").read_text()
    assert [kind for kind in advice.WORDS if f"`{kind}`" not in page] == []


def test_estimates_stay_near_recorded_times():
    times = list(json.loads((RECORDS / "fit.json").read_text())["us"].items())[::12]
    ratios = [profiled(case).estimated_us / us for case, us in times]
    assert sum(1 / 1.5 < ratio < 1.5 for ratio in ratios) >= 0.8 * len(ratios)


def test_an_autotuned_kernel_counts_with_its_best_config():
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (32, 1024, 64)], ["n"])(
        scale_kernel
    )
    found = profile(tuned[lambda meta: (2**26 // meta["BLOCK"],)], empty(2**26), empty(2**26), 2**26)
    assert (found.config, found.advice.kind) == ("BLOCK=1024", "none")


def test_the_callers_data_is_left_as_it_was():
    for size in (2**10, 2**19, 2**21):
        x = torch.ones(size, device=DEVICE)
        profile(scale, x, out=x)
        assert x.eq(1).all()


def test_odd_calls():
    assert "no Triton kernel" in repr(profile(lambda: None))
    assert "no Triton kernel" in repr(profile(scale, empty(0)))
    assert "fmin moves 201 MB" in repr(profile(torch.fmin, empty(2**24), empty(2**24)))
    assert profile(scale_kernel[(4096,)], empty(16), empty(16), 0, 128).estimated_us > 0
    assert profile(unseen.take_asserting, empty(9), cases.indices(3, 9, "sorted")).advice.kind == "small"
    with pytest.raises(OutOfBounds):
        profile(scale, empty(2**24), empty(2**24 - 1))
    with pytest.raises(TypeError, match=r"gemsedu\.profile"):
        profile(scale_kernel, empty(4))


def test_an_endless_loop_is_stopped(monkeypatch):
    @triton.jit
    def spin_kernel(x_ptr):
        while tl.load(x_ptr) == 0:
            tl.store(x_ptr + 1, 1)

    monkeypatch.setattr(profile_module, "MAX_STEPS", 2000)
    with pytest.raises(TimeoutError, match="Does this loop end"):
        gemsedu.profile(spin_kernel[(1,)], torch.zeros(2, device=DEVICE))
