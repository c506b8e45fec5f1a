//! Movements, on real ledgers and on made ones.

mod corpus;
mod made;
mod tokens;

use ledgerproof_core::{
    Limits, Network,
    lake::LakeLedger,
    movements::{self, Derived, Deriver, Transaction},
};

use crate::support::decode;

fn whole(ledger: &LakeLedger, network: &Network) -> Derived {
    movements::of_ledger(ledger, network, &Limits::default())
}

/// A ledger's transactions as a history archive has them.
fn hashed_parts(ledger: &LakeLedger) -> impl Iterator<Item = Transaction<'_>> {
    let protocol = movements::applied_protocol(&decode(&ledger.head.header_xdr));
    ledger.transactions.iter().map(move |tx| {
        let (envelope, result) = (&tx.envelope_xdr, &tx.result_xdr);
        Transaction::hashed(tx.ledger, protocol, tx.tx_index, tx.tx_hash, envelope, result)
    })
}

fn derive<'a>(txs: impl IntoIterator<Item = Transaction<'a>>, network: &Network) -> Derived {
    let mut deriver = Deriver::new(network, &Limits::default());
    let mut out = Derived::default();
    for tx in txs {
        deriver.transaction(&tx, &mut out);
    }
    out
}
