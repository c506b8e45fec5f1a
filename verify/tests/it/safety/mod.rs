//! No command loses a true row: not to another history, a poorer export or a damaged row.

mod damage;
mod exports;
mod histories;
mod sequences;

use ledgerproof_core::{Hash, LedgerRange, LedgerSeq, Network};
use ledgerproof_fixtures::{LedgerParts, reseal};
use ledgerproof_ingest::{Anchor, Error, FillReport, Ingest, Pipeline, Rebuild};
use ledgerproof_verify::{Repair, VerifyError, VerifyOptions, repair};
use stellar_xdr::{LedgerCloseMeta, TransactionMeta, VecM};

use crate::support::{Folder, World, forged, story};

/// A sound chain that parts from this one at the ledger of this index.
fn fork(chain: &[LedgerCloseMeta], at: usize) -> Vec<LedgerCloseMeta> {
    let mut fork = chain[..at].to_vec();
    for ledger in &chain[at..] {
        let mut ledger = forged(ledger);
        if let Some(previous) = fork.last() {
            ledger.header_mut().header.previous_ledger_hash = previous.header().hash.clone();
            reseal(&mut ledger, &Network::generated());
        }
        fork.push(ledger);
    }
    fork
}

/// The same ledgers, as a node without classic and diagnostic events exports them.
fn poorer(chain: &[LedgerCloseMeta]) -> Vec<LedgerCloseMeta> {
    let mut chain = chain.to_vec();
    for (_, meta) in chain.iter_mut().flat_map(LedgerParts::applied_mut) {
        let TransactionMeta::V4(meta) = meta else { continue };
        (meta.events, meta.diagnostic_events) = Default::default();
        if meta.soroban_meta.is_none() {
            meta.operations.iter_mut().for_each(|operation| operation.events = VecM::default());
        }
    }
    chain
}

fn trusting(ledger: &LedgerCloseMeta) -> VerifyOptions {
    let entry = ledger.header();
    let trusted = Anchor { ledger: LedgerSeq(entry.header.ledger_seq), hash: Hash(entry.hash.0) };
    VerifyOptions { trusted: vec![trusted], ..VerifyOptions::default() }
}

impl World {
    async fn holding(chain: &[LedgerCloseMeta], has_lake: bool) -> Self {
        let world = Self::empty(Folder::of(chain).await, Network::generated(), has_lake);
        world.ingest(LedgerRange::ALL).await;
        world
    }

    /// A running pipeline remembers the registry as it was before any damage.
    fn as_a_new_process(&self) -> &Pipeline {
        self.pipeline().sources().clear();
        self.pipeline()
    }

    async fn try_repair(
        &self,
        folder: Option<&Folder>,
        options: &VerifyOptions,
    ) -> Result<Repair, VerifyError> {
        repair(self.pipeline(), folder.map(|it| it.bucket.clone()), options, true, &|_| ()).await
    }

    async fn try_ingest(&self, folder: &Folder, range: LedgerRange) -> Result<FillReport, Error> {
        let ingest = Ingest::new(folder.bucket.clone(), Network::generated(), range.into());
        self.as_a_new_process().ingest(&ingest).await
    }

    async fn try_rebuild(
        &self,
        folder: Option<&Folder>,
        sources: &[&str],
        range: LedgerRange,
    ) -> Result<FillReport, Error> {
        let mut rebuild = Rebuild::new(sources.iter().map(ToString::to_string).collect(), range);
        rebuild.bucket = folder.map(|it| it.bucket.clone());
        let pipeline = self.as_a_new_process();
        pipeline.rebuild(&rebuild, &pipeline.plan_rebuild(&rebuild).await?).await
    }

    /// The first cell of a statement's result.
    async fn number(&self, sql: &str) -> u32 {
        self.served_sql(sql).await[0][0].as_u64().unwrap().try_into().unwrap()
    }

    async fn count(&self, rows: &str) -> u32 {
        self.number(&format!("SELECT count(*) FROM {rows}")).await
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, impl std::error::Error>, why: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(why), "{error}");
}
