//! Checks ledgerproof's stores against the chain's own hashes, and mends what it finds.
//!
//! The verifier reads ledgers with its own code over the full XDR decoder, so a fault in
//! extraction cannot vouch for itself. Its CPU work runs on the pipeline's workers, whose threads
//! need [`Limits::stack_bytes`](ledgerproof_core::Limits::stack_bytes) of stack.

mod anchor;
mod deployment;
mod error;
mod finding;
mod gates;
mod options;
mod pass;
mod reference;
mod repair;
mod report;
mod rows;
mod stored_anchors;
mod tally;
mod unchecked;
mod verdict;
pub mod wasm;

use std::sync::Arc;

use ledgerproof_ingest::{Pipeline, bucket::Bucket};

use self::deployment::{Deployment, Scope};
pub use self::{
    anchor::{HistoryArchive, Trusted},
    error::{ParseError, VerifyError},
    finding::{Fault, Finding, Store},
    gates::Gate,
    options::{OnProgress, Options, Progress},
    repair::{Plan, Repair, repair},
    report::{
        Anchor, Audit, Capped, Format, GateReport, Period, Report, Settings, SourceAudit, Status,
    },
    unchecked::Unchecked,
    verdict::{Standing, Stop, Verdict, Verified},
};

/// Runs the gates in one pass, and stores the verdict. It is safe beside any writer.
///
/// Without a bucket there is no `census`, and ledgers that the lake lacks go unchecked.
pub async fn verify(
    pipeline: &Pipeline,
    bucket: Option<Arc<dyn Bucket>>,
    options: &Options,
    progress: OnProgress<'_>,
) -> Result<Report, VerifyError> {
    let deployment = Deployment::new(pipeline, bucket);
    let mut run = deployment.examine(options, Scope::AsAsked, progress).await?;
    let ok = run.report.ok();
    deployment.record(&mut run, options, ok).await?;
    Ok(run.report)
}

/// What earlier runs have verified, less whatever has been written or made stale since. `None`
/// if there has been no run.
pub async fn stored_verdict(pipeline: &Pipeline) -> Result<Option<Verdict>, VerifyError> {
    let deployment = Deployment::new(pipeline, None);
    let Some(_) = deployment.served.audit()?.verdict().await? else { return Ok(None) };
    let (verdict, _) = verdict::load(&deployment, &deployment.survey().await?).await?;
    Ok(Some(verdict))
}
