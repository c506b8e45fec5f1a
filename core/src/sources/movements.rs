//! Keeps the [movements](crate::movements) of watched assets and accounts.

use crate::{
    decoder::{Admission, Decoder, Needs, Scope, Source, WholeLedger},
    served::ServedTable,
};

pub(super) const SOURCE: Source = Source {
    needs: Needs {
        transactions: true,
        events: Scope::Calls,
        changes: Scope::All,
        ..Needs::NOTHING
    },
    tables: &[ServedTable::Movements],
    watches_accounts: true,
    decoder: || Box::new(Movements),
    ..Source::new(
        ServedTable::Movements.name(),
        1,
        Admission::Watch,
        "Every [movement](movements.md) of a watched asset, and every one from or to a watched \
         account, with its memo: payments, fills, fees and tokens' events. They are derived from \
         transactions and their results, so the export needs no classic events.",
    )
};

struct Movements;

impl Decoder for Movements {
    fn ledger(&self, ledger: &mut WholeLedger) {
        let derived = ledger.movements();
        for movement in &derived.movements {
            let mut parties = [movement.from, movement.to, movement.issuer()].into_iter().flatten();
            if ledger.watches(&movement.asset) || parties.any(|it| ledger.watches_holder(it)) {
                ledger.push_movement(movement);
            }
        }
        for event in &derived.unreadable {
            let mut parties = event.parties.iter();
            if ledger.watches(&event.token) || parties.any(|it| ledger.watches_holder(*it)) {
                ledger.note_unreadable(event);
            }
        }
        ledger.gaps.extend(derived.gaps);
    }
}
