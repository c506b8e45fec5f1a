//! The part of a ledger's lake rows that sources are given.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    Hash, LedgerSeq,
    lake::{
        ChangeStage, EntryChangeRow, EventRow, Evidence, LakeLedger, LedgerRow, Link, OperationRow,
        TransactionRow,
    },
    table::row,
};

/// How much of one table a source needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Nothing,
    /// What concerns contract calls.
    Calls,
    All,
}

/// What a source reads. It is shown no more, and the lake reader fetches no more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// Whole transactions, failed ones too.
    pub transactions: bool,
    /// Bodies and results of successful operations.
    pub operations: Scope,
    /// Operations' events.
    pub events: Scope,
    /// Entry changes. For calls: the contract data that operations changed.
    pub changes: Scope,
}

impl Needs {
    pub const NOTHING: Self = Self {
        transactions: false,
        operations: Scope::Nothing,
        events: Scope::Nothing,
        changes: Scope::Nothing,
    };

    pub fn union(self, other: Self) -> Self {
        Self {
            transactions: self.transactions || other.transactions,
            operations: self.operations.max(other.operations),
            events: self.events.max(other.events),
            changes: self.changes.max(other.changes),
        }
    }

    /// The widest of its scopes.
    pub(crate) fn scope(self) -> Scope {
        self.operations.max(self.events).max(self.changes)
    }

    pub(crate) fn takes_operation(self, row: &OperationRow) -> bool {
        row.successful && self.operations.takes(|| *row.op_type == *OperationRow::CALL)
    }

    pub(crate) fn takes_event(self, row: &EventRow) -> bool {
        row.op_index.is_some() && self.events.takes(|| row.evidence != Evidence::Uncommitted)
    }

    pub(crate) fn takes_change(self, row: &EntryChangeRow) -> bool {
        self.changes.takes(|| row.stage == ChangeStage::Operation && row.contract.is_some())
    }
}

impl Scope {
    fn takes(self, concerns_call: impl FnOnce() -> bool) -> bool {
        self == Self::All || (self == Self::Calls && concerns_call())
    }
}

row! {
    /// The columns of `transactions` that every source's rows need.
    #[derive(Copy)]
    TxHash {
        ledger: LedgerSeq,
        tx_index: u32,
        tx_hash: Hash,
        inner_tx_hash: Option<Hash>,
    }
}

/// One ledger as sources see it: its rows within some [`Needs`], grouped by operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerInput {
    link: Link,
    groups: Vec<Group>,
    /// The groups that concern contract calls, which most do not.
    calls: Vec<Group>,
    /// Of the fee bumps, by their outer hashes.
    pub(crate) inner_hashes: BTreeMap<Hash, Hash>,
    /// The ledger's header and transactions, if any source needs those.
    pub(crate) whole: Option<(LedgerRow, Vec<TransactionRow>)>,
    pub(crate) operations: Vec<OperationRow>,
    pub(crate) events: Vec<EventRow>,
    pub(crate) changes: Vec<EntryChangeRow>,
}

/// Where one operation's rows lie in a [`LedgerInput`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Group {
    pub(crate) tx_hash: Hash,
    pub(crate) tx_index: u32,
    pub(crate) op_index: u32,
    pub(crate) operation: Range<usize>,
    pub(crate) events: Range<usize>,
    pub(crate) changes: Range<usize>,
}

impl LedgerInput {
    /// Takes each table in the order of its key, and the successful transactions only.
    pub fn new(
        link: Link,
        successful: &[TxHash],
        operations: Vec<OperationRow>,
        events: Vec<EventRow>,
        changes: Vec<EntryChangeRow>,
    ) -> Self {
        let mut groups = BTreeMap::<_, Group>::new();
        for (key, run) in runs(&operations, |row| Some((row.tx_index, row.op_index))) {
            groups.entry(key).or_default().operation = run;
        }
        for (key, run) in runs(&events, |row| Some((row.tx_index, row.op_index?))) {
            groups.entry(key).or_default().events = run;
        }
        for (key, run) in runs(&changes, |row| Some((row.tx_index?, row.op_index?))) {
            groups.entry(key).or_default().changes = run;
        }
        let groups = groups.into_iter().filter_map(|((tx_index, op_index), group)| {
            let found = successful.binary_search_by_key(&tx_index, |tx| tx.tx_index).ok()?;
            Some(Group { tx_hash: successful.get(found)?.tx_hash, tx_index, op_index, ..group })
        });
        let groups: Vec<_> = groups.collect();
        let all = Needs {
            operations: Scope::Calls,
            events: Scope::Calls,
            changes: Scope::Calls,
            ..Needs::NOTHING
        };
        let is_call = |group: &&Group| {
            operations[group.operation.clone()].iter().any(|row| all.takes_operation(row))
                || events[group.events.clone()].iter().any(|row| all.takes_event(row))
                || changes[group.changes.clone()].iter().any(|row| all.takes_change(row))
        };
        let calls = groups.iter().filter(is_call).cloned().collect();
        let inner_hashes =
            successful.iter().filter_map(|tx| Some((tx.tx_hash, tx.inner_tx_hash?))).collect();
        Self { link, groups, calls, inner_hashes, whole: None, operations, events, changes }
    }

    /// The operations of which a source with these needs may be shown anything.
    pub(crate) fn groups(&self, needs: Needs) -> &[Group] {
        match needs.scope() {
            Scope::Nothing => &[],
            Scope::Calls => &self.calls,
            Scope::All => &self.groups,
        }
    }

    /// The live path: straight from the rows in memory.
    pub fn of(ledger: &LakeLedger, needs: Needs) -> Self {
        let successful: Vec<_> = (ledger.transactions.iter().filter(|tx| tx.successful))
            .map(|tx| TxHash {
                ledger: tx.ledger,
                tx_index: tx.tx_index,
                tx_hash: tx.tx_hash,
                inner_tx_hash: tx.inner_tx_hash,
            })
            .collect();
        let input = Self::new(
            ledger.head.link(),
            &successful,
            ledger.operations.iter().filter(|row| needs.takes_operation(row)).cloned().collect(),
            ledger.events.iter().filter(|row| needs.takes_event(row)).cloned().collect(),
            ledger.changes.iter().filter(|row| needs.takes_change(row)).cloned().collect(),
        );
        let whole = needs.transactions.then(|| (ledger.head.clone(), ledger.transactions.clone()));
        Self { whole, ..input }
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn operations(&self) -> &[OperationRow] {
        &self.operations
    }

    pub fn events(&self) -> &[EventRow] {
        &self.events
    }

    pub fn changes(&self) -> &[EntryChangeRow] {
        &self.changes
    }
}

/// Each run of rows that belong to one operation.
fn runs<R>(
    rows: &[R],
    operation: fn(&R) -> Option<(u32, u32)>,
) -> impl Iterator<Item = ((u32, u32), Range<usize>)> {
    let mut end = 0;
    rows.chunk_by(move |a, b| operation(a) == operation(b)).filter_map(move |run| {
        end += run.len();
        Some((operation(run.first()?)?, end - run.len()..end))
    })
}
