"""Sparse codes on the GPU: ``Codes`` whose three arrays are tensors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from ..codes import Codes


def empty_codes(counts: torch.Tensor, dtype: torch.dtype) -> Any:
    """Return room for the codes of a batch whose rows have so many entries."""
    indptr: Any = counts.new_zeros(len(counts) + 1, dtype=torch.int32)
    torch.cumsum(counts, 0, dtype=torch.int32, out=indptr[1:])
    size = int(indptr[-1])
    return Codes(indptr.new_empty(size, dtype=dtype), indptr.new_empty(size), indptr)


def join(parts: Sequence[Any]) -> Any:
    """Stack the codes of consecutive batches."""
    if len(parts) == 1:
        return parts[0]
    data, indices, indptrs = zip(*parts, strict=True)
    *starts, size = accumulate(map(len, data), initial=0)
    index = torch.int32 if size < 2**31 else torch.int64
    ends = [own[1:].to(index) + at for own, at in zip(indptrs, starts, strict=True)]
    indptr = torch.cat([indptrs[0][:1], *ends])
    return Codes._make((torch.cat(data), torch.cat(indices).to(index), indptr))
