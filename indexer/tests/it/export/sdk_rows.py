"""Prints the rows of `operation_details` and `calls` as the Python SDK reads them, one line each.

Takes a network's passphrase, and a file with the rows of `transactions`.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stellar_sdk as sdk
from sdk_fields import Fields, Reader, escaped, present
from stellar_sdk import scval, xdr
from stellar_sdk.sep.toid import TOID

# Where Horizon does not write `op_` and the end of the XDR's name.
HORIZON = {
    "opNO_ACCOUNT": "op_no_source_account",
    "ALLOW_TRUST_NO_TRUST_LINE": "op_no_trust",
    "CREATE_ACCOUNT_ALREADY_EXIST": "op_already_exists",
    "INVOKE_HOST_FUNCTION_ENTRY_ARCHIVED": "entry_archived",
    "INVOKE_HOST_FUNCTION_INSUFFICIENT_REFUNDABLE_FEE": "insufficient_refundable_fee",
    "INVOKE_HOST_FUNCTION_RESOURCE_LIMIT_EXCEEDED": "resource_limit_exceeded",
    "INVOKE_HOST_FUNCTION_TRAPPED": "function_trapped",
    "MANAGE_BUY_OFFER_NOT_FOUND": "op_offer_not_found",
    "MANAGE_DATA_NAME_NOT_FOUND": "op_data_name_not_found",
    "MANAGE_SELL_OFFER_NOT_FOUND": "op_offer_not_found",
    "PATH_PAYMENT_STRICT_RECEIVE_OFFER_CROSS_SELF": "op_cross_self",
    "PATH_PAYMENT_STRICT_RECEIVE_OVER_SENDMAX": "op_over_source_max",
    "PATH_PAYMENT_STRICT_SEND_OFFER_CROSS_SELF": "op_cross_self",
    "PATH_PAYMENT_STRICT_SEND_UNDER_DESTMIN": "op_under_dest_min",
}


def own_result(result: Any) -> Any:
    return next(it for name, it in vars(result.tr).items() if name != "type" and it is not None)


def result_code(result: Any) -> str:
    if result.tr is None:
        return HORIZON.get(result.code.name, f"op_{result.code.name[2:].lower()}")
    code = own_result(result).code
    prefix = type(code)(0).name.removesuffix("SUCCESS")
    return HORIZON.get(code.name, f"op_{code.name.removeprefix(prefix).lower()}")


def value(it: Any) -> Any:
    kind = it.type.name.removeprefix("SCV_")
    if kind == "VEC":
        return [value(item) for item in it.vec.sc_vec]
    if kind == "MAP":
        pairs = [[value(entry.key), value(entry.val)] for entry in it.map.sc_map]
        has_names = all(type(key) in (str, int) for key, _ in pairs)
        return {str(key): item for key, item in pairs} if has_names else pairs
    if kind == "STRING":
        return escaped(it.str.sc_string)
    native = scval.to_native(it)
    if kind in ("VOID", "BOOL", "U32", "I32"):
        return native
    if kind == "ADDRESS":
        return native.address
    if kind == "BYTES":
        return native.hex()
    return {"xdr": it.to_xdr()} if native is it else str(native)


def target(function: Any, passphrase: str) -> Fields:
    fields: Fields = dict.fromkeys(["contract", "function", "args", "wasm_hash"])
    if call := function.invoke_contract:
        return fields | {
            "kind": "invoke_contract",
            "contract": sdk.Address.from_xdr_sc_address(call.contract_address).address,
            "function": call.function_name.sc_symbol.decode(),
            "args": [value(arg) for arg in call.args],
        }
    if function.wasm is not None:
        return fields | {
            "kind": "upload_wasm",
            "wasm_hash": hashlib.sha256(function.wasm).hexdigest(),
        }
    create = function.create_contract or function.create_contract_v2
    network = xdr.Hash(sdk.Network(passphrase).network_id())
    preimage = xdr.HashIDPreimage(
        xdr.EnvelopeType.ENVELOPE_TYPE_CONTRACT_ID,
        contract_id=xdr.HashIDPreimageContractID(network, create.contract_id_preimage),
    )
    fields["contract"] = sdk.StrKey.encode_contract(
        hashlib.sha256(preimage.to_xdr_bytes()).digest()
    )
    fields["wasm_hash"] = create.executable.wasm_hash and create.executable.wasm_hash.hash.hex()
    if function.create_contract:
        return fields | {"kind": "create_contract"}
    return fields | {
        "kind": "create_contract_v2",
        "args": [value(it) for it in create.constructor_args],
    }


def authorizer(entry: Any, source: Any) -> Any:
    signed = entry.credentials.address
    return sdk.Address.from_xdr_sc_address(signed.address).address if signed else source.account_id


def resources(data: Any) -> Fields:
    return {
        "instructions": data.resources.instructions.uint32,
        "disk_read_bytes": data.resources.disk_read_bytes.uint32,
        "write_bytes": data.resources.write_bytes.uint32,
        "read_only_entries": len(data.resources.footprint.read_only),
        "read_write_entries": len(data.resources.footprint.read_write),
        "resource_fee": str(data.resource_fee.int64),
    }


def rows(row: Fields, passphrase: str) -> Iterator[tuple[str, Fields]]:
    envelope = sdk.parse_transaction_envelope_from_xdr(row["envelope_xdr"], passphrase)
    outer = envelope.transaction
    is_bump = isinstance(outer, sdk.FeeBumpTransaction)
    tx = outer.inner_transaction_envelope.transaction if is_bump else outer
    outcome = xdr.TransactionResult.from_xdr(row["result_xdr"]).result
    if outcome.inner_result_pair:
        outcome = outcome.inner_result_pair.result.result
    successful = outcome.code.name == "txSUCCESS"
    sponsors: Fields = {}
    for index, op in enumerate(tx.operations):
        source = op.source or tx.source
        result = outcome.results[index] if outcome.results else None
        shared = {
            "operation_id": str(TOID(row["ledger"], row["tx_index"] + 1, index + 1).to_int64()),
            "tx_hash": envelope.hash_hex(),
            "op_index": index,
            "source_account": source.account_id,
            "successful": successful,
            "tx_result_code": f"tx_{outcome.code.name[2:].lower()}",
            "result_code": result and result_code(result),
        }
        op_type = op._XDR_OPERATION_TYPE.name.lower()
        if op_type == "invoke_host_function":
            call = target(op.host_function, passphrase)
            details = present(
                type=call["kind"],
                contract_id=call["contract"],
                function_name=call["function"],
                contract_code_hash=call["wasm_hash"],
            )
            returned = row["return_value_xdr"]
            call |= {
                "authorizers": [authorizer(entry, source) for entry in op.auth],
                "return_value": returned and value(xdr.SCVal.from_xdr(returned)),
                "fee_account": outer.fee_source.account_id if is_bump else None,
                "max_fee": str(outer.fee),
            }
            yield "calls", shared | call | resources(tx.soroban_data)
        else:
            reader = Reader(
                passphrase, source, own_result(result) if successful else None, sponsors
            )
            details = getattr(reader, op_type)(op)
        own = {"op_type": op_type, "source_account_muxed": source.account_muxed, "details": details}
        yield "operation_details", shared | own


def main() -> None:
    tables: dict[str, list[Fields]] = {"operation_details": [], "calls": []}
    for line in Path(sys.argv[2]).read_text().splitlines():
        for table, row in rows(json.loads(line), sys.argv[1]):
            tables[table].append(row)
    for found in tables.values():
        print(json.dumps(found))


main()
