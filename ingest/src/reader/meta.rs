//! A stored ledger's exact bytes, which only a bucket has.

use std::collections::BTreeMap;

use futures::{TryFutureExt, TryStreamExt};
use ledgerproof_core::{LedgerRange, LedgerSeq};

use super::{BucketFault, BucketReader, Extracted, Reading, check_against_index};
use crate::{Error, lake::Lake};

impl BucketReader {
    /// Every ledger of a range that fits in memory, each held to its header and digest in the lake.
    pub async fn read_stored(
        &self,
        lake: &Lake,
        range: LedgerRange,
    ) -> Result<Vec<(LedgerSeq, Result<Extracted, BucketFault>)>, Error> {
        let readings = self.read(&range.into()).try_collect::<Vec<_>>();
        let (readings, heads) = futures::try_join!(readings, lake.store().heads(range).err_into())?;
        let heads = heads.into_iter().filter_map(|head| Some((head.ledger, head.row.ok()?)));
        let stored: BTreeMap<_, _> = heads.collect();
        let check = |ledger| match readings.iter().find(|it| it.ledgers().contains(ledger)) {
            None => Err(BucketFault::Absent),
            Some(Reading::Refused(refusal)) => Err(BucketFault::Refused(refusal.why.clone())),
            Some(Reading::Checked(offered)) => {
                let stored = stored.get(&ledger).ok_or(BucketFault::Unvouched)?;
                check_against_index(&offered.ledger.head, stored).map(|_| offered.clone())
            }
        };
        Ok(range.ledgers().map(|ledger| (ledger, check(ledger))).collect())
    }
}
