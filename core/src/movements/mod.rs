//! Every change of a balance, derived from the transaction that made it.
//!
//! Nearly all follow from the envelope and the result, which the header commits to. The others need
//! a call's events or entry changes; where those are not given, a [`Gap`] says so.

mod call;
mod classic;
mod entries;
mod gap;
mod memo;
mod movement;
mod recorder;
mod wire;

use std::collections::BTreeMap;

use stellar_xdr::{Asset, LedgerHeader, LedgerUpgrade};

pub use self::{
    gap::{Gap, Lacks, Unreadable},
    memo::Memo,
    movement::{Basis, Kind, Movement},
};
use self::{recorder::Recorder, wire::Applied};
use crate::{
    Address, ClassicAsset, ContractId, Hash, LedgerSeq, Limits, Network,
    lake::{EntryChangeRow, EventRow, LakeLedger, LedgerRow, TransactionRow},
    xdr,
};

/// The one protocol that left a Soroban fee bump's refund out of `feeCharged`.
const PROTOCOL_WITH_GROSS_FEES: u32 = 20;

/// What is known of one transaction, failed or not.
#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    pub ledger: LedgerSeq,
    /// The one that it ran under: see [`applied_protocol`].
    pub protocol: u32,
    /// In apply order, from 0.
    pub index: u32,
    /// A fee bump's outer hash.
    pub hash: Hash,
    /// `TransactionEnvelope`.
    pub envelope: &'a [u8],
    /// `TransactionResult`.
    pub result: &'a [u8],
    /// Its operations' events. Other rows among them are ignored.
    pub events: Option<&'a [EventRow]>,
    /// Its operations' entry changes. Other rows among them are ignored.
    pub changes: Option<&'a [EntryChangeRow]>,
    /// The fee net of refunds, as the lake has it.
    pub net_fee: Option<i64>,
    /// The asset and amount of claimable balances whose creation the caller has proof of.
    pub balances: Option<&'a BTreeMap<Address, (ClassicAsset, i64)>>,
}

impl<'a> Transaction<'a> {
    /// Only what the header commits to directly, as a history archive has it.
    pub fn hashed(
        ledger: LedgerSeq,
        protocol: u32,
        index: u32,
        hash: Hash,
        envelope: &'a [u8],
        result: &'a [u8],
    ) -> Self {
        Self {
            ledger,
            protocol,
            index,
            hash,
            envelope,
            result,
            events: None,
            changes: None,
            net_fee: None,
            balances: None,
        }
    }
}

/// What some transactions moved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Derived {
    /// For each transaction its fee, then each operation's movements in the order of CAP-67.
    pub movements: Vec<Movement>,
    /// Where movements are, or may be, missing.
    pub gaps: Vec<Gap>,
    pub unreadable: Vec<Unreadable>,
}

/// A whole ledger's movements. Needs [`Limits::stack_bytes`] of stack.
pub fn of_ledger(ledger: &LakeLedger, network: &Network, limits: &Limits) -> Derived {
    let mut derived = Derived::default();
    Deriver::new(network, limits).ledger(ledger, &mut derived);
    derived
}

/// The newest protocol that a ledger's transactions can have run under: an upgrade comes after them.
pub fn applied_protocol(header: &LedgerHeader) -> u32 {
    let upgrades_protocol = header.scp_value.upgrades.iter().any(|upgrade| {
        matches!(xdr::decode(upgrade.as_slice(), &Limits::default()), Ok(LedgerUpgrade::Version(_)))
    });
    header.ledger_version.saturating_sub(upgrades_protocol.into())
}

/// Derives movements, and remembers assets' keys from one transaction to the next. Its methods
/// need [`Limits::stack_bytes`] of stack.
pub struct Deriver {
    network: Network,
    limits: Limits,
    native: ContractId,
    keys: BTreeMap<ClassicAsset, ContractId>,
}

impl Deriver {
    /// Anyone can issue assets, so the cache starts again at this size.
    const MAX_KEYS: usize = 4_096;

    pub fn new(network: &Network, limits: &Limits) -> Self {
        let native = ClassicAsset::from(Asset::Native).contract_id(network);
        Self { network: network.clone(), limits: *limits, native, keys: BTreeMap::new() }
    }

    /// Appends a ledger's movements.
    pub fn ledger(&mut self, ledger: &LakeLedger, out: &mut Derived) {
        self.rows(&ledger.head, &ledger.transactions, &ledger.events, &ledger.changes, out);
    }

    pub(crate) fn rows(
        &mut self,
        head: &LedgerRow,
        transactions: &[TransactionRow],
        events: &[EventRow],
        changes: &[EntryChangeRow],
        out: &mut Derived,
    ) {
        let header = xdr::decode(&head.header_xdr, &self.limits);
        let protocol = header.map_or(head.protocol_version, |header| applied_protocol(&header));
        let events = by_transaction(events, transactions, |it| it.op_index.and(Some(it.tx_index)));
        let changes = by_transaction(changes, transactions, |it| it.op_index.and(it.tx_index));
        out.movements.reserve(transactions.len() + head.op_count as usize);
        for (row, (events, changes)) in transactions.iter().zip(events.zip(changes)) {
            let tx = Transaction {
                ledger: row.ledger,
                protocol,
                index: row.tx_index,
                hash: row.tx_hash,
                envelope: &row.envelope_xdr,
                result: &row.result_xdr,
                events: Some(events),
                changes: Some(changes),
                net_fee: Some(row.fee_charged),
                balances: None,
            };
            self.transaction(&tx, out);
        }
    }

    /// Appends a transaction's movements.
    pub fn transaction(&mut self, tx: &Transaction, out: &mut Derived) {
        let Ok((head, operations)) = Applied::read(tx, &self.limits) else {
            let actor = Address::Account([0; 32]);
            return out.gaps.push(Gap::new(tx, None, actor, Lacks::Xdr));
        };
        let mut recorder = Recorder::new(self, tx, &head, out);
        recorder.fee();
        for (operation, index) in operations.zip(0..) {
            match operation {
                Ok(operation) => recorder.operation(index, &operation),
                Err(_) => return recorder.unreadable_operation(index),
            }
        }
    }

    fn key(&mut self, asset: &ClassicAsset) -> ContractId {
        if asset.issuer().is_none() {
            return self.native;
        } else if let Some(key) = self.keys.get(asset) {
            return *key;
        } else if self.keys.len() >= Self::MAX_KEYS {
            self.keys.clear();
        }
        let key = asset.contract_id(&self.network);
        self.keys.insert(asset.clone(), key);
        key
    }
}

/// For each of some consecutive transactions, the rows from its first to its last.
fn by_transaction<'a, R>(
    rows: &'a [R],
    transactions: &[TransactionRow],
    owner: fn(&R) -> Option<u32>,
) -> impl Iterator<Item = &'a [R]> + use<'a, R> {
    let first = transactions.first().map_or(0, |first| first.tx_index);
    let mut spans = vec![(0, 0); transactions.len()];
    for (at, row) in rows.iter().enumerate() {
        let index = owner(row).and_then(|index| index.checked_sub(first));
        if let Some((start, end)) = index.and_then(|index| spans.get_mut(index as usize)) {
            if *end == 0 {
                *start = at;
            }
            *end = at + 1;
        }
    }
    spans.into_iter().map(move |(start, end)| &rows[start..end])
}
