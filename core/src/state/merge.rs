//! A checkpoint's entries: its buckets merged, with one record of each in memory.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    mem::swap,
};

use stellar_xdr::{BucketEntryType, LedgerEntry, LedgerEntryType};

use super::{Records, key::SortKey, record::Cursor};
use crate::{Limits, xdr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListKind {
    Live,
    /// From protocol 23, evicted contract data and code, which can be restored.
    HotArchive,
}

/// An entry that exists at a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateEntry<'a> {
    /// `LedgerEntry`.
    pub xdr: &'a [u8],
    /// Whether it is in the hot archive.
    pub archived: bool,
}

impl StateEntry<'_> {
    pub fn decode(self, limits: &Limits) -> Result<LedgerEntry, stellar_xdr::Error> {
        xdr::decode(self.xdr, limits)
    }
}

/// Gives entries in the order of their keys. None of them is authentic until the last has been
/// given, since only then has every bucket been hashed. Needs [`Limits::stack_bytes`] of stack.
pub struct Merge<R> {
    heads: BinaryHeap<Head<R>>,
    wanted: Vec<LedgerEntryType>,
    key: SortKey,
    entry: Vec<u8>,
}

struct Head<R> {
    /// The list, and how many buckets are newer.
    rank: (ListKind, usize),
    cursor: Box<Cursor<R>>,
}

impl<R: Records> Merge<R> {
    /// Each list's buckets come newest first. Records of other types than `wanted` are hashed and
    /// held to their order, and never decoded.
    pub fn new(
        buckets: impl IntoIterator<Item = (ListKind, R)>,
        wanted: &[LedgerEntryType],
        limits: &Limits,
    ) -> Result<Self, R::Error> {
        let mut heads = BinaryHeap::new();
        for (age, (list, records)) in buckets.into_iter().enumerate() {
            let mut cursor = Box::new(Cursor::new(records, limits));
            if cursor.advance(wanted)? {
                heads.push(Head { rank: (list, age), cursor });
            }
        }
        Ok(Self { heads, wanted: wanted.to_vec(), key: SortKey::default(), entry: Vec::new() })
    }

    pub fn next_entry(&mut self) -> Result<Option<StateEntry<'_>>, R::Error> {
        while let Some(first) = self.heads.peek() {
            self.key.0.clone_from(&first.cursor.key.0);
            if let Some(list) = self.pass_key()? {
                let archived = list == ListKind::HotArchive;
                return Ok(Some(StateEntry { xdr: &self.entry, archived }));
            }
        }
        Ok(None)
    }

    /// Moves every bucket past the current key, and says which list has its entry. Within a list
    /// the newest record decides.
    fn pass_key(&mut self) -> Result<Option<ListKind>, R::Error> {
        let mut found_in = None;
        let mut dead_in = None;
        while let Some(mut head) = self.heads.peek_mut().filter(|it| it.cursor.key == self.key) {
            let list = Some(head.rank.0);
            if found_in.is_none() && dead_in != list {
                if head.cursor.kind == BucketEntryType::Deadentry {
                    dead_in = list;
                } else {
                    swap(&mut self.entry, &mut head.cursor.xdr);
                    found_in = list;
                }
            }
            if !head.cursor.advance(&self.wanted)? {
                PeekMut::pop(head);
            }
        }
        Ok(found_in)
    }
}

/// Reversed, since the heap gives its greatest first.
impl<R> Ord for Head<R> {
    fn cmp(&self, other: &Self) -> Ordering {
        (&other.cursor.key, other.rank).cmp(&(&self.cursor.key, self.rank))
    }
}

impl<R> PartialOrd for Head<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R> PartialEq for Head<R> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<R> Eq for Head<R> {}
