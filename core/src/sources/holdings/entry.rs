//! Reads a changed entry's balances, decoding no more of it than they need.

use stellar_xdr::{LedgerEntry, LedgerKey};

use super::balance::{Balance, balances, of_account, of_trustline};
use crate::{decoder::WholeLedger, lake::EntryChangeRow, served::HeldIn};

/// Where a contract's key `["Balance", holder]` has its first item's text.
const KEY_TEXT_AT: usize = 60;

/// An entry is the ledger that last changed it, then its key, and then its other fields.
const KEY_AT: usize = 4;

/// Most of a ledger's contract data is large, and no balance.
pub(in crate::sources) fn may_hold_balance(row: &EntryChangeRow) -> bool {
    match HeldIn::named(&row.entry_type) {
        Some(HeldIn::ContractData) => {
            row.key_xdr.get(KEY_TEXT_AT..).is_some_and(|text| text.starts_with(b"Balance"))
        }
        other => other.is_some(),
    }
}

/// `entry` is a state of the entry that `row` changes.
pub(super) fn read(
    row: &EntryChangeRow,
    entry: &[u8],
    ledger: &WholeLedger,
) -> Option<Vec<Balance>> {
    if !matches!(HeldIn::named(&row.entry_type)?, HeldIn::Account | HeldIn::Trustline) {
        return Some(balances(ledger.decode::<LedgerEntry>(entry)?.data));
    }
    // In these two the balance follows the key.
    let amount = i64::from_be_bytes(*entry.get(KEY_AT + row.key_xdr.len()..)?.first_chunk()?);
    let balance = match ledger.decode(&row.key_xdr)? {
        LedgerKey::Account(key) => of_account(&key.account_id, amount),
        LedgerKey::Trustline(key) => of_trustline(&key.account_id, key.asset, amount)?,
        _ => return None,
    };
    Some(vec![balance])
}
