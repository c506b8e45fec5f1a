"""Runs statements on the embedded engine, steering round the faults of its binding."""

import os
import re
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

# The raw binding: the public wrapper drops the header of an empty streamed result.
from chdb import _chdb

from front.errors import Code, RefusalError
from front.request import Options, parameters_of, settings_of

Connection = Any  # the binding ships no types

NAMES_AND_TYPES = "RowBinaryWithNamesAndTypes"
# The engine formats each streamed block as a whole document, so only formats whose documents
# can be joined are streamed. Others are buffered.
JOINABLE = {NAMES_AND_TYPES, "RowBinary", "Native", "TabSeparated", "TSV", "CSV", "JSONEachRow"}
FORMAT_CLAUSE = re.compile(rb"\bFORMAT\s+\w", re.IGNORECASE)
INSERT_AWAITING_ROWS = re.compile(
    rb"\s*(?P<target>INSERT\s(?:(?!\sSELECT\s).)*?)"
    rb"(?P<rest>(?:\sSETTINGS\s.*)?\sFORMAT\s+\w+)\s*",
    re.IGNORECASE | re.DOTALL,
)


class Engine:
    def __init__(self, data: Path) -> None:
        # Addressed as ".", since the binding would read options out of a "?" in the path.
        data.mkdir(parents=True, exist_ok=True)
        os.chdir(data)
        # The engine, and so its background merges, lives while any connection is open.
        self.anchor: Connection = _chdb.connect(".")

    @contextmanager
    def session(self, options: Options) -> Iterator[Connection]:
        """A connection for one statement, so that no setting outlives it."""
        database = quote(options.get("database") or b"default", b"`")
        settings = b", ".join(
            quote(name.encode("latin-1"), b"`") + b" = " + quote(value, b"'")
            for name, value in settings_of(options).items()
        )
        with closing(_chdb.connect(".")) as connection:
            connection.query(b"USE %b; SET %b" % (database, settings))
            yield connection

    def insert(
        self, statement: re.Match[bytes], options: Options, rows: Iterable[bytes], encoding: str
    ) -> None:
        """Spools the rows to a nameless file, and inserts from there.

        The binding's streaming insert reports success when its last block fails to be written.
        So an aborted body inserts nothing here, whereas a server keeps its full blocks.
        """
        with self.session(options) as connection, tempfile.TemporaryFile(dir=".") as spool:
            spool.writelines(rows)
            spool.seek(0)
            compression = quote(encoding.encode("latin-1"), b"'")
            source = b" FROM INFILE '/dev/fd/%d' COMPRESSION %b" % (spool.fileno(), compression)
            sql = statement["target"] + source + statement["rest"]
            connection.query(sql, params=parameters_of(options))

    def query(self, sql: bytes, options: Options) -> Generator[bytes]:
        """Yields the result in at least one block. Closing the generator cancels the query."""
        output = options.get("default_format", b"TabSeparated").decode("latin-1")
        parameters = parameters_of(options)
        buffered = options.get("wait_end_of_query") == b"1" or FORMAT_CLAUSE.search(sql)
        with self.session(options) as connection:
            if b";" in sql and connection.classify_query(sql)["statement_count"] > 1:
                raise RefusalError(Code.SYNTAX_ERROR, "Multi-statements are not allowed")
            streamed = output in JOINABLE and not buffered
            if streamed and (stream := open_stream(connection, sql, output, parameters)):
                yield from blocks_of(connection, stream, output)
            else:
                yield connection.query(sql, output, params=parameters).bytes()


def quote(text: bytes, mark: bytes) -> bytes:
    return mark + text.replace(b"\\", b"\\\\").replace(mark, b"\\" + mark) + mark


def open_stream(connection: Connection, sql: bytes, output: str, parameters: dict[str, str]) -> Any:
    """Returns None for a statement that the engine does not stream, such as DDL."""
    try:
        return connection.send_query(sql, output, params=parameters)
    except RuntimeError as error:
        if "Streaming query is not supported" in str(error):
            return None
        raise


def blocks_of(connection: Connection, stream: Any, output: str) -> Iterator[bytes]:
    result = connection.streaming_fetch_result(stream)
    block = result.bytes()
    while result.rows_read():
        try:
            yield block
        except GeneratorExit:
            connection.streaming_cancel_query(stream)
            raise
        result = connection.streaming_fetch_result(stream)
        block = result.bytes()
        if block and output == NAMES_AND_TYPES:
            block = block[header_length(block) :]
    yield block


def header_length(block: bytes) -> int:
    """The length of the column names and types that the engine repeats in every block."""
    columns, at = read_varint(block, 0)
    for _ in range(2 * columns):
        length, at = read_varint(block, at)
        at += length
    return at


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | data[at] << shift, at + 1
