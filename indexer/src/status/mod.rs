//! How a deployment stands: coverage, lag, staleness and the verdict.

mod condition;
mod exchanges;
mod follower;
mod monitor;
mod text;

use ledgerproof_core::{LedgerSeq, Network, RangeSet, Timestamp};
use ledgerproof_exchanges::ExchangeStatus;
use ledgerproof_ingest::lake::LakeKeep;
use ledgerproof_verify::Verdict;
use serde::Serialize;

pub(crate) use self::{
    condition::Condition,
    exchanges::exchanges_table,
    follower::{BucketSighting, report_follower},
    monitor::Monitor,
};

#[derive(Clone, Serialize)]
pub(crate) struct Status {
    pub(crate) at: Timestamp,
    pub(crate) network: Option<Network>,
    pub(crate) condition: Condition,
    /// The condition in a sentence.
    pub(crate) summary: String,
    /// `None` without a lake, or if it does not answer.
    pub(crate) lake: Option<LakeStatus>,
    /// Why the lake does not answer.
    pub(crate) lake_error: Option<String>,
    pub(crate) served: ServedStatus,
    /// As a follower last saw it, or as it is now.
    pub(crate) bucket: Option<BucketSighting>,
    /// `None` until `verify` has run. It may be absent while the lake does not answer.
    pub(crate) verdict: Option<Verdict>,
    /// Off chain, and no part of `condition` or `verdict`.
    pub(crate) exchanges: ExchangeStatus,
}

#[derive(Clone, Serialize)]
pub(crate) struct LakeStatus {
    /// What it keeps of the ledgers that it is given.
    pub(crate) keep: LakeKeep,
    /// Whole ledgers.
    pub(crate) covered: RangeSet,
    /// Stored without their bodies, which are read from a bucket.
    pub(crate) index_only: RangeSet,
    /// Stored by an earlier release, and not yet to be found by address.
    pub(crate) unindexed: RangeSet,
    /// Asked for, and neither held nor pruned.
    pub(crate) missing: RangeSet,
    /// Written by an older extractor.
    pub(crate) stale: RangeSet,
    /// Ledgers that name another hash than the ledger before them has.
    pub(crate) broken_links: Vec<LedgerSeq>,
    /// Data that ClickHouse set aside as broken, as after a power loss.
    pub(crate) broken_parts: Vec<String>,
    pub(crate) pruned_below: Option<LedgerSeq>,
}

#[derive(Clone, Serialize)]
pub(crate) struct ServedStatus {
    pub(crate) newest: Option<LedgerSeq>,
    pub(crate) newest_closed_at: Option<Timestamp>,
    /// From the newest ledger's close until now.
    pub(crate) lag_seconds: Option<i64>,
    pub(crate) pruned_below: Option<LedgerSeq>,
    pub(crate) sources: Vec<SourceStatus>,
}

#[derive(Clone, Serialize)]
pub(crate) struct SourceStatus {
    pub(crate) name: String,
    pub(crate) enabled: bool,
    /// Written, and not stale.
    pub(crate) covered: RangeSet,
    pub(crate) stale: RangeSet,
    /// What the lake was asked for or another source has, and this one has never written.
    pub(crate) missing: RangeSet,
}

impl Status {
    /// Without the operator's hosts and paths, or a store's own words, which can hold either.
    pub(crate) fn public(&self) -> Self {
        let bucket =
            self.bucket.clone().map(|it| BucketSighting { name: "the bucket".into(), ..it });
        let (condition, summary) = condition::assess(&self.served, bucket.as_ref(), self.at);
        let lake_error = self.lake_error.as_ref().map(|_| "the lake does not answer".to_owned());
        Self { condition, summary, lake_error, bucket, ..self.clone() }
    }
}

pub(crate) fn now() -> Timestamp {
    Timestamp::from_millis(jiff::Timestamp::now().as_millisecond().max(0).unsigned_abs())
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> i64 {
    (later.millis() - earlier.millis()).max(0) / 1_000
}
