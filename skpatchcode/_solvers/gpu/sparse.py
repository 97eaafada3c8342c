"""Sparse codes on the GPU."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeAlias

import torch

#: The ``data``, ``indices`` and ``indptr`` of ``Codes``, as tensors.
GpuCodes: TypeAlias = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def empty_codes(counts: torch.Tensor, dtype: torch.dtype) -> GpuCodes:
    """Allocate the codes of a batch, given each row's number of entries."""
    indptr = counts.new_zeros(len(counts) + 1, dtype=torch.int32)
    torch.cumsum(counts, 0, dtype=torch.int32, out=indptr[1:])
    size = int(indptr[-1])
    return indptr.new_empty(size, dtype=dtype), indptr.new_empty(size), indptr


def join(parts: Sequence[GpuCodes]) -> GpuCodes:
    """Stack the codes of consecutive batches."""
    if len(parts) == 1:
        return parts[0]
    data, indices, indptrs = zip(*parts, strict=True)
    *starts, size = accumulate(map(len, data), initial=0)
    index = torch.int32 if size < 2**31 else torch.int64
    ends = [own[1:].to(index) + at for own, at in zip(indptrs, starts, strict=True)]
    indptr = torch.cat([indptrs[0][:1], *ends])
    return torch.cat(data), torch.cat(indices).to(index), indptr
