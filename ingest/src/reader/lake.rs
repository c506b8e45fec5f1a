//! The checks that hold a ledger to what the lake has stored about it.

use std::collections::BTreeMap;

use ledgerproof_core::{
    Hash, LedgerRange, LedgerSeq, Limits, Timestamp,
    lake::{EXTRACTOR_VERSION, LakeLedger, LakeTable, LedgerRow},
    xdr,
};
use ledgerproof_services::StoreError;
use stellar_xdr::LedgerHeader;

use super::{BucketFault, CheckedAgainst, LakeFault, Unavailable};
use crate::Error;
use crate::lake::{Contents, Lake};

/// Whether to give ledgers that an older extractor wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StaleLedgers {
    Refuse,
    Accept,
}

/// The outcome for each ledger that has a `ledgers` row, even an unreadable one.
pub(super) fn check_contents(
    contents: Contents,
    stale: StaleLedgers,
) -> BTreeMap<LedgerSeq, Result<LakeLedger, LakeFault>> {
    let ledgers = contents.ledgers.into_iter();
    let mut outcomes: BTreeMap<_, _> =
        ledgers.map(|ledger| (ledger.sequence(), check_ledger(ledger, stale))).collect();
    outcomes.extend(contents.index_only.iter().map(|it| (it.ledger, Err(LakeFault::IndexOnly))));
    for row in contents.unreadable {
        let why = format!("has an unreadable row in {}: {}", row.table, row.why);
        outcomes.insert(row.ledger, Err(LakeFault::Damaged(why)));
    }
    outcomes
}

fn check_ledger(ledger: LakeLedger, stale: StaleLedgers) -> Result<LakeLedger, LakeFault> {
    if ledger.digest() != ledger.head.digest {
        // The digest cannot say which table is at fault, but a count sometimes can.
        let miscounted = LakeTable::CHILDREN.into_iter().find_map(|table| {
            let found = ledger.row_count(table) as u64;
            let expected = ledger.head.row_count(table);
            (found != expected).then(|| format!(": {table} has {found} rows, not {expected}"))
        });
        return Err(LakeFault::Damaged(format!(
            "fails its digest{}",
            miscounted.unwrap_or_default()
        )));
    }
    if stale == StaleLedgers::Refuse && ledger.head.extractor_version < EXTRACTOR_VERSION {
        return Err(LakeFault::Stale);
    }
    Ok(ledger)
}

/// Holds a bucket's ledger to the lake's `ledgers` row, if there is one.
pub(super) fn check_against_header(
    offered: &LedgerRow,
    stored: Option<&LedgerRow>,
) -> Result<CheckedAgainst, BucketFault> {
    let Some(stored) = stored else { return Ok(CheckedAgainst::OwnHeader) };
    // The stored row may be the damaged one. Either of these cells alone identifies the ledger.
    if offered.hash != stored.hash && offered.header_xdr != stored.header_xdr {
        Err(BucketFault::OtherHash)
    } else if stored.is_fuller_than(offered) {
        Err(BucketFault::PoorerExport)
    } else {
        Ok(CheckedAgainst::StoredHeader)
    }
}

/// Holds a bucket's ledger to the `ledgers` row that the lake keeps in place of its body. No header
/// commits to entry changes or classic events, so only the digest shows that they are the same. It
/// is taken of rows in their own order, whatever order the object has.
pub(crate) fn check_against_index(
    offered: &LedgerRow,
    stored: &LedgerRow,
) -> Result<CheckedAgainst, BucketFault> {
    if offered.digest == stored.digest {
        return Ok(CheckedAgainst::StoredDigest);
    }
    let against = check_against_header(offered, Some(stored))?;
    // Another extractor's digest is of other rows.
    if stored.extractor_version == EXTRACTOR_VERSION {
        Err(BucketFault::Changed)
    } else {
        Ok(against)
    }
}

/// The `ledgers` rows of a range, without their ledgers' other rows. So only `hash` and
/// `closed_at` are checked, against `header_xdr`. The inner error is the first ledger that fails.
pub(crate) async fn stored_headers(
    lake: &Lake,
    range: LedgerRange,
) -> Result<Result<Vec<LedgerRow>, Unavailable>, StoreError> {
    let heads = lake.store().heads(range).await?.into_iter();
    let mut stored: BTreeMap<_, _> = heads.map(|head| (head.ledger, head.row)).collect();
    let header = |ledger| {
        let lake = match stored.remove(&ledger) {
            Some(Ok(row)) if Hash::of([&row.header_xdr]) != row.hash => {
                LakeFault::Damaged("has a header that does not match its hash".into())
            }
            Some(Ok(row)) if !has_its_headers_time(&row) => {
                LakeFault::Damaged("has another close time than its header".into())
            }
            Some(Ok(row)) => return Ok(row),
            Some(Err(cell)) => LakeFault::Damaged(format!("has an unreadable header: {cell}")),
            None => LakeFault::Absent,
        };
        Err(Unavailable {
            ledgers: LedgerRange::single(ledger),
            lake,
            bucket: BucketFault::NotGiven,
        })
    };
    Ok(range.ledgers().map(header).collect())
}

fn has_its_headers_time(row: &LedgerRow) -> bool {
    let header = xdr::decode::<LedgerHeader>(&row.header_xdr, &Limits::default());
    let seconds = row.closed_at.millis().unsigned_abs() / 1_000;
    header.is_ok_and(|header| header.scp_value.close_time.0 == seconds)
}

impl Lake {
    /// A ledger's `ledgers` row, of which only `header_xdr`, `hash` and `closed_at` are checked.
    pub async fn header(&self, ledger: LedgerSeq) -> Result<Result<LedgerRow, Unavailable>, Error> {
        let headers = stored_headers(self, LedgerRange::single(ledger)).await?;
        Ok(headers.map(|mut headers| headers.remove(0)))
    }

    /// The first stored ledger that closed at `time` or later. A damaged time can move that
    /// boundary only to a place next to its own ledger, so the ledgers on both sides are checked.
    pub async fn first_closed_since(&self, time: Timestamp) -> Result<Option<LedgerSeq>, Error> {
        let first = self.store().first_closed_since(time).await?;
        for ledger in first.into_iter().chain(first.and_then(LedgerSeq::previous)) {
            if let Err(header) = stored_headers(self, LedgerRange::single(ledger)).await?
                && header.is_damaged()
            {
                return Err(Error::DamagedLake(header));
            }
        }
        Ok(first)
    }
}
