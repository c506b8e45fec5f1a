use std::sync::Mutex;

use ledgerproof_core::{LedgerSeq, lake::LedgerRow};
use serde::Serialize;

use super::locked;
use crate::reader::Reading;

/// The newest protocol that this release is known to read in full.
const KNOWN_PROTOCOL: u32 = 30;

/// What a pipeline has done since it was made, for progress bars and metrics.
#[derive(Debug, Default)]
pub struct Progress(Mutex<ProgressSnapshot>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgressSnapshot {
    /// Ledgers that passes have set out to read, from a bucket or the lake.
    pub planned: u64,
    /// Those of `planned` that they have been through.
    pub done: u64,
    pub written_to_lake: u64,
    pub written_to_served: u64,
    pub refused: u64,
    /// Events and calls of admitted contracts that no source understood.
    pub unrecognised: u64,
    /// The highest protocol of any ledger read.
    pub protocol: u32,
    /// While following: the bucket's newest ledger, and how the last look at it went.
    pub bucket_newest: Option<LedgerSeq>,
    pub bucket: BucketHealth,
    /// While following: ledgers that the bucket lacks although it has later ones.
    pub holes: u64,
    /// While following: whether the last attempt to use the store failed.
    pub lake_down: bool,
    pub served_down: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BucketHealth {
    #[default]
    Readable,
    Denied,
    Unreachable,
}

impl Progress {
    pub fn snapshot(&self) -> ProgressSnapshot {
        locked(&self.0).clone()
    }

    pub(super) fn record_reading(&self, reading: &Reading) {
        self.update(|progress| match reading {
            Reading::Refused(refusal) => progress.refused += refusal.ledgers.len(),
            Reading::Checked(checked) => {
                let LedgerRow { ledger, protocol_version: protocol, .. } = checked.ledger.head;
                if protocol > progress.protocol.max(KNOWN_PROTOCOL) {
                    tracing::warn!(
                        "ledger {ledger} is of protocol {protocol}, which is newer than this release"
                    );
                }
                progress.protocol = progress.protocol.max(protocol);
            }
        });
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut ProgressSnapshot) -> T) -> T {
        change(&mut locked(&self.0))
    }
}
