//! One unit of a bucket: as listed, and as fetched.

use bytes::Bytes;
use ledgerproof_core::{LedgerRange, LedgerSeq, Limits, layout::Layout};

use super::{BucketError, Damage, ObjectError, batch, exported};

/// Something that one [`fetch`](super::Bucket::fetch) reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its key below the bucket's root, or the name of the file that it is part of.
    pub name: String,
    /// What it may hold. The first and last batches of an export can hold less.
    pub ledgers: LedgerRange,
    /// The bytes that a fetch reads.
    pub size: u64,
}

impl Object {
    /// The object at a SEP-54 key. `None` if `name` is no such key, or names only ledgers 0 and 1.
    pub fn galexie(name: impl Into<String>, size: u64) -> Option<Self> {
        let name = name.into();
        let ledgers = exported(Layout::parse_key(&name)?)?;
        Some(Self { name, ledgers, size })
    }
}

/// An object's bytes, not yet looked at.
#[derive(Debug)]
pub struct Fetched {
    object: Object,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Batch(Bytes, Limits),
    Ledger(Result<Bytes, Damage>),
}

impl Fetched {
    /// `stored` is the object as galexie writes it: a zstd-compressed `LedgerCloseMetaBatch`.
    pub fn galexie(object: Object, stored: Bytes, limits: Limits) -> Self {
        Self { object, content: Content::Batch(stored, limits) }
    }

    /// Like [`Self::galexie`], for a read that gives `None` where the object is too large.
    pub(super) fn within_limit(
        object: &Object,
        stored: Option<Bytes>,
        limits: Limits,
    ) -> Result<Self, BucketError> {
        let too_large = || Damage::TooLarge { limit: limits.ledger_bytes }.of(&object.name);
        Ok(Self::galexie(object.clone(), stored.ok_or_else(too_large)?, limits))
    }

    /// One ledger of a file, or what was found in its place.
    pub(super) fn ledger(object: Object, ledger: Result<Bytes, Damage>) -> Self {
        Self { object, content: Content::Ledger(ledger) }
    }

    /// Gives each `LedgerCloseMeta`, ascending. This is CPU work, and needs
    /// [`Limits::stack_bytes`] of stack.
    ///
    /// The ledger of a one-ledger batch is not walked here. Whoever extracts it must refuse
    /// trailing bytes, and compare its own sequence with the one given.
    pub fn unpack(self) -> Result<Vec<(LedgerSeq, Bytes)>, ObjectError> {
        let Self { object, content } = self;
        match content {
            Content::Batch(stored, limits) => batch::unpack(&object, &stored, &limits),
            Content::Ledger(ledger) => ledger.map(|xdr| vec![(object.ledgers.first(), xdr)]),
        }
        .map_err(|damage| damage.of(&object.name))
    }
}
