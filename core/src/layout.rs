//! How a galexie (SEP-54) bucket names its objects, and the manifest that describes it.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::{LedgerRange, LedgerSeq};

/// The suffix that galexie writes today.
const SUFFIX: &str = ".xdr.zst";
/// The suffix that it wrote before version 23, for the same content.
const OLD_SUFFIX: &str = ".xdr.zstd";

/// The description that galexie leaves at the root of a bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub network_passphrase: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub compression: String,
    pub ledgers_per_batch: u32,
    pub batches_per_partition: u32,
}

impl Manifest {
    /// Its key, relative to the bucket's root.
    pub const KEY: &str = ".config.json";

    pub fn new(passphrase: &str, ledgers_per_batch: u32, batches_per_partition: u32) -> Self {
        Self {
            network_passphrase: passphrase.to_owned(),
            version: "1.0".to_owned(),
            compression: "zstd".to_owned(),
            ledgers_per_batch,
            batches_per_partition,
        }
    }

    /// `None` where [`Layout::new`] refuses the sizes.
    pub fn layout(&self) -> Option<Layout> {
        Layout::new(self.ledgers_per_batch, self.batches_per_partition)
    }
}

/// The batch and partition sizes of a bucket, which fix the key of every ledger.
///
/// A key states its own range, so reading one needs no layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    ledgers_per_batch: NonZeroU32,
    ledgers_per_partition: NonZeroU32,
}

impl Layout {
    /// `None` if a size is zero, or a partition would be wider than a ledger number.
    pub fn new(ledgers_per_batch: u32, batches_per_partition: u32) -> Option<Self> {
        let ledgers_per_batch = NonZeroU32::new(ledgers_per_batch)?;
        let ledgers_per_partition =
            ledgers_per_batch.checked_mul(NonZeroU32::new(batches_per_partition)?)?;
        Some(Self { ledgers_per_batch, ledgers_per_partition })
    }

    /// The key of the object that holds `ledger`, relative to the bucket's root.
    pub fn key(&self, ledger: LedgerSeq) -> String {
        let batch = name(ledger, self.ledgers_per_batch);
        if self.ledgers_per_partition == self.ledgers_per_batch {
            format!("{batch}{SUFFIX}")
        } else {
            format!("{}/{batch}{SUFFIX}", name(ledger, self.ledgers_per_partition))
        }
    }

    /// The ledgers that the last segment of `key` names, if that is an object's name.
    pub fn parse_key(key: &str) -> Option<LedgerRange> {
        let file = key.rsplit('/').next()?;
        parse_name(file.strip_suffix(SUFFIX).or_else(|| file.strip_suffix(OLD_SUFFIX))?)
    }

    /// The ledgers that a partition's folder names, if `folder` is such a name.
    pub fn parse_partition(folder: &str) -> Option<LedgerRange> {
        parse_name(folder)
    }

    /// How the name of whatever begins at `ledger` starts. Later ledgers sort first.
    pub fn sort_prefix(ledger: LedgerSeq) -> String {
        format!("{:08X}", u32::MAX - ledger.0)
    }
}

/// The name of the aligned run of `width` ledgers around `ledger`.
fn name(ledger: LedgerSeq, width: NonZeroU32) -> String {
    let first = ledger.0 - ledger.0 % width;
    let prefix = Layout::sort_prefix(LedgerSeq(first));
    match width.get() - 1 {
        0 => format!("{prefix}--{first}"),
        more => format!("{prefix}--{first}-{}", first.saturating_add(more)),
    }
}

fn parse_name(name: &str) -> Option<LedgerRange> {
    let (prefix, numbers) = name.split_once("--")?;
    let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
    let (first, last) = (parse_number(first)?, parse_number(last)?);
    // Listings seek by the prefix, so a name with the wrong one would be found only by chance.
    if prefix == Layout::sort_prefix(first) { LedgerRange::new(first, last) } else { None }
}

fn parse_number(digits: &str) -> Option<LedgerSeq> {
    if digits.starts_with('+') { None } else { digits.parse().ok().map(LedgerSeq) }
}
