//! Recognises where a ledger begins, from its header alone.

use ledgerproof_core::{Hash, LedgerSeq};
use stellar_xdr::{LedgerCloseMetaExt, LedgerHeaderHistoryEntry, Limited, Limits, ReadXdr};

use crate::bucket::batch;

/// Enough for any framing and the largest header.
pub(super) const HEADER_BYTES: usize = 2 << 10;
/// Enough for [`Framing::guess`].
pub(super) const GUESS_BYTES: usize = 72;
pub(super) const RECORD_MARK_BYTES: usize = 4;

/// What stands before a ledger in a stream of XDR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Bare,
    /// stellar-core's mark: the length, with its top bit set.
    Record,
    /// The start of a `LedgerCloseMetaBatch`.
    Batch,
}

impl Framing {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Bare => 0,
            Self::Record => RECORD_MARK_BYTES,
            Self::Batch => batch::HEADER_BYTES,
        }
    }

    /// The framing that `xdr` seems to begin with. Cheap, and right about a damaged start too.
    pub(super) fn guess(xdr: &[u8]) -> Option<Self> {
        if batch::read_header(xdr).is_ok() {
            Some(Self::Batch)
        } else if record_len(xdr).is_some() && resembles_ledger(&xdr[RECORD_MARK_BYTES..]) {
            Some(Self::Record)
        } else {
            resembles_ledger(xdr).then_some(Self::Bare)
        }
    }

    /// The framing of `xdr`, if a ledger surely begins there. Safe to try at any position.
    pub(super) fn certain(xdr: &[u8]) -> Option<Self> {
        Self::guess(xdr).filter(|framing| framing.verified_sequence(xdr).is_some())
    }

    /// The framing at a position where something should begin, even if the framing is damaged.
    pub(super) fn expected(xdr: &[u8]) -> Option<Self> {
        let all = [Self::Bare, Self::Record, Self::Batch];
        all.into_iter().find(|it| it.verified_sequence(xdr).is_some()).or_else(|| Self::guess(xdr))
    }

    /// The number of the ledger behind this framing, if its header matches its hash.
    pub(super) fn verified_sequence(self, xdr: &[u8]) -> Option<LedgerSeq> {
        // A header nests a few levels.
        const DEPTH: u32 = 32;
        let xdr = xdr.get(self.len()..)?;
        let mut reader = Limited::new(xdr, Limits { depth: DEPTH, len: HEADER_BYTES });
        // A record mark is negative here. Taken for a version, it would make the tag of version 0
        // that follows it read as an empty extension.
        let version = u32::try_from(i32::read_xdr(&mut reader).ok()?).ok()?;
        if version > 0 {
            LedgerCloseMetaExt::read_xdr(&mut reader).ok()?;
        }
        let start = reader.inner;
        let entry = LedgerHeaderHistoryEntry::read_xdr(&mut reader).ok()?;
        // A later version's empty extension reads as the tag of version 0. What follows the header
        // tells them apart: there the tag of a generalized set, in version 0 a hash.
        if version == 0 && reader.inner.starts_with(&1_u32.to_be_bytes()) {
            return None;
        }
        // The header lies between the hash and an empty extension.
        let header = start.get(entry.hash.0.len()..start.len() - reader.inner.len() - 4)?;
        (Hash::of([header]).0 == entry.hash.0).then_some(LedgerSeq(entry.header.ledger_seq))
    }
}

/// The length in the record mark at the start of `xdr`.
pub(super) fn record_len(xdr: &[u8]) -> Option<usize> {
    u32::from_be_bytes(*xdr.first_chunk()?).checked_sub(1 << 31).map(|len| len as usize)
}

/// Goes by the union's tag and the protocol number, which follows the extension and the hash.
fn resembles_ledger(xdr: &[u8]) -> bool {
    // A transaction envelope has its fee in the same place, and a fee is at least 100.
    const PROTOCOLS: std::ops::Range<u32> = 0..100;
    let word = |index: usize| xdr.as_chunks().0.get(index).copied().map(u32::from_be_bytes);
    let hash_at = match (word(0), word(1)) {
        (Some(0), _) => 1,
        (Some(1 | 2), Some(0)) => 2,
        (Some(1 | 2), Some(1)) => 5,
        _ => return false,
    };
    let is_hash = |index| word(index).is_some_and(|word| word != 0);
    is_hash(hash_at)
        && is_hash(hash_at + 1)
        && word(hash_at + 8).is_some_and(|it| PROTOCOLS.contains(&it))
}
