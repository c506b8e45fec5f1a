"""Reads a request's body: HTTP's framing, then ClickHouse's."""

import re
import struct
from collections.abc import Iterator
from email.message import Message
from io import BufferedIOBase

import lz4.block
import zstandard

from front.errors import Code, RefusalError

PIECE = 1 << 20
# A checksum, which loopback makes needless; the method; the sizes with and without compression.
BLOCK_HEADER = struct.Struct("<16xBII")
CHECKSUM_SIZE = 16
MAX_BLOCK_SIZE = 1 << 30  # a server's own limit
METHOD_NONE, METHOD_LZ4, METHOD_ZSTD = 0x02, 0x82, 0x90


class Body:
    """Raises ConnectionError where the body ends early, so that no part passes for the whole."""

    def __init__(self, stream: BufferedIOBase, headers: Message) -> None:
        self.stream = stream
        self.more_chunks = headers.get("Transfer-Encoding", "").lower() == "chunked"
        length = "0" if self.more_chunks else headers.get("Content-Length", "0").strip()
        if not length.isdecimal():
            raise ConnectionAbortedError
        self.left = int(length)

    def read(self, size: int) -> bytes:
        """Returns `size` bytes, or fewer at the end."""
        pieces = []
        while size and (self.left or self.open_chunk()):
            if not (piece := self.stream.read(min(size, self.left))):
                raise ConnectionAbortedError
            pieces.append(piece)
            size -= len(piece)
            self.left -= len(piece)
            if self.more_chunks and not self.left:
                self.close_chunk()
        return b"".join(pieces)

    def open_chunk(self) -> bool:
        if not self.more_chunks:
            return False
        if not (size := re.fullmatch(rb"([0-9a-fA-F]+)(;.*)?\r\n", self.stream.readline(256))):
            raise ConnectionAbortedError
        self.left = int(size[1], 16)
        if not self.left:
            self.more_chunks = False
            self.close_chunk()
        return self.more_chunks

    def close_chunk(self) -> None:
        if self.stream.read(2) != b"\r\n":
            raise ConnectionAbortedError

    def pieces(self) -> Iterator[bytes]:
        while piece := self.read(PIECE):
            yield piece

    def decompressed_blocks(self) -> Iterator[bytes]:
        """Undoes the framing that `decompress=1` announces."""
        while header := self.read(BLOCK_HEADER.size):
            method, framed_size, size = BLOCK_HEADER.unpack(whole(header, BLOCK_HEADER.size))
            packed_size = CHECKSUM_SIZE + framed_size - BLOCK_HEADER.size
            if packed_size < 0 or max(packed_size, size) > MAX_BLOCK_SIZE:
                raise RefusalError(Code.CANNOT_DECOMPRESS, "Impossible size of compressed block")
            yield whole(decompress(method, whole(self.read(packed_size), packed_size), size), size)

    def drain(self) -> None:
        for _ in self.pieces():
            pass


def whole(data: bytes, size: int) -> bytes:
    if len(data) != size:
        raise RefusalError(Code.CANNOT_READ_ALL_DATA, "Truncated compressed block")
    return data


def decompress(method: int, packed: bytes, size: int) -> bytes:
    try:
        if method == METHOD_LZ4:
            packed = lz4.block.decompress(packed, uncompressed_size=size)
        elif method == METHOD_ZSTD:
            packed = zstandard.decompress(packed, max_output_size=size)
        elif method != METHOD_NONE:
            raise RefusalError(Code.UNKNOWN_COMPRESSION_METHOD, f"Unknown method {method:#x}")
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise RefusalError(Code.CANNOT_DECOMPRESS, f"Cannot decompress: {error}") from error
    return packed
