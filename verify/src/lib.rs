//! Checks ledgerproof's stores against the chain's own hashes, and mends what it finds.
//!
//! The verifier reads ledgers with its own code over the full XDR decoder, so a fault in
//! extraction cannot vouch for itself. Its CPU work runs on the pipeline's workers, whose threads
//! need [`Limits::stack_bytes`](ledgerproof_core::Limits::stack_bytes) of stack.

mod archive;
mod audit;
mod check;
mod deployment;
mod error;
mod gates;
mod observations;
mod options;
mod pass;
mod reference;
mod remedy;
mod repair;
mod rows;
mod skipped;
mod tally;
mod verdict;
pub mod wasm;

use std::sync::Arc;

use ledgerproof_ingest::{Pipeline, bucket::Bucket};

pub use self::{
    audit::{AnchorAudit, Audit, CheckedPeriod, SettingsAudit, SourceAudit},
    error::{OptionError, VerifyError},
    gates::Gate,
    options::{OnProgress, PassProgress, VerifyOptions, parse_anchor},
    repair::{Repair, RepairPlan, repair},
    verdict::{Standing, StartingState, StopReason, Verdict, Verified},
};
use self::{
    deployment::{Deployment, RunScope},
    verdict::StoredVerdict,
};

pub type VerifyReport = ledgerproof_report::Report<Audit, Verdict>;

/// Runs the gates in one pass, and stores the verdict. It is safe beside any writer.
///
/// Without a bucket there is no `census`, and ledgers that the lake lacks go unchecked.
pub async fn verify(
    pipeline: &Pipeline,
    bucket: Option<Arc<dyn Bucket>>,
    options: &VerifyOptions,
    progress: OnProgress<'_>,
) -> Result<VerifyReport, VerifyError> {
    let deployment = Deployment::new(pipeline, bucket);
    let mut run = deployment.examine(options, RunScope::AsAsked, progress).await?;
    let ok = run.report.ok();
    deployment.record(&mut run, options, ok).await?;
    Ok(run.report)
}

/// What earlier runs have verified, less whatever has been written or made stale since. `None`
/// if there has been no run.
pub async fn stored_verdict(pipeline: &Pipeline) -> Result<Option<Verdict>, VerifyError> {
    let deployment = Deployment::new(pipeline, None);
    let Some(stored) = StoredVerdict::read(&deployment.served).await? else { return Ok(None) };
    let survey = deployment.survey(stored).await?;
    Ok(Some(verdict::refresh(survey.verdict.verdict.clone(), &deployment, &survey).await?))
}
