"""What a request asks for. Its bytes reach the engine unchanged, UTF-8 or not."""

import base64
import hmac
import re
from dataclasses import dataclass
from email.message import Message
from urllib.parse import parse_qsl

from front.errors import Code, RefusalError

Options = dict[str, bytes]

PARAMETER_PREFIX = "param_"
OPTION_BY_HEADER = {
    "X-ClickHouse-Database": "database",
    "X-ClickHouse-Format": "default_format",
    "X-ClickHouse-User": "user",
    "X-ClickHouse-Key": "password",
}
UNSUPPORTED = {"compress", "role", "session_id"}
NOT_SETTINGS = {
    *OPTION_BY_HEADER.values(),
    *("query", "decompress", "wait_end_of_query", "query_id", "quota_key", "buffer_size"),
}
# Where the embedded engine's defaults differ from a server's.
SERVER_DEFAULTS = {"implicit_select": b"0", "allow_introspection_functions": b"0"}


@dataclass(frozen=True)
class Credentials:
    user: bytes
    password: bytes

    def check(self, options: Options) -> None:
        user = hmac.compare_digest(options.get("user", b""), self.user)
        password = hmac.compare_digest(options.get("password", b""), self.password)
        if not (user and password):
            raise RefusalError(
                Code.AUTHENTICATION_FAILED,
                "Authentication failed: password is incorrect, or there is no user with such name",
            )


def options_of(query_string: str, headers: Message) -> Options:
    # Latin-1 maps bytes to characters one to one, and is how the server has read the head.
    pairs = parse_qsl(query_string, keep_blank_values=True, encoding="latin-1")
    pairs += [(key, headers[name]) for name, key in OPTION_BY_HEADER.items() if name in headers]
    options = {key: value.encode("latin-1") for key, value in pairs}
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            options["user"], _, options["password"] = base64.b64decode(token).partition(b":")
        except ValueError as error:
            raise RefusalError(Code.AUTHENTICATION_FAILED, "Invalid Authorization") from error
    return options


def form_fields(body: bytes, boundary: str) -> Options:
    fields = {}
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode("latin-1"))[1:-1]:
        head, _, value = part.partition(b"\r\n\r\n")
        name = re.search(rb'\bname="([^"]*)"', head)
        if not name or b"filename=" in head:
            raise RefusalError(Code.NOT_IMPLEMENTED, "A form may hold only named fields")
        fields[name[1].decode("latin-1")] = value
    return fields


def settings_of(options: Options) -> Options:
    if unsupported := sorted(UNSUPPORTED & options.keys()):
        raise RefusalError(Code.NOT_IMPLEMENTED, f"The local server does not take {unsupported}")
    return SERVER_DEFAULTS | {
        key: value
        for key, value in options.items()
        if key not in NOT_SETTINGS and not key.startswith(PARAMETER_PREFIX)
    }


def parameters_of(options: Options) -> dict[str, str]:
    return {
        key.removeprefix(PARAMETER_PREFIX): parameter_text(value)
        for key, value in options.items()
        if key.startswith(PARAMETER_PREFIX)
    }


def parameter_text(value: bytes) -> str:
    """The binding takes only text, so other bytes go as the escapes that the engine reads."""
    # Before such a byte a backslash stands for itself, and must not swallow the new escape.
    value = re.sub(rb"\\([\x80-\xff])|\\.", lambda m: b"\\" + m[0] if m[1] else m[0], value)
    return value.decode(errors="backslashreplace")
