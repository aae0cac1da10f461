"""Decompressing and decoding the files that are read in full."""

from pathlib import Path

import pyarrow as pa

from huberfit._tables import bgzip
from huberfit._utils.output_files import PathLike

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def read_bytes(path: PathLike) -> bytes:
    """Return the content of a file, decompressed if it is gzip or Zstandard."""
    data = Path(path).read_bytes()
    if not data.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        return data
    bgzip.check_eof_marker(path, data, data)
    compression = "gzip" if data.startswith(GZIP_MAGIC) else "zstd"
    try:
        return bytes(pa.input_stream(pa.py_buffer(data), compression=compression).read())
    except (OSError, pa.ArrowInvalid) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from error


def convert_to_utf8(data: bytes) -> bytes:
    """Decode by the byte-order mark, or else as UTF-8, or else as Windows-1252."""
    if data.isascii():  # saves the import and two copies
        return data
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return (text or "").encode()


def read_text(path: PathLike) -> str:
    return convert_to_utf8(read_bytes(path)).decode()
