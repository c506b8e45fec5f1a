//! Lists ledgers oldest first, from a store that can only list them newest first.
//!
//! A name begins with its first ledger, inverted, so a request can start at any ledger and read
//! downwards. A page is therefore a window of ledgers, read from its top.

use std::collections::BTreeSet;

use ledgerproof_core::{LedgerRange, LedgerSeq, layout::Layout};

use super::storage::{Entry, Kind, Start, Storage};
use crate::bucket::{BucketError, Listing, Object, PAGE, exported};

/// Entries asked for beyond what a window can hold: unrelated files, and the batch that reaches into it.
const SLACK: usize = 16;
/// The ledgers in the first window tried. A full one fits in one request.
const WINDOW: u32 = 960;
/// Bounds the requests behind one listing, however empty the partitions are.
const PARTITIONS_PER_LISTING: usize = 32;

/// The objects of a store, which lie in its root, in partitions, or both.
pub(super) struct Lister {
    pub(super) storage: Box<dyn Storage>,
    /// What the root was seen to hold. Each kind is searched apart, since they may overlap.
    seen: BTreeSet<Kind>,
}

/// An object or a partition.
struct ParsedEntry {
    entry: Entry,
    ledgers: LedgerRange,
}

impl ParsedEntry {
    fn parse(entry: Entry) -> Option<Self> {
        let ledgers = match entry.kind {
            Kind::File => Layout::parse_key(&entry.name).filter(|named| exported(*named).is_some()),
            Kind::Folder => Layout::parse_partition(&entry.name),
        }?;
        Some(Self { entry, ledgers })
    }

    fn as_folder(&self) -> String {
        format!("{}/", self.entry.name)
    }
}

/// What a window holds, newest first.
struct Scan {
    found: Vec<ParsedEntry>,
    /// How far down the scan came, if it stopped before the bottom of the window.
    cut_at: Option<LedgerSeq>,
}

impl Lister {
    pub(super) async fn new(storage: Box<dyn Storage>) -> Result<Self, BucketError> {
        let mut lister = Self { storage, seen: BTreeSet::new() };
        let top = lister.scan("", None, LedgerRange::ALL, PAGE - SLACK).await?;
        lister.seen = top.found.iter().map(|named| named.entry.kind).collect();
        Ok(lister)
    }

    /// Whether the root holds anything of `kind`. A store that was empty may come to hold either.
    fn may_hold(&self, kind: Kind) -> bool {
        self.seen.is_empty() || self.seen.contains(&kind)
    }

    pub(super) async fn newest(&self) -> Result<Option<LedgerSeq>, BucketError> {
        Ok(self.newest_key().await?.map(|(ledger, _)| ledger))
    }

    /// The newest ledger, and the key of its object.
    pub(super) async fn newest_key(&self) -> Result<Option<(LedgerSeq, String)>, BucketError> {
        let mut newest = None;
        if self.may_hold(Kind::File) {
            newest = self.newest_object("", LedgerRange::ALL).await?;
        }
        let mut unseen = self.may_hold(Kind::Folder).then_some(LedgerRange::ALL);
        while let Some(range) = unseen {
            let scan = self.scan("", Some(Kind::Folder), range, 1).await?;
            for partition in &scan.found {
                let last = self.newest_object(&partition.as_folder(), partition.ledgers).await?;
                if last.is_some() {
                    return Ok(newest.max(last));
                }
            }
            unseen = scan.cut_at.and_then(|cut| LedgerRange::new(range.first(), cut.previous()?));
        }
        Ok(newest)
    }

    async fn newest_object(
        &self,
        folder: &str,
        range: LedgerRange,
    ) -> Result<Option<(LedgerSeq, String)>, BucketError> {
        let scan = self.scan(folder, Some(Kind::File), range, 1).await?;
        Ok(scan
            .found
            .iter()
            .map(|it| (it.ledgers.last(), format!("{folder}{}", it.entry.name)))
            .max())
    }

    /// Opens no further partition once it has `wanted` objects.
    pub(super) async fn list(
        &self,
        range: LedgerRange,
        wanted: usize,
    ) -> Result<Listing, BucketError> {
        let mut found = Vec::new();
        let mut through = range.last();
        if self.may_hold(Kind::Folder) {
            through = through.min(self.list_partitions(range, wanted, &mut found).await?);
        }
        if self.may_hold(Kind::File) {
            through = through.min(self.list_objects("", range, &mut found).await?);
        }
        found.retain(|object| object.ledgers.first() <= through);
        let objects = without_overlaps(found, range);
        let held = objects.last().map_or(through, |last| last.ledgers.last().min(range.last()));
        Ok(Listing { objects, through: through.max(held) })
    }

    async fn list_partitions(
        &self,
        range: LedgerRange,
        wanted: usize,
        found: &mut Vec<Object>,
    ) -> Result<LedgerSeq, BucketError> {
        let (partitions, through) = self.oldest("", Kind::Folder, range).await?;
        for (opened, partition) in (1..).zip(partitions.iter().rev()) {
            let Some(part) = partition.ledgers.intersection(range) else { continue };
            let listed = self.list_objects(&partition.as_folder(), part, found).await?;
            if listed < part.last() || found.len() >= wanted || opened == PARTITIONS_PER_LISTING {
                return Ok(listed);
            }
        }
        Ok(through)
    }

    async fn list_objects(
        &self,
        folder: &str,
        range: LedgerRange,
        found: &mut Vec<Object>,
    ) -> Result<LedgerSeq, BucketError> {
        let (objects, through) = self.oldest(folder, Kind::File, range).await?;
        found.extend(objects.into_iter().filter_map(|ParsedEntry { entry, .. }| {
            Object::galexie(format!("{folder}{}", entry.name), entry.size)
        }));
        Ok(through)
    }

    /// At most about a page of the oldest entries in `range`, newest first, and the ledger up to
    /// which they are all that there is.
    ///
    /// Tries a window that cannot overflow. If that is empty, tries all the rest, and if that is
    /// too full, bisects: an empty stretch costs the logarithm of its length.
    async fn oldest(
        &self,
        folder: &str,
        kind: Kind,
        range: LedgerRange,
    ) -> Result<(Vec<ParsedEntry>, LedgerSeq), BucketError> {
        let mut bottom = range.first().0;
        let last = range.last().0;
        let mut top = bottom.saturating_add(WINDOW - 1).min(last);
        let mut overflowed_at = None;
        while let Some(window) = LedgerRange::new(LedgerSeq(bottom), LedgerSeq(top)) {
            let Scan { found, cut_at } = self.scan(folder, Some(kind), window, PAGE).await?;
            if cut_at.is_some() {
                overflowed_at = cut_at;
            } else if let Some(end) = found.iter().map(|named| named.ledgers.last()).max() {
                return Ok((found, end.max(window.last()).min(range.last())));
            } else if top == last {
                break;
            } else {
                bottom = top + 1;
            }
            // Entries can vanish between requests, so the overflow may now lie below `bottom`.
            top =
                overflowed_at.filter(|at| at.0 >= bottom).map_or(last, |at| bottom.midpoint(at.0));
        }
        Ok((Vec::new(), range.last()))
    }

    /// Reads `window` downwards, until its bottom or until `enough` entries of `kind` overlap it.
    async fn scan(
        &self,
        folder: &str,
        kind: Option<Kind>,
        window: LedgerRange,
        enough: usize,
    ) -> Result<Scan, BucketError> {
        let width = usize::try_from(window.len()).unwrap_or(usize::MAX);
        let mut limit = (enough.min(width) + SLACK).min(PAGE);
        let mut start = Start::After(Layout::sort_prefix(window.last()));
        let mut found = Vec::new();
        let mut lowest = None;
        loop {
            let page = self.storage.list(folder, &start, limit).await?;
            // No SEP-54 name sorts after its hex digits.
            let past_names = page.entries.last().is_some_and(|last| last.name.as_str() >= "G");
            let entries = page.entries.into_iter().filter_map(ParsedEntry::parse);
            for named in entries.filter(|named| kind.is_none_or(|kind| named.entry.kind == kind)) {
                lowest = Some(named.ledgers.first());
                if named.ledgers.intersection(window).is_some() {
                    found.push(named);
                }
            }
            let at_bottom = past_names || lowest.is_some_and(|lowest| lowest <= window.first());
            start = match page.next {
                Some(next) if !at_bottom => next,
                _ => return Ok(Scan { found, cut_at: None }),
            };
            if found.len() >= enough {
                return Ok(Scan { found, cut_at: lowest });
            }
            limit = PAGE;
        }
    }
}

/// Sorts the objects that overlap `range`, and gives each ledger to the first that names it. Of
/// two objects for the same ledgers, that is `.zst` rather than `.zstd`: the later export.
fn without_overlaps(mut found: Vec<Object>, range: LedgerRange) -> Vec<Object> {
    found.sort_by(|a, b| (a.ledgers, &a.name).cmp(&(b.ledgers, &b.name)));
    let mut taken = LedgerSeq(0);
    found
        .into_iter()
        .filter(|object| object.ledgers.intersection(range).is_some())
        .filter_map(|object| {
            let ledgers = object.ledgers.after(taken)?;
            taken = ledgers.last();
            Some(Object { ledgers, ..object })
        })
        .collect()
}
