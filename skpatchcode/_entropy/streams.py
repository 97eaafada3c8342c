"""Arrays of integers as bytes: symbols in zlib's Huffman codes, then plain bits.

A ``Reader`` must be called in the same order as the ``Writer``, and with the lengths.
"""

import zlib

import numpy as np

# A Huffman table costs some 30 bytes, so shorter arrays share one with the next.
_MIN_BLOCK = 300


class Writer:
    """Collects arrays of integers."""

    def __init__(self) -> None:
        self._deflate = zlib.compressobj(
            9, wbits=-15, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY
        )
        self._blocks: list[bytes] = []
        self._n_pending = 0
        self._bits = [np.empty(0, np.uint8)]

    def symbols(self, values: np.ndarray) -> None:
        """Write numbers below 256, in a Huffman code that is fitted to them."""
        self._blocks.append(self._deflate.compress(values.astype(np.uint8).tobytes()))
        self._n_pending += values.size
        if self._n_pending >= _MIN_BLOCK:
            self._blocks.append(self._deflate.flush(zlib.Z_BLOCK))
            self._n_pending = 0

    def bits(self, values: np.ndarray, widths: np.ndarray) -> None:
        """Write the low ``widths`` bits of each number, one bit plane at a time."""
        for place in range(widths.max(initial=0)):
            kept = widths > place
            values, widths = values[kept], widths[kept]
            self._bits.append((values >> place & 1).astype(np.uint8))

    def integers(self, values: np.ndarray) -> None:
        """Write numbers from 0 to 2**53: their lengths, and all bits but the top."""
        values = np.ravel(values).astype(np.int64)
        lengths = bit_lengths(values)
        self.symbols(lengths)
        self.bits(values, lengths - 1)

    def finish(self) -> bytes:
        """Return all that was written."""
        plain = np.packbits(np.concatenate(self._bits)).tobytes()
        return b"".join([*self._blocks, self._deflate.flush(), plain])


class Reader:
    """Gives back what a :class:`Writer` collected."""

    def __init__(self, data: bytes) -> None:
        inflate = zlib.decompressobj(-15)
        # A Huffman code spends at least a bit on a symbol.
        symbols = inflate.decompress(data, 8 * len(data) + 1)
        if not inflate.eof:
            raise ValueError("its codes are truncated, or inflate more than is valid")
        self._rest = {
            "symbols": np.frombuffer(symbols, np.uint8),
            "bits": np.unpackbits(np.frombuffer(inflate.unused_data, np.uint8)),
        }

    def symbols(self, count: int) -> np.ndarray:
        """Read numbers below 256."""
        return self._take("symbols", count)

    def bits(self, widths: np.ndarray) -> np.ndarray:
        """Read numbers of these widths."""
        values, places = np.zeros(len(widths), np.int64), np.arange(len(widths))
        for place in range(widths.max(initial=0)):
            places = places[widths[places] > place]
            values[places] |= self._take("bits", len(places)) << place
        return values

    def with_lengths(self, lengths: np.ndarray) -> np.ndarray:
        """Read numbers of these lengths in bits, whose top bit was left out."""
        if lengths.max(initial=0) > 53:
            raise ValueError("its codes hold a number of over 53 bits")
        return self.bits(lengths - 1) | 1 << lengths >> 1

    def integers(self, count: int) -> np.ndarray:
        """Read numbers from 0 to 2**53."""
        return self.with_lengths(self.symbols(count))

    def _take(self, kind: str, count: int) -> np.ndarray:
        rest = self._rest[kind]
        if not 0 <= count <= len(rest):
            raise ValueError("its codes end too early")
        self._rest[kind] = rest[count:]
        return rest[:count].astype(np.int64)


def bit_lengths(values: np.ndarray) -> np.ndarray:
    """Return ``int.bit_length`` of numbers below 2**53."""
    return np.frexp(values)[1].astype(np.int64)
