//! `state`: the entry changes add up to the buckets that the headers commit to, and the starting
//! state is its checkpoint's.

mod findings;
mod spans;
mod starting;

use std::{
    mem::take,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use ledgerproof_core::{RangeSet, consensus::Header, lake::LakeTable, xdr};
use ledgerproof_ingest::{
    archive::{Archive, ArchiveError},
    state::{Checkpoint, StateError},
};
use ledgerproof_report::{Capped, Fault, Finding, Storage};
use ledgerproof_services::describe;

use self::spans::{Folded, Spans};
use crate::{
    check::{Blames, Certifies, Check, DueLedgers, GateSpec, lock},
    error::Result,
    observations::{Observations, Subject},
    pass::{Deriver, PassContext, PassEnd, SoundWindow},
    skipped::SkipReason,
};

pub(super) const GATE: GateSpec = GateSpec {
    name: "state",
    claim: "The net entry changes, and any starting state, are those of the bucket list.",
    unit: "buckets",
    needs: &[],
    blames: Blames::Lake,
    certifies: Some(Certifies::NetChanges),
    guides_repair: false,
    start: |_| Box::<State>::default(),
};

const CHECKPOINTS_AT_ONCE: usize = 4;
/// One changed balance is enough to name, and a bucket of another chain would differ everywhere.
const DIFFERENCES_PER_BUCKET: usize = 10;

#[derive(Default)]
struct State {
    spans: Mutex<Spans>,
    /// What is wrong with the archive's own files. It says nothing about the stores.
    refusals: Mutex<Capped<Finding>>,
}

#[async_trait]
impl Check for State {
    fn due(&self, _: &PassContext) -> DueLedgers {
        DueLedgers::Lake(lock(&self.spans).seen.clone())
    }

    fn check_in_order(
        &self,
        context: &PassContext,
        window: &SoundWindow,
        _: &[Deriver],
        seen: &mut Observations,
    ) {
        if window.is_checked && context.options.history_archive.is_some() {
            let mut spans = lock(&self.spans);
            for ledger in &window.ledgers {
                spans.add(&ledger.rows, &context.decoder.limits, seen);
            }
        }
    }

    async fn after_window(&self, context: &PassContext) -> Result<Vec<Observations>> {
        let Some(archive) = &context.options.history_archive else { return Ok(Vec::new()) };
        let ready = take(&mut lock(&self.spans).ready);
        let checks = stream::iter(ready).map(|folded| self.check(context, archive, folded));
        checks.buffered(CHECKPOINTS_AT_ONCE).try_collect().await
    }

    async fn finish(&self, context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
        let mut seen = Observations::default();
        let checked = starting::check(context, &mut seen).await;
        self.note_refusal(checked)?;
        if context.options.history_archive.is_none() {
            seen.set_skip_reason("no history archive was given");
        }
        let unspanned = lock(&self.spans).unspanned();
        if !unspanned.is_empty() {
            seen.skipped.push((SkipReason::NoWholeSpan, unspanned));
        }
        end.add(seen);
        for finding in take(&mut *lock(&self.refusals)).kept() {
            end.fail_run(finding.clone(), "verify against another history archive");
        }
        Ok(())
    }
}

impl State {
    async fn check(
        &self,
        context: &PassContext,
        archive: &Archive,
        folded: Folded,
    ) -> Result<Observations> {
        let ledgers: RangeSet = folded.spans.iter().map(|span| span.ledgers).collect();
        let compared = compare(context, archive, folded).await.map_err(Into::into);
        Ok(self.note_refusal(compared)?.unwrap_or_else(|| Observations {
            skipped: vec![(SkipReason::NoBucketList, ledgers)],
            ..Observations::default()
        }))
    }

    /// `None` if the archive lacks a file, or has a false one. Neither ends the run.
    fn note_refusal<T>(
        &self,
        result: std::result::Result<T, ledgerproof_ingest::Error>,
    ) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(ledgerproof_ingest::Error::State(StateError::Archive(error))) => match error {
                error if error.is_absent() => Ok(None),
                ArchiveError::Damaged { .. } => {
                    let why = describe(&error);
                    let finding = Finding::new(Storage::File, "archive", Fault::Unreadable, why);
                    lock(&self.refusals).push(finding);
                    Ok(None)
                }
                error => Err(error.into()),
            },
            Err(error) => Err(error.into()),
        }
    }
}

/// Holds the archive's list to the stored header, and each span to its bucket.
async fn compare(
    context: &PassContext,
    archive: &Archive,
    Folded { header_xdr, spans }: Folded,
) -> std::result::Result<Observations, StateError> {
    let limits = context.decoder.limits;
    let header = Header::new(xdr::decode(&header_xdr, &limits)?);
    let checkpoint = Checkpoint::open(archive, &header, &context.pipeline_options()).await?;
    let network = Arc::new(context.decoder.network.clone());
    let checks = spans.into_iter().zip(std::iter::repeat(network)).map(|(span, network)| {
        let hash = checkpoint.live_buckets()[span.bucket];
        async move {
            let records = archive.transient_bucket(hash).await?.records()?;
            let check = move || {
                let differences = span.changes.compare(records, DIFFERENCES_PER_BUCKET, &limits)?;
                let describe = |it| findings::of(it, span.ledgers, &network, &limits);
                let defects: Vec<_> = differences.iter().map(describe).collect();
                Ok::<_, StateError>((span.ledgers, defects))
            };
            context.workers.run(check).await?
        }
    });
    let mut seen = Observations::default();
    for (ledgers, defects) in try_join_all(checks).await? {
        seen.count(1);
        seen.compared.push((Subject::Lake, ledgers.into()));
        seen.defects.extend(defects);
    }
    seen.compared_tables([LakeTable::EntryChanges]);
    Ok(seen)
}
