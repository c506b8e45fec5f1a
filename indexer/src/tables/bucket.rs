//! Reading a bucket with no stores.

use std::sync::Arc;

use anyhow::Result;
use futures::{Stream, TryStreamExt, future};
use ledgerproof_core::{Network, RangeSet, lake::LakeLedger};
use ledgerproof_ingest::{
    bucket::{Bucket, Location},
    reader::{BucketReader, Reading},
};

use crate::{context::Context, exit::bail_usage, ledgers::RangeFlags};

pub(crate) struct BucketScan {
    pub(crate) bucket: Arc<dyn Bucket>,
    pub(crate) network: Network,
    reader: BucketReader,
}

/// What a scan has met so far.
#[derive(Default)]
pub(crate) struct Seen {
    /// The ledgers that the bucket has, sound or not.
    pub(crate) ledgers: RangeSet,
    pub(crate) has_refused: bool,
}

impl BucketScan {
    pub(crate) async fn open(
        context: &Context,
        location: &Location,
        range: &RangeFlags,
    ) -> Result<Self> {
        if range.is_open() && matches!(location, Location::Pubnet | Location::Testnet) {
            bail_usage!("{location} is too large to decode whole: give a range");
        }
        let bucket = context.bucket(location).await?;
        // Ledgers without transactions are the same under any network.
        let network = context.network_of(&bucket, range.numbered()?, None).await?;
        let network = network.unwrap_or_else(Network::pubnet);
        Ok(Self { reader: context.reader(&bucket, &network), bucket, network })
    }

    /// The wanted ledgers that pass their checks, in ascending order. The others are logged.
    pub(crate) fn ledgers(
        &self,
        wanted: &RangeSet,
        seen: &mut Seen,
    ) -> impl Stream<Item = Result<Arc<LakeLedger>>> {
        self.reader.read(wanted).err_into().try_filter_map(|reading: Reading| {
            seen.ledgers.insert(reading.ledgers());
            future::ok(match reading {
                Reading::Checked(checked) => Some(checked.ledger),
                Reading::Refused(refusal) => {
                    tracing::error!("{refusal}");
                    seen.has_refused = true;
                    None
                }
            })
        })
    }
}

pub(crate) fn report_missing(missing: &RangeSet, bucket: &str) {
    match missing.len() {
        0 => {}
        1 => tracing::error!("ledger {missing} is missing from {bucket}"),
        _ => tracing::error!("ledgers {missing:.50} are missing from {bucket}"),
    }
}
