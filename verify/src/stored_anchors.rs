//! A trusted hash that matched is kept in both stores, and binds every later write.

use ledgerproof_core::RangeSet;
use ledgerproof_ingest::{Anchor, describe};

use crate::deployment::{Deployment, Run};

impl Deployment {
    /// Keeps the newest of each run of trusted hashes, since it vouches for the others.
    pub(crate) async fn store_anchors(&self, run: &mut Run) {
        let trusted = &run.outcome.trusted;
        for newest in Vec::from(trusted.keys().copied().collect::<RangeSet>()) {
            let ledger = newest.last();
            let Some([hash, others @ ..]) = trusted.get(&ledger).map(Vec::as_slice) else {
                continue;
            };
            if others.iter().all(|other| other == hash)
                && let Err(error) =
                    self.pipeline.anchors().add(Anchor { ledger, hash: *hash }).await
            {
                // A read-only replica can be verified all the same.
                let why = describe(&error);
                run.report.caveats.push(format!("The anchor at {ledger} was not stored: {why}."));
            }
        }
    }
}
