"""Pages through a ledger's events with the Python SDK, and fetches the last one's transaction.

Usage: python rpc_client.py URL LEDGER. It prints what ci/rpc-client does.
"""

import sys

from stellar_sdk import SorobanServer, parse_transaction_envelope_from_xdr, xdr

PAGE = 250


def main() -> None:
    server = SorobanServer(sys.argv[1])
    ledger = int(sys.argv[2])

    page = server.get_events(start_ledger=ledger, limit=PAGE)
    last_hash = ""
    while page.events:
        for event in page.events:
            last_hash = event.transaction_hash
            print(event.id, last_hash, event.contract_id, *event.topic, event.value)
        page = server.get_events(cursor=page.cursor, limit=PAGE)

    tx = server.get_transaction(last_hash)
    envelope = parse_transaction_envelope_from_xdr(tx.envelope_xdr, server.get_network().passphrase)
    xdr.TransactionMeta.from_xdr(tx.result_meta_xdr)
    print("transaction", envelope.hash_hex(), tx.status.value, tx.ledger)

    transactions = len(server.get_transactions(start_ledger=ledger).transactions)
    ledgers = len(server.get_ledgers(start_ledger=ledger).ledgers)
    latest = server.get_latest_ledger().sequence
    print(f"{transactions} transactions, {ledgers} ledgers, latest {latest}")


if __name__ == "__main__":
    main()
