//! Derives a transaction's movements with and without what no hash covers.

use super::{Basis, CheckedRow, rows::Derived};
use crate::{
    Limits, Network,
    lake::{Evidence, LakeLedger},
    movements::{self, Deriver, Kind, Movement, Transaction},
    xdr,
};

impl Derived {
    /// A movement is proven only if the hashed bytes alone give it, in the same place. `ledger`
    /// holds the rows of one transaction.
    pub(super) fn add_movements(
        &mut self,
        ledger: &LakeLedger,
        network: &Network,
        limits: &Limits,
    ) {
        let hashed = from_hashed_bytes(ledger, network, limits);
        let exported = movements::of_ledger(ledger, network, limits);
        // A refund that the result leaves out is in changes that no proof has.
        let is_known =
            |it: &&Movement| it.kind != Kind::Fee || it.basis == movements::Basis::Hashed;
        for movement in exported.movements.iter().filter(is_known) {
            let is_proven = movement.evidence == Evidence::Proven
                && matches!(movement.basis, movements::Basis::Hashed | movements::Basis::Call)
                && hashed.movements.contains(movement);
            let basis = if is_proven { Basis::Ledger } else { Basis::Uncommitted };
            let row = CheckedRow::new(&movement.row(ledger.head.closed_at), vec![basis]);
            self.rows.push(CheckedRow { asset_name: movement.classic.clone(), ..row });
        }
        self.gaps.extend(hashed.gaps.iter().map(|gap| match gap.op_index {
            Some(index) => format!("operation {index}: {}", gap.lacks),
            None => format!("the fee: {}", gap.lacks),
        }));
    }
}

fn from_hashed_bytes(
    ledger: &LakeLedger,
    network: &Network,
    limits: &Limits,
) -> movements::Derived {
    let mut derived = movements::Derived::default();
    let (Some(tx), Ok(header)) =
        (ledger.transactions.first(), xdr::decode(&ledger.head.header_xdr, limits))
    else {
        return derived;
    };
    let protocol = movements::applied_protocol(&header);
    let mut hashed = Transaction::hashed(
        tx.ledger,
        protocol,
        tx.tx_index,
        tx.tx_hash,
        &tx.envelope_xdr,
        &tx.result_xdr,
    );
    if ledger.events.iter().all(|event| event.evidence != Evidence::Unproven) {
        hashed.events = Some(&ledger.events);
    }
    Deriver::new(network, limits).transaction(&hashed, &mut derived);
    derived
}
