"""Failures, worded and numbered as a ClickHouse server has them."""

import re
from enum import IntEnum
from http import HTTPStatus

# The binding raises the second when the engine's message quotes bytes that are not UTF-8.
FAILURES = (RuntimeError, UnicodeDecodeError)
# The binding wraps the engine's exception in another with the same code.
WRAPPED = re.compile(rb"Code: \d+\. DB::Exception: (Code: \d+\. .*)\. \(\w+\)", re.DOTALL)


class Code(IntEnum):
    CANNOT_READ_ALL_DATA = 33
    BAD_ARGUMENTS = 36
    UNKNOWN_FUNCTION = 46
    UNKNOWN_IDENTIFIER = 47
    NOT_IMPLEMENTED = 48
    UNKNOWN_TABLE = 60
    SYNTAX_ERROR = 62
    UNKNOWN_DATABASE = 81
    UNKNOWN_COMPRESSION_METHOD = 89
    UNKNOWN_SETTING = 115
    CANNOT_DECOMPRESS = 271
    AUTHENTICATION_FAILED = 516
    UNKNOWN_EXCEPTION = 1002


STATUS_BY_CODE: dict[int, HTTPStatus] = {
    Code.BAD_ARGUMENTS: HTTPStatus.BAD_REQUEST,
    Code.SYNTAX_ERROR: HTTPStatus.BAD_REQUEST,
    Code.UNKNOWN_FUNCTION: HTTPStatus.NOT_FOUND,
    Code.UNKNOWN_IDENTIFIER: HTTPStatus.NOT_FOUND,
    Code.UNKNOWN_TABLE: HTTPStatus.NOT_FOUND,
    Code.UNKNOWN_DATABASE: HTTPStatus.NOT_FOUND,
    Code.UNKNOWN_SETTING: HTTPStatus.NOT_FOUND,
    Code.NOT_IMPLEMENTED: HTTPStatus.NOT_IMPLEMENTED,
    Code.AUTHENTICATION_FAILED: HTTPStatus.FORBIDDEN,
}


class RefusalError(RuntimeError):
    """A failure that the front finds, not the engine."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(f"Code: {code.value}. DB::Exception: {message}. ({code.name})")


def message_of(error: Exception) -> bytes:
    message = error.object if isinstance(error, UnicodeDecodeError) else str(error).encode()
    wrapped = WRAPPED.fullmatch(message)
    return (wrapped[1] if wrapped else bytes(message)) + b"\n"


def code_of(message: bytes) -> int:
    match = re.search(rb"Code: (\d+)", message)
    return int(match[1]) if match else Code.UNKNOWN_EXCEPTION.value


def status_of(code: int) -> HTTPStatus:
    return STATUS_BY_CODE.get(code, HTTPStatus.INTERNAL_SERVER_ERROR)
