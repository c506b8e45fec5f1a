"""The HTTP server. Responses are never compressed: on loopback that only costs CPU."""

import contextlib
import socketserver
from collections.abc import Generator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from front.body import Body
from front.engine import INSERT_AWAITING_ROWS, Engine
from front.errors import FAILURES, Code, RefusalError, code_of, message_of, status_of
from front.request import Credentials, Options, form_fields, options_of

EXCEPTION_TAG = b"chdbfrontexcepti"
EXCEPTION_TRAILER = b"\r\n__exception__\r\n%b\r\n%b%d %b\r\n__exception__\r\n"


# Not http.server's own class, which looks its host up in DNS when it starts.
class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], engine: Engine, credentials: Credentials) -> None:
        super().__init__(address, Handler)
        self.engine = engine
        self.credentials = credentials


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: a URL may hold a password."""

    def handle(self) -> None:
        # The client left; its statement is cancelled on the way here.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if self.path in ("/", "/ping"):
            self.send_whole(HTTPStatus.OK, b"Ok.\n", {})
        else:
            self.answer({"readonly": b"2"})

    def do_POST(self) -> None:
        self.answer({})

    def answer(self, overrides: Options) -> None:
        body = Body(self.rfile, self.headers)
        try:
            options = options_of(self.path.partition("?")[2], self.headers)
            self.server.credentials.check(options)
            self.execute(options, overrides, body)
        except ConnectionError:
            raise
        except (*FAILURES, OSError) as error:  # such as a full disk under the spool
            body.drain()  # so that the client reads the error, not a reset
            message = message_of(error)
            code = code_of(message)
            self.send_whole(status_of(code), message, {"X-ClickHouse-Exception-Code": str(code)})

    def execute(self, options: Options, overrides: Options, body: Body) -> None:
        pieces = body.decompressed_blocks() if options.get("decompress") == b"1" else body.pieces()
        encoding = self.headers.get("Content-Encoding", "none")
        if self.headers.get_content_type() == "multipart/form-data":
            options |= form_fields(b"".join(pieces), self.headers.get_boundary(""))
        options |= overrides
        sql = options.get("query", b"")
        if insert := INSERT_AWAITING_ROWS.fullmatch(sql):
            self.server.engine.insert(insert, options, pieces, encoding)
            self.send_whole(HTTPStatus.OK, b"", {})
            return
        if encoding != "none":
            raise RefusalError(Code.NOT_IMPLEMENTED, "Only an INSERT's rows may be encoded")
        sql = b"\n".join(filter(None, (sql, b"".join(pieces))))
        if not sql.strip():
            raise RefusalError(Code.SYNTAX_ERROR, "Empty query")
        with contextlib.closing(self.server.engine.query(sql, options)) as blocks:
            self.send_stream(blocks)

    def send_head(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_whole(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        self.send_head(status, headers | {"Content-Length": str(len(body))})
        self.wfile.write(body)

    def send_chunk(self, data: bytes) -> None:
        if data:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def send_stream(self, blocks: Generator[bytes]) -> None:
        first = next(blocks)  # a failure this early still gets a status of its own
        tag = EXCEPTION_TAG.decode()
        self.send_head(
            HTTPStatus.OK, {"Transfer-Encoding": "chunked", "X-ClickHouse-Exception-Tag": tag}
        )
        self.send_chunk(first)
        try:
            for block in blocks:
                self.send_chunk(block)
        except FAILURES as error:
            # As a server does after a 200: a tagged trailer, then a broken stream.
            text = message_of(error)
            self.send_chunk(EXCEPTION_TRAILER % (EXCEPTION_TAG, text, len(text), EXCEPTION_TAG))
            self.close_connection = True
            return
        self.wfile.write(b"0\r\n\r\n")
