//! Faults by a forger who knows the lake, and makes the counts and the digest fit.

use bytes::Bytes;
use ledgerproof_core::{
    Address, ContractId, Timestamp,
    lake::{EventRow, Evidence, LakeLedger},
};
use ledgerproof_report::Storage;

use super::{FIRST, LEDGERS, Trial};
use crate::support::{forged, lake_rows};

type Forgery = (&'static str, fn(&mut LakeLedger));

/// What the header commits to, and the columns that follow from it.
const AGAINST_HASHES: &[Forgery] = &[
    ("the header", |it| flip(&mut it.head.header_xdr, 5)),
    ("the close time", |it| it.head.closed_at = Timestamp::from_seconds(1_700_000_000)),
    ("the count of trades", |it| it.head.classic_trade_count += 1),
    ("the set's frame", |it| flip(&mut it.head.tx_set_frame, 1)),
    ("an envelope", |it| flip(&mut it.transactions[0].envelope_xdr, 8)),
    ("an envelope's place", |it| it.transactions[0].tx_set_offset += 4),
    ("a fee and its result", |it| {
        let tx = &mut it.transactions[0];
        tx.fee_charged += 1;
        tx.result_xdr = [&tx.fee_charged.to_be_bytes(), &tx.result_xdr[8..]].concat().into();
    }),
    ("a transaction's source", |it| it.transactions[0].source_account = Address::Account([7; 32])),
    ("a transaction, dropped", |it| {
        let dropped = it.transactions.pop().unwrap();
        it.operations.retain(|row| row.tx_index != dropped.tx_index);
        it.head.tx_count -= 1;
        it.head.op_count -= dropped.op_count;
    }),
    ("a return value", |it| {
        let call = it.transactions.iter_mut().find(|tx| tx.return_value_xdr.is_some()).unwrap();
        call.return_value_xdr = Some(Bytes::from_static(&[0, 0, 0, 3, 0, 0, 0x13, 0x37]));
    }),
    ("an operation's body", |it| flip(&mut it.operations[0].body_xdr, 1)),
    ("a call's event", |it| flip(&mut proven(it).event_xdr, 1)),
    ("a call's event, marked unproven", |it| {
        flip(&mut proven(it).event_xdr, 1);
        proven(it).evidence = Evidence::Unproven;
    }),
    ("a call's event, marked uncommitted", |it| proven(it).evidence = Evidence::Uncommitted),
    ("an event's contract", |it| proven(it).contract = Some(ContractId([7; 32]))),
];

/// What only the bucket can contradict.
const AGAINST_THE_BUCKET: &[Forgery] = &[
    ("a fee event", |it| flip(&mut it.events[0].event_xdr, 1)),
    ("an entry change, dropped", |it| {
        it.changes.pop();
        it.head.entry_change_count -= 1;
    }),
];

/// Changes a byte, counted from the end.
fn flip(bytes: &mut Bytes, from_end: usize) {
    let mut changed = bytes.to_vec();
    changed[bytes.len() - from_end] ^= 1;
    *bytes = changed.into();
}

fn proven(ledger: &mut LakeLedger) -> &mut EventRow {
    ledger.events.iter_mut().find(|event| event.evidence == Evidence::Proven).unwrap()
}

pub(super) async fn recompute_digests(trial: &mut Trial) {
    let kinds = [(AGAINST_HASHES, &["chain", "census"][..]), (AGAINST_THE_BUCKET, &["census"])];
    let mut ledgers = Vec::new();
    for (forgeries, gates) in kinds {
        for (what, forge) in forgeries {
            let ledger = trial.claim(FIRST..FIRST + LEDGERS).unwrap();
            let mut rows = lake_rows(&trial.chain[(ledger - FIRST) as usize]);
            forge(&mut rows);
            ledgers.push(rows);
            trial.plant(format!("lake, with a new digest: {what}"), ledger, gates, None);
        }
    }
    let ledger = trial.claim([FIRST + LEDGERS - 3]).unwrap();
    trial.claim([ledger + 1]);
    ledgers.push(lake_rows(&forged(&trial.chain[(ledger - FIRST) as usize])));
    let name = "lake: swap in a self-consistent forged ledger";
    trial.plant(name.into(), ledger, &["chain", "census"], Some("ledgers"));
    trial.world.forge(ledgers).await;
    trial.judge(Storage::Lake).await;
}
