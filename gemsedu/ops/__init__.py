"""The five reference ops. Each matches torch's op of the same name and does its work in Triton kernels.

An op's file holds its rule, its kernel and its launch. What they share is written once: `layout` merges
dims, `tiling` cuts the work into tiles and walks them, and `dispatch` handles a call.
"""

from gemsedu.ops.eye import eye
from gemsedu.ops.fmin import fmin
from gemsedu.ops.permute_copy import permute_copy
from gemsedu.ops.stack import stack
from gemsedu.ops.take import take

__all__ = ["eye", "fmin", "permute_copy", "stack", "take"]
