//! What tokens say of themselves in their instance entries.

use bytes::Bytes;
use stellar_xdr::ScValType;

use crate::{
    decoder::{Admission, Decoder, Needs, Scope, Source, WholeLedger},
    lake::EntryChangeRow,
    served::{ServedTable, TokenRow},
    token::Metadata,
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::Calls, ..Needs::NOTHING },
    tables: &[ServedTable::Tokens],
    decoder: || Box::new(Tokens),
    ..Source::new(
        ServedTable::Tokens.name(),
        1,
        Admission::Ledger,
        "Each [token's](prices.md#tokens) decimals, symbol and name, whenever a ledger creates, \
         changes or restores its instance entry. It reads the layouts of the Soroban SDK and of \
         OpenZeppelin. A transfer seldom writes the instance, so a range may never show it.",
    )
};

/// In a key of contract data, the type of its value follows the entry's type and the contract.
const KEY_TYPE_AT: usize = 40;

struct Tokens;

impl Decoder for Tokens {
    fn ledger(&self, ledger: &mut WholeLedger) {
        let limits = ledger.context.limits;
        let read = |entry: Option<&Bytes>| Metadata::of_instance(entry?, &limits);
        for (first, last) in ledger.changed_entries(is_instance) {
            let Some(asset) = first.contract else { continue };
            let found = read(last.after_xdr.as_ref());
            if found.is_some() || read(first.before_xdr.as_ref()).is_some() {
                let (layout, metadata) = found.unzip();
                let Metadata { decimals, symbol, name } = metadata.unwrap_or_default();
                ledger.push(first.position, 0, TokenRow { asset, decimals, symbol, name, layout });
            }
        }
    }
}

fn is_instance(row: &EntryChangeRow) -> bool {
    let tag = (ScValType::LedgerKeyContractInstance as i32).to_be_bytes();
    row.key_xdr.get(KEY_TYPE_AT..).is_some_and(|key| key.starts_with(&tag))
}
