"""An operation's `details`, as the Python SDK reads the operation."""

import base64
from datetime import datetime, timezone
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from itertools import takewhile
from typing import Any

import stellar_sdk as sdk

Fields = dict[str, Any]

ACCOUNT_FLAGS = {
    1: "auth_required",
    2: "auth_revocable",
    4: "auth_immutable",
    8: "auth_clawback_enabled",
}
TRUSTLINE_FLAGS = {1: "authorized", 2: "authorized_to_maintain_liabilities", 4: "clawback_enabled"}


def escaped(text: bytes) -> str:
    doubled = text.replace(b"\\", b"\\\\").replace(b"\0", b"\\x00")
    return doubled.decode(errors="backslashreplace")


def stroops(amount: str) -> str:
    return str(int(Decimal(amount).scaleb(7)))


def account(name: str, muxed: Any) -> Fields:
    if muxed.account_muxed_id is None:
        return {name: muxed.account_id}
    return {
        name: muxed.account_id,
        f"{name}_muxed": muxed.account_muxed,
        f"{name}_muxed_id": str(muxed.account_muxed_id),
    }


def canonical(it: Any) -> str:
    return "native" if it.is_native() else f"{it.code}:{it.issuer}"


@cache
def contract_id(code: str, issuer: Any, passphrase: str) -> Any:
    return sdk.Asset(code, issuer).contract_id(passphrase)


def price(name: str, it: Any) -> Fields:
    rounded = (Decimal(it.n) / it.d).quantize(Decimal("1e-7"), ROUND_HALF_UP)
    return {name: f"{rounded:f}", f"{name}_r": {"n": it.n, "d": it.d}}


def pool(name: str, digits: str) -> Fields:
    return {name: digits, f"{name}_strkey": sdk.StrKey.encode_liquidity_pool(bytes.fromhex(digits))}


def balance(name: str, digits: str) -> Fields:
    strkey = sdk.StrKey.encode_claimable_balance(bytes.fromhex(digits)[3:])
    return {name: digits, f"{name}_strkey": strkey}


def flags(op: Any, names: dict[int, str]) -> Fields:
    fields: Fields = {}
    for name in ("set_flags", "clear_flags"):
        bits = [bit for bit in names if bit & (getattr(op, name) or 0)]
        if bits:
            fields |= {name: bits, f"{name}_s": [names[bit] for bit in bits]}
    return fields


def predicate(it: Any) -> Fields:
    if it.and_predicates or it.or_predicates:
        group = it.and_predicates or it.or_predicates
        return {
            "and" if it.and_predicates else "or": [predicate(group.left), predicate(group.right)]
        }
    if it.not_predicate:
        return {"not": predicate(it.not_predicate)}
    if it.abs_before is not None:
        time = None
        if it.abs_before < 253_402_207_200:
            time = f"{datetime.fromtimestamp(it.abs_before, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
        return {"abs_before": time, "abs_before_epoch": str(it.abs_before)}
    if it.rel_before is not None:
        return {"rel_before": str(it.rel_before)}
    return {"unconditional": True}


def present(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


class Reader:
    """Has a method for each type of operation but a call. `outcome` is None after a failure."""

    def __init__(self, passphrase: str, source: Any, outcome: Any, sponsors: Fields) -> None:
        self.passphrase = passphrase
        self.source = source
        self.outcome = outcome
        self.sponsors = sponsors

    def asset(self, name: str, it: Any) -> Fields:
        key = contract_id(it.code, it.issuer, self.passphrase)
        fields = {f"{name}_type": it.type, f"{name}_contract_id": key}
        if it.is_native():
            return fields
        return fields | {f"{name}_code": it.code, f"{name}_issuer": it.issuer}

    def create_account(self, op: Any) -> Fields:
        own = {"account": op.destination, "starting_balance": stroops(op.starting_balance)}
        return account("funder", self.source) | own

    def payment(self, op: Any) -> Fields:
        parties = account("from", self.source) | account("to", op.destination)
        return parties | self.asset("asset", op.asset) | {"amount": stroops(op.amount)}

    def path(self, op: Any) -> Fields:
        parties = account("from", self.source) | account("to", op.destination)
        assets = self.asset("asset", op.dest_asset) | self.asset("source_asset", op.send_asset)
        return parties | assets | {"path": [self.asset("asset", step) for step in op.path]}

    def path_payment_strict_receive(self, op: Any) -> Fields:
        sent = None
        if self.outcome:
            atoms = [
                it.v0 or it.order_book or it.liquidity_pool for it in self.outcome.success.offers
            ]
            first = takewhile(lambda it: it.asset_bought == op.send_asset.to_xdr_object(), atoms)
            sent = str(
                sum(it.amount_bought.int64 for it in first) if atoms else stroops(op.dest_amount)
            )
        amounts = {"amount": stroops(op.dest_amount), "source_max": stroops(op.send_max)}
        return self.path(op) | amounts | {"source_amount": sent}

    def path_payment_strict_send(self, op: Any) -> Fields:
        received = str(self.outcome.success.last.amount.int64) if self.outcome else None
        amounts = {
            "source_amount": stroops(op.send_amount),
            "destination_min": stroops(op.dest_min),
        }
        return self.path(op) | amounts | {"amount": received}

    def create_passive_sell_offer(self, op: Any) -> Fields:
        assets = self.asset("selling_asset", op.selling) | self.asset("buying_asset", op.buying)
        return assets | price("price", op.price) | {"amount": stroops(op.amount)}

    def manage_sell_offer(self, op: Any) -> Fields:
        return self.create_passive_sell_offer(op) | {"offer_id": str(op.offer_id)}

    manage_buy_offer = manage_sell_offer

    def set_options(self, op: Any) -> Fields:
        return flags(op, ACCOUNT_FLAGS) | present(
            inflation_dest=op.inflation_dest,
            master_key_weight=op.master_weight,
            low_threshold=op.low_threshold,
            med_threshold=op.med_threshold,
            high_threshold=op.high_threshold,
            home_domain=op.home_domain and escaped(op.home_domain.encode()),
            signer_key=op.signer and op.signer.signer_key.encoded_signer_key,
            signer_weight=op.signer and op.signer.weight,
        )

    def change_trust(self, op: Any) -> Fields:
        fields = account("trustor", self.source) | {"limit": stroops(op.limit)}
        if isinstance(op.asset, sdk.LiquidityPoolAsset):
            shares = pool("liquidity_pool_id", op.asset.liquidity_pool_id)
            return fields | shares | {"asset_type": "liquidity_pool_shares"}
        return fields | self.asset("asset", op.asset) | present(trustee=op.asset.issuer)

    def allow_trust(self, op: Any) -> Fields:
        asset = self.asset("asset", sdk.Asset(op.asset_code, self.source.account_id))
        own = {
            "trustor": op.trustor,
            "authorize": op.authorize == 1,
            "authorize_to_maintain_liabilities": op.authorize == 2,
        }
        return asset | account("trustee", self.source) | own

    def account_merge(self, op: Any) -> Fields:
        return account("account", self.source) | account("into", op.destination)

    def inflation(self, _: Any) -> Fields:
        return {}

    restore_footprint = inflation

    def manage_data(self, op: Any) -> Fields:
        value = None if op.data_value is None else base64.b64encode(op.data_value).decode()
        return {"name": escaped(op.data_name.encode()), "value": value}

    def bump_sequence(self, op: Any) -> Fields:
        return {"bump_to": str(op.bump_to)}

    def create_claimable_balance(self, op: Any) -> Fields:
        fields = self.asset("asset", op.asset)
        if self.outcome:
            fields |= balance("balance_id", self.outcome.balance_id.to_xdr_bytes().hex())
        claimants = [
            {"destination": it.destination, "predicate": predicate(it.predicate)}
            for it in op.claimants
        ]
        own = {"asset": canonical(op.asset), "amount": stroops(op.amount), "claimants": claimants}
        return fields | own

    def claim_claimable_balance(self, op: Any) -> Fields:
        return balance("balance_id", op.balance_id) | account("claimant", self.source)

    def begin_sponsoring_future_reserves(self, op: Any) -> Fields:
        self.sponsors[op.sponsored_id] = self.source
        return {"sponsored_id": op.sponsored_id}

    def end_sponsoring_future_reserves(self, _: Any) -> Fields:
        return (
            account("begin_sponsor", self.sponsors[self.source.account_id]) if self.outcome else {}
        )

    def revoke_sponsorship(self, op: Any) -> Fields:
        if op.trustline:
            asset = op.trustline.asset
            holder = {"trustline_account_id": op.trustline.account_id}
            if isinstance(asset, sdk.LiquidityPoolId):
                return holder | pool("trustline_liquidity_pool_id", asset.liquidity_pool_id)
            return holder | {"trustline_asset": canonical(asset)}
        if op.claimable_balance_id:
            return balance("claimable_balance_id", op.claimable_balance_id)
        if op.liquidity_pool_id:
            return pool("liquidity_pool_id", op.liquidity_pool_id)
        return present(
            account_id=op.account_id,
            offer_id=op.offer and str(op.offer.offer_id),
            data_account_id=op.data and op.data.account_id,
            data_name=op.data and op.data.data_name,
            signer_account_id=op.signer and op.signer.account_id,
            signer_key=op.signer and op.signer.signer_key.encoded_signer_key,
        )

    def clawback(self, op: Any) -> Fields:
        taken = self.asset("asset", op.asset) | {"amount": stroops(op.amount)}
        return account("from", op.from_) | taken

    def clawback_claimable_balance(self, op: Any) -> Fields:
        return balance("balance_id", op.balance_id)

    def set_trust_line_flags(self, op: Any) -> Fields:
        return self.asset("asset", op.asset) | flags(op, TRUSTLINE_FLAGS) | {"trustor": op.trustor}

    def liquidity_pool_deposit(self, op: Any) -> Fields:
        prices = price("min_price", op.min_price) | price("max_price", op.max_price)
        amounts = {
            "reserve_a_max_amount": stroops(op.max_amount_a),
            "reserve_b_max_amount": stroops(op.max_amount_b),
        }
        return pool("liquidity_pool_id", op.liquidity_pool_id) | prices | amounts

    def liquidity_pool_withdraw(self, op: Any) -> Fields:
        return pool("liquidity_pool_id", op.liquidity_pool_id) | {
            "reserve_a_min_amount": stroops(op.min_amount_a),
            "reserve_b_min_amount": stroops(op.min_amount_b),
            "shares": stroops(op.amount),
        }

    def extend_footprint_ttl(self, op: Any) -> Fields:
        return {"extend_to": op.extend_to}
