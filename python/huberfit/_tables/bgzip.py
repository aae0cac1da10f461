"""BGZF files: gzip in small members that state their sizes (SAM specification, section 4.1)."""

import struct
from collections.abc import Buffer, Iterator
from typing import BinaryIO

# The empty member that ends every complete file.
EOF_MARKER = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_HEADER_SIZE = 18
_TRAILER_SIZE = 8
_MAX_TEXT_SIZE = 0xFF00  # so that an incompressible member still fits in 64 KiB


def is_bgzip(head: bytes) -> bool:
    return head[:4] == EOF_MARKER[:4] and head[12:14] == b"BC"


def check_eof_marker(source: object, head: bytes, tail: bytes) -> None:
    """Detect a file truncated between two members, which is still valid gzip.

    `head` and `tail` hold at least the first and the last len(EOF_MARKER) bytes of the file.
    """
    if is_bgzip(head) and not tail.endswith(EOF_MARKER):
        raise ValueError(f"{source} is truncated: it lacks the block that ends a bgzip file")


def iter_members(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Yield the uncompressed size and the file offset of each member."""
    offset = file.seek(0)
    while is_bgzip(header := file.read(_HEADER_SIZE)):
        end = offset + max(int.from_bytes(header[-2:], "little") + 1, _HEADER_SIZE)
        file.seek(end - 4)
        yield int.from_bytes(file.read(4), "little"), offset
        offset = end


def compress_members(text: Buffer) -> bytes:
    """Compress `text` to BGZF members, without the EOF marker."""
    from isal import isal_zlib

    view, parts = memoryview(text).cast("B"), []
    for start in range(0, len(view), _MAX_TEXT_SIZE):
        data = view[start : start + _MAX_TEXT_SIZE]
        deflated = isal_zlib.compress(data, level=1, wbits=-15)
        size = struct.pack("<H", _HEADER_SIZE + len(deflated) + _TRAILER_SIZE - 1)
        trailer = struct.pack("<II", isal_zlib.crc32(data), len(data))
        parts += [EOF_MARKER[: _HEADER_SIZE - 2], size, deflated, trailer]
    return b"".join(parts)
