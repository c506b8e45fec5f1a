//! When the newest stored ledger is old: whether the indexer is behind or the bucket has stopped.

use std::time::Duration;

use indicatif::HumanDuration;
use ledgerproof_core::Timestamp;
use ledgerproof_ingest::BucketHealth;
use serde::Serialize;

use super::{BucketSighting, ServedStatus, seconds_between};
use crate::output::counted;

/// Ledgers close every five seconds, and followers report as often.
const QUIET_SECONDS: i64 = 60;

/// A follower's report is a few seconds old, so a smaller difference says nothing.
const BEHIND_LEDGERS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    /// Nothing has reported on a bucket lately.
    NotFollowing,
    /// The served tier has the bucket's newest ledger, and the bucket grows.
    Live,
    /// The bucket has ledgers that the served tier does not.
    Behind,
    /// The served tier has the bucket's newest ledger, and that one is old.
    BucketStopped,
    BucketDenied,
    BucketUnreachable,
}

pub(super) fn assess(
    served: &ServedStatus,
    bucket: Option<&BucketSighting>,
    now: Timestamp,
) -> (Condition, String) {
    let ago = |then| HumanDuration(Duration::from_secs(seconds_between(then, now).unsigned_abs()));
    let is_recent = |then| seconds_between(then, now) < QUIET_SECONDS;
    let Some(bucket) = bucket else {
        return (Condition::NotFollowing, "not following a bucket".into());
    };
    let name = &bucket.name;
    if !is_recent(bucket.seen_at) {
        let summary =
            format!("not following: {name} was last looked at {} ago", ago(bucket.seen_at));
        return (Condition::NotFollowing, summary);
    }
    let ours = served.newest.map_or(0, |ledger| ledger.0);
    let behind = bucket.newest.map_or(0, |theirs| theirs.0.saturating_sub(ours));
    let grows = bucket.grew_at.into_iter().chain(served.newest_closed_at).any(is_recent);
    match bucket.health {
        BucketHealth::Denied => (Condition::BucketDenied, format!("access to {name} is denied")),
        BucketHealth::Unreachable => {
            (Condition::BucketUnreachable, format!("{name} is unreachable"))
        }
        BucketHealth::Readable if behind > BEHIND_LEDGERS || (behind > 0 && !grows) => (
            Condition::Behind,
            format!("we are behind {name} by {}", counted(behind.into(), "ledger")),
        ),
        BucketHealth::Readable if grows => (Condition::Live, format!("keeping up with {name}")),
        BucketHealth::Readable => (
            Condition::BucketStopped,
            format!("the bucket has stopped: {name} has nothing newer than we do"),
        ),
    }
}
