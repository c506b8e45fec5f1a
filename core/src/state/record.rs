//! One bucket's records, held to their order.

use std::mem::swap;

use stellar_xdr::{BucketEntryType, LedgerEntryType};

use super::key::{Holder, SortKey};
use crate::Limits;

/// A bucket, as whoever reads its file gives it.
pub trait Records {
    type Error;

    /// The next record's XDR. `None` only once the bucket is known to have its hash.
    fn next_record(&mut self) -> Result<Option<&[u8]>, Self::Error>;

    /// The error that refuses this bucket for its latest record.
    fn refuse(&self, fault: RecordError) -> Self::Error;
}

/// Why bytes are not a bucket's next record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error("a record ends within its key")]
    Truncated,
    #[error("a record is of an unknown kind: it is damaged, or newer than this release")]
    UnknownKind,
    #[error("a key nests beyond the limit max-xdr-depth")]
    TooDeep,
    #[error("its records are not in the order of their keys")]
    OutOfOrder,
}

/// Stands on one record. The hot archive's tags for an archived entry and a restored key are those
/// of a live entry and a dead one.
pub(super) struct Cursor<R> {
    records: R,
    limits: Limits,
    has_begun: bool,
    pub(super) key: SortKey,
    previous_key: SortKey,
    pub(super) kind: BucketEntryType,
    /// A `LedgerKey` if it is dead, and else a `LedgerEntry`.
    pub(super) xdr: Vec<u8>,
}

impl<R: Records> Cursor<R> {
    /// Before the first record.
    pub(super) fn new(records: R, limits: &Limits) -> Self {
        Self {
            records,
            limits: *limits,
            has_begun: false,
            key: SortKey::default(),
            previous_key: SortKey::default(),
            kind: BucketEntryType::Metaentry,
            xdr: Vec::new(),
        }
    }

    /// Moves to the next record of a wanted type. False at the end.
    pub(super) fn advance(&mut self, wanted: &[LedgerEntryType]) -> Result<bool, R::Error> {
        let fault = loop {
            let Some(record) = self.records.next_record()? else { return Ok(false) };
            let is_first = !self.has_begun;
            self.has_begun = true;
            let Some((tag, xdr)) = record.split_first_chunk() else { break RecordError::Truncated };
            let Ok(kind) = BucketEntryType::try_from(i32::from_be_bytes(*tag)) else {
                break RecordError::UnknownKind;
            };
            let holder = match kind {
                BucketEntryType::Metaentry if is_first => continue,
                BucketEntryType::Metaentry => break RecordError::OutOfOrder,
                BucketEntryType::Deadentry => Holder::Key,
                BucketEntryType::Liveentry | BucketEntryType::Initentry => Holder::Entry,
            };
            swap(&mut self.key, &mut self.previous_key);
            match self.key.read(holder, xdr, &self.limits) {
                Err(fault) => break fault,
                Ok(_) if self.key <= self.previous_key => break RecordError::OutOfOrder,
                Ok(entry_type) if wanted.contains(&entry_type) => {
                    self.kind = kind;
                    xdr.clone_into(&mut self.xdr);
                    return Ok(true);
                }
                Ok(_) => {}
            }
        };
        Err(self.records.refuse(fault))
    }
}
