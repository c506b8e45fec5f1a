//! One ledger's copies in the lake and in the bucket, and the choice of a sound one.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Hash, LedgerSeq,
    lake::{EXTRACTOR_VERSION, LakeLedger, LedgerRow},
};
use ledgerproof_ingest::{lake::IndexSum, reader::UncheckedMeta};

use crate::reference::{DecodedLedger, ReferenceDecoder};

pub(crate) struct LedgerCopies<'a> {
    pub(crate) ledger: LedgerSeq,
    /// `None` if the lake lacks the ledger or its body, or if it is unreadable.
    pub(crate) lake: Option<LakeCopy>,
    /// Its `ledgers` row, where the lake keeps only the index.
    pub(crate) header: Option<LedgerRow>,
    /// Some of its rows in the lake could not be read.
    pub(crate) is_unreadable: bool,
    /// Its entries in `transaction_hashes`.
    pub(crate) indexed: Option<BTreeSet<u64>>,
    /// Its entries in each table of the index.
    pub(crate) index_sums: Option<[IndexSum; 2]>,
    /// `None` if the bucket lacks the ledger, or was not read. An error says how it is damaged.
    pub(crate) bucket: Option<Result<BucketCopy<'a>, String>>,
}

pub(crate) struct LakeCopy {
    pub(crate) rows: LakeLedger,
    /// Computed from the rows.
    pub(crate) digest: Hash,
}

/// The rows that the reference decoder makes of the bucket's ledger.
pub(crate) struct BucketCopy<'a> {
    decoded: DecodedLedger<'a>,
    pub(crate) rows: LakeLedger,
    /// If not, they have passed their hash checks.
    pub(crate) equals_lake: bool,
}

/// A ledger that has passed its hash checks.
pub(crate) struct SoundLedger {
    pub(crate) rows: LakeLedger,
    /// If not, the rows are the bucket's.
    pub(crate) is_from_lake: bool,
    /// The bucket has a readable ledger of this number, and no gate found that it differs.
    pub(crate) is_confirmed: bool,
}

/// The ledger before the one being checked. There is none after a gap or an unsound ledger.
#[derive(Clone, Copy)]
pub(crate) struct Predecessor<'a> {
    /// With the header's XDR, which has this row's hash.
    pub(crate) head: &'a LedgerRow,
    /// The lake holds both ledgers.
    pub(crate) both_in_lake: bool,
}

impl<'a> LedgerCopies<'a> {
    /// The lake's rows, unless another release's extractor wrote them.
    pub(crate) fn current_rows(&self) -> Option<&LakeLedger> {
        self.lake.as_ref().map(|it| &it.rows).filter(|rows| is_current(rows))
    }

    /// The bucket's ledger, if it gives exactly the lake's rows. Decoding those would give it again.
    pub(crate) fn decoded_twin(&self) -> Option<&DecodedLedger<'a>> {
        let bucket = self.bucket.as_ref()?.as_ref().ok()?;
        bucket.equals_lake.then_some(&bucket.decoded)
    }

    /// Whether the bucket has the same ledger from an export that leaves out some of the lake's rows.
    pub(crate) fn is_bucket_poorer(&self) -> bool {
        let Some(Ok(BucketCopy { rows: bucket, .. })) = &self.bucket else { return false };
        let header = self.header.as_ref().filter(|head| head.digest != bucket.head.digest);
        let stored = self.current_rows().map(|rows| &rows.head).or(header);
        stored.is_some_and(|it| it.hash == bucket.head.hash && it.is_fuller_than(&bucket.head))
    }

    /// Whether the bucket has the indexed ledger from the same kind of export, with other rows.
    pub(crate) fn is_bucket_changed(&self) -> bool {
        let (Some(stored), Some(Ok(bucket))) = (&self.header, &self.bucket) else { return false };
        let offered = &bucket.rows.head;
        stored.extractor_version == EXTRACTOR_VERSION
            && stored.hash == offered.hash
            && stored.digest != offered.digest
            && !stored.is_fuller_than(offered)
            && !offered.is_fuller_than(stored)
    }

    pub(super) fn decode_bucket_copy(
        &mut self,
        meta: UncheckedMeta,
        decoder: &'a ReferenceDecoder,
    ) {
        let stored = self.current_rows();
        let read = || {
            let meta = meta.map_err(|error| error.to_string())?;
            let ledger = decoder.read_meta(&meta).map_err(|error| error.to_string())?;
            let mut rows = ledger.rows().map_err(|error| error.to_string())?;
            if rows.sequence() != self.ledger {
                return Err(format!("ledger {} stands in its place", rows.sequence()));
            }
            rows.head.digest = match self.header {
                Some(_) => rows.digest(),
                None => stored.map(|it| it.head.digest).unwrap_or_default(),
            };
            let equals_lake = stored == Some(&rows);
            // Equal rows would only repeat the hash checks of the lake's copy.
            if !equals_lake && let Some(broken) = ledger.broken_hashes().into_iter().next() {
                return Err(broken.message);
            }
            Ok(BucketCopy { decoded: ledger, rows, equals_lake })
        };
        self.bucket = Some(read());
    }

    /// The lake's copy if it is trusted, and else the bucket's if that can stand in for it.
    pub(super) fn into_sound(self, trusts_lake: bool) -> Option<SoundLedger> {
        let is_bucket_unfit = self.is_bucket_poorer() || self.is_bucket_changed();
        let lake = self.lake.map(|it| it.rows).filter(is_current);
        match (lake, self.bucket.and_then(Result::ok)) {
            (Some(rows), bucket) if trusts_lake => {
                Some(SoundLedger { rows, is_from_lake: true, is_confirmed: bucket.is_some() })
            }
            (_, Some(BucketCopy { rows, .. })) if !is_bucket_unfit => {
                Some(SoundLedger { rows, is_from_lake: false, is_confirmed: true })
            }
            _ => None,
        }
    }
}

fn is_current(rows: &LakeLedger) -> bool {
    rows.head.extractor_version == EXTRACTOR_VERSION
}
