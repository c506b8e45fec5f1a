//! The index: which ledgers have a transaction, or mention an address.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::future::try_join_all;
use ledgerproof_core::{
    Address, ContractId, Hash, LedgerRange, LedgerSeq, RangeSet,
    lake::{LakeLedger, Roles},
};
use ledgerproof_services::StoreError;

use super::{Lake, Target};

type Result<T> = std::result::Result<T, StoreError>;

/// The index is sorted by prefix, so reading it by ledger scans a partition. Whoever reads it all
/// takes [`Lake::index_sums`] for this many ledgers at a time, which is some 30 MB.
pub const SUMMED_LEDGERS: u32 = 250_000;

/// The index is asked about contracts for this many ledgers at a time, which is about a week.
pub(crate) const SEARCHED_LEDGERS: u32 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexTable {
    Hashes,
    Mentions,
}

impl IndexTable {
    pub const ALL: [Self; 2] = [Self::Hashes, Self::Mentions];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Hashes => "index_hashes",
            Self::Mentions => "index_mentions",
        }
    }

    /// What the table holds for a ledger. This is CPU work.
    pub fn entries(self, rows: &LakeLedger) -> Vec<IndexEntry> {
        let entry = |prefix, role| IndexEntry { ledger: rows.sequence(), prefix, role };
        match self {
            Self::Hashes => {
                let hashes =
                    rows.transactions.iter().map(|tx| [Some(tx.tx_hash), tx.inner_tx_hash]);
                hashes.flatten().flatten().map(|hash| entry(hash.prefix(), 0)).collect()
            }
            Self::Mentions => {
                rows.mentions().into_iter().map(|it| entry(it.prefix, it.role.bits())).collect()
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    pub ledger: LedgerSeq,
    /// Of a hash or an address.
    pub prefix: u64,
    /// One of [`Roles`], or 0 for a hash.
    pub role: u8,
}

/// A ledger's distinct entries in one table, added up. It shows damage, but it is no hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexSum {
    pub entries: u64,
    /// The wrapping sum of `prefix * (2 * role + 1)`.
    pub checksum: u64,
}

impl IndexSum {
    pub fn add(&mut self, prefix: u64, role: u8) {
        self.entries += 1;
        self.checksum = self.checksum.wrapping_add(prefix.wrapping_mul(2 * u64::from(role) + 1));
    }
}

/// What the index holds for some ledgers.
#[derive(Debug, Default)]
pub struct IndexSums(BTreeMap<LedgerSeq, [IndexSum; 2]>);

impl IndexSums {
    /// In the order of [`IndexTable::ALL`].
    pub fn of(&self, ledger: LedgerSeq) -> [IndexSum; 2] {
        self.0.get(&ledger).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// Asks for the ledgers that mention an address in any of some roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MentionQuery {
    pub address: Address,
    pub roles: Roles,
    pub range: LedgerRange,
    pub order: Order,
    /// The most ledgers in a page.
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MentionPage {
    /// In the order asked for. Only prefixes were compared, so any may be of another address.
    pub ledgers: Vec<LedgerSeq>,
    /// The range of the next page.
    pub rest: Option<LedgerRange>,
    /// The ledgers that this page passed over, of which the index can say nothing.
    pub unindexed: RangeSet,
}

impl Lake {
    /// The ledgers that the index covers.
    pub async fn indexed(&self, within: LedgerRange) -> Result<RangeSet> {
        let ranges = self.store.index_ranges().await?.into_iter();
        Ok(ranges.filter_map(|(_, range)| range.intersection(within)).collect())
    }

    pub async fn mentions(&self, query: MentionQuery) -> Result<MentionPage> {
        let MentionQuery { range, order, .. } = query;
        // First, since a ledger's entries are written before it counts as indexed.
        let indexed = self.indexed(range).await?;
        let limit = query.limit.clamp(1, u32::MAX - 1);
        let one_more = MentionQuery { limit: limit + 1, ..query };
        let mut ledgers = self.store.ledgers_mentioning(&one_more).await?;
        let rest = ledgers.get(limit as usize).and_then(|&next| match order {
            Order::Ascending => LedgerRange::new(next, range.last()),
            Order::Descending => LedgerRange::new(range.first(), next),
        });
        ledgers.truncate(limit as usize);
        ledgers.retain(|ledger| indexed.contains(*ledger));
        let searched = RangeSet::from(range).difference(&rest.into_iter().collect());
        Ok(MentionPage { ledgers, rest, unindexed: searched.difference(&indexed) })
    }

    /// Those of some indexed ledgers in which any of these contracts may have emitted an event.
    pub async fn ledgers_with_emitters(
        &self,
        contracts: &BTreeSet<ContractId>,
        indexed: &RangeSet,
    ) -> Result<RangeSet> {
        let prefixes: Vec<_> = contracts.iter().map(|it| Address::from(*it).prefix()).collect();
        let stretches = indexed.span().into_iter().flat_map(|span| span.chunks(SEARCHED_LEDGERS));
        let mut named = RangeSet::new();
        for stretch in stretches.filter_map(|stretch| indexed.within(stretch).span()) {
            named.extend(self.store.ledgers_with_emitters(&prefixes, stretch).await?.ranges());
        }
        Ok(named.intersection(indexed))
    }

    /// The indexed ledgers that may have a transaction, by its outer or inner hash. Ascending.
    pub async fn ledgers_with_hash(&self, hash: Hash) -> Result<Vec<LedgerSeq>> {
        self.store.ledgers_with_hash(hash.prefix()).await
    }

    /// The same, among the whole ledgers outside `indexed`, which an earlier release wrote.
    pub(crate) async fn unindexed_ledgers_with_hash(
        &self,
        hash: Hash,
        indexed: &RangeSet,
    ) -> Result<Vec<LedgerSeq>> {
        let unindexed = RangeSet::from(LedgerRange::ALL).difference(indexed);
        self.store.bodies_with_hash(hash.prefix(), &unindexed).await
    }

    /// One pass over each table. See [`SUMMED_LEDGERS`].
    pub async fn index_sums(&self, ledgers: &RangeSet) -> Result<IndexSums> {
        let tables = IndexTable::ALL.map(|table| self.store.index_sums(table, ledgers));
        let mut sums = IndexSums::default();
        for (position, of_table) in try_join_all(tables).await?.into_iter().enumerate() {
            for (ledger, sum) in of_table {
                sums.0.entry(ledger).or_default()[position] = sum;
            }
        }
        Ok(sums)
    }

    pub(crate) async fn insert_entries(&self, ledgers: &[Arc<LakeLedger>]) -> Result<()> {
        let inserts = IndexTable::ALL.map(|table| self.store.insert(Target::Index(table), ledgers));
        try_join_all(inserts).await.map(drop)
    }

    /// Deletes whatever a table holds for these ledgers besides `due`. A right entry is never
    /// deleted, so no lookup can miss it meanwhile.
    pub(crate) async fn delete_other_entries(
        &self,
        table: IndexTable,
        ledgers: &RangeSet,
        due: &BTreeSet<IndexEntry>,
    ) -> Result<()> {
        let mut others = self.store.index_entries(table, ledgers).await?;
        others.retain(|entry| !due.contains(entry));
        self.store.delete_entries(table, &others).await
    }
}
