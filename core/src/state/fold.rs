//! Entry changes, folded into what a bucket records of them.

use std::collections::{BTreeMap, btree_map::Entry};

use stellar_xdr::{BucketEntryType, ConfigSettingId, LedgerEntryType};

use super::{
    RecordError, Records,
    key::{Holder, SortKey},
    record::Cursor,
};
use crate::{
    LedgerSeq, Limits,
    lake::{ChangeKind, EntryChangeRow},
};

/// Ledgers rewrite these settings, and leave that out of their meta.
const UNREPORTED: [ConfigSettingId; 2] =
    [ConfigSettingId::LiveSorobanStateSizeWindow, ConfigSettingId::EvictionIterator];

/// Where a TTL entry has the last ledger of its life.
const LIVE_UNTIL: std::ops::Range<usize> = 40..44;

/// What some consecutive ledgers left of each key that they wrote.
#[derive(Clone, Debug, Default)]
pub struct NetChanges(BTreeMap<SortKey, NetChange>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetChange {
    /// `LedgerKey`.
    pub key_xdr: Vec<u8>,
    /// Whether the live list had the key before. Unknown if the first change restored it: meta does
    /// not say whether it had been evicted, or had merely expired.
    pub existed: Option<bool>,
    /// The last `LedgerEntry`, stamped with `ledger`. `None` if it was removed or evicted.
    pub entry_xdr: Option<Vec<u8>>,
    /// Of the last change.
    pub ledger: LedgerSeq,
}

/// A key on which a bucket and the changes disagree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The bucket's record: a `LedgerKey` if it is dead, and else a `LedgerEntry`.
    pub recorded: Option<(BucketEntryType, Vec<u8>)>,
    pub folded: Option<NetChange>,
}

impl NetChanges {
    /// One ledger's, from its rows in order. Needs [`Limits::stack_bytes`] of stack.
    pub fn of_ledger(changes: &[EntryChangeRow], limits: &Limits) -> Result<Self, RecordError> {
        let mut folded = Self::default();
        for row in changes {
            let mut key = SortKey::default();
            let is_ttl = key.read(Holder::Key, &row.key_xdr, limits)? == LedgerEntryType::Ttl;
            let stamp = row.ledger.0.to_be_bytes();
            let mut entry = row.after_xdr.as_deref();
            let existed = match row.change {
                ChangeKind::Created => Some(false),
                ChangeKind::Updated | ChangeKind::Removed | ChangeKind::Evicted => Some(true),
                // Restoring an entry that is still in the live list may write its TTL alone.
                ChangeKind::Restored
                    if !is_ttl && entry.is_some_and(|it| !it.starts_with(&stamp)) =>
                {
                    continue;
                }
                ChangeKind::Restored => None,
            };
            // Transactions that run side by side each extend a TTL, and the longest life wins.
            if is_ttl
                && let Some(earlier) = folded.0.get(&key).and_then(|it| it.entry_xdr.as_deref())
                && entry.is_some_and(|later| later.get(LIVE_UNTIL) < earlier.get(LIVE_UNTIL))
            {
                entry = Some(earlier);
            }
            let stamped = |entry: &[u8]| [&stamp[..], entry.get(4..).unwrap_or_default()].concat();
            let entry_xdr = entry.map(stamped);
            let key_xdr = row.key_xdr.to_vec();
            folded.add(key, NetChange { key_xdr, existed, entry_xdr, ledger: row.ledger });
        }
        Ok(folded)
    }

    /// Adds the changes of the ledgers that follow.
    pub fn append(&mut self, later: Self) {
        for (key, change) in later.0 {
            self.add(key, change);
        }
    }

    fn add(&mut self, key: SortKey, change: NetChange) {
        match self.0.entry(key) {
            Entry::Vacant(place) => _ = place.insert(change),
            Entry::Occupied(mut earlier) => {
                earlier.insert(NetChange { existed: earlier.get().existed, ..change });
            }
        }
    }

    /// In a bucket's order.
    pub fn changes(&self) -> impl Iterator<Item = &NetChange> {
        self.0.values()
    }

    /// The first `limit` keys on which the bucket of the same ledgers disagrees. It reads the whole
    /// bucket, so that a forged one is refused and not believed.
    pub fn compare<R: Records>(
        &self,
        bucket: R,
        limit: usize,
        limits: &Limits,
    ) -> Result<Vec<Difference>, R::Error> {
        let mut differences = Vec::new();
        let mut check =
            |key: &SortKey, recorded: Option<&Cursor<R>>, folded: Option<&NetChange>| {
                let recorded = recorded.map(|it| (it.kind, &it.xdr[..]));
                let agrees = folded.is_some_and(|folded| folded.is_recorded_as(recorded));
                if !agrees && !is_unreported(key) && differences.len() < limit {
                    let recorded = recorded.map(|(kind, xdr)| (kind, xdr.to_vec()));
                    differences.push(Difference { recorded, folded: folded.cloned() });
                }
            };
        let mut folded = self.0.iter().peekable();
        let mut cursor = Cursor::new(bucket, limits);
        while cursor.advance(&LedgerEntryType::VARIANTS)? {
            while let Some((key, change)) = folded.next_if(|(key, _)| **key < cursor.key) {
                check(key, None, Some(change));
            }
            let same = folded.next_if(|(key, _)| **key == cursor.key);
            check(&cursor.key, Some(&cursor), same.map(|(_, change)| change));
        }
        for (key, change) in folded {
            check(key, None, Some(change));
        }
        Ok(differences)
    }
}

impl NetChange {
    fn is_recorded_as(&self, record: Option<(BucketEntryType, &[u8])>) -> bool {
        let (existed, entry) = match record {
            None => (false, None),
            Some((BucketEntryType::Deadentry, _)) => (true, None),
            Some((kind, entry)) => (kind == BucketEntryType::Liveentry, Some(entry)),
        };
        self.existed.is_none_or(|it| it == existed) && self.entry_xdr.as_deref() == entry
    }
}

fn is_unreported(key: &SortKey) -> bool {
    let [entry_type, 0, 0, 0, setting] = key.0[..] else { return false };
    i32::from(entry_type) == LedgerEntryType::ConfigSetting as i32
        && UNREPORTED.iter().any(|it| *it as i32 == i32::from(setting))
}
