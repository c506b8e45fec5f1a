use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use ledgerproof_core::{
    lake::LakeLedger,
    served::{Coverage, ServedRow, ServedTable, Stamp},
};
use ledgerproof_ingest::{
    lake::{LakeStore, Target},
    served::{ServedState, SourceState},
};

use super::{Layer, Result, Tx};
use crate::support::story::SOURCES;

/// Makes this code act as the release before it, whose extractor and whose decoders of the story's
/// sources are one version lower: it writes each version less one, and reads it plus one.
pub(crate) struct OldRelease {
    /// What its decoders got wrong.
    pub(crate) flaw: fn(&mut ServedRow),
}

impl OldRelease {
    pub(crate) fn wrong_key(row: &mut ServedRow) {
        row.origin.id.push('0');
    }
}

fn shift(coverage: &mut BTreeMap<String, Coverage>, by: i32) {
    for (_, coverage) in coverage.iter_mut().filter(|(name, _)| SOURCES.contains(&name.as_str())) {
        for (range, stamp) in coverage.ranges().collect::<Vec<_>>() {
            coverage.stamp(range, Stamp { version: stamp.version.strict_add_signed(by), ..stamp });
        }
    }
}

#[async_trait]
impl Layer for OldRelease {
    fn extractor_version(&self, stored: u32) -> u32 {
        stored + 1
    }

    async fn insert(&self, lake: &dyn LakeStore, to: Target, of: &[Arc<LakeLedger>]) -> Result<()> {
        let older = |ledger: &Arc<LakeLedger>| {
            let mut ledger = LakeLedger::clone(ledger);
            ledger.head.extractor_version -= 1;
            ledger.head.digest.0[0] ^= 1;
            Arc::new(ledger)
        };
        lake.insert(to, &of.iter().map(older).collect::<Vec<_>>()).await
    }

    async fn state(&self, tx: &mut Tx) -> Result<ServedState> {
        let mut state = tx.inner.state().await?;
        for name in SOURCES {
            state.sources.get_mut(name).into_iter().for_each(|source| source.version += 1);
        }
        shift(&mut state.coverage, 1);
        Ok(state)
    }

    async fn put_source(&self, tx: &mut Tx, name: &str, state: &SourceState) -> Result<()> {
        let version = state.version - u32::from(SOURCES.contains(&name));
        tx.inner.put_source(name, &SourceState { version, ..state.clone() }).await
    }

    async fn put_coverage(&self, tx: &mut Tx, of: &BTreeMap<String, Coverage>) -> Result<()> {
        let mut coverage = of.clone();
        shift(&mut coverage, -1);
        tx.inner.put_coverage(&coverage).await
    }

    async fn insert_rows(&self, tx: &mut Tx, to: ServedTable, rows: &[&ServedRow]) -> Result<()> {
        let mut rows: Vec<_> = rows.iter().copied().cloned().collect();
        rows.iter_mut().for_each(self.flaw);
        tx.inner.insert_rows(to, &Vec::from_iter(&rows)).await
    }
}
