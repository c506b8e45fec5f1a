use anyhow::{Result, anyhow};
use ledgerproof_ingest::{Hazard, Pipeline, Rebuild, RebuildPlan, bucket::Location};
use ledgerproof_verify::wasm;

use super::ingest::conclude;
use crate::{
    context::{Context, on_signal},
    exit::Exit,
    ledgers::RangeFlags,
    output::{self, Format},
    progress,
};

/// Derive served rows again from the lake
///
/// It is safe beside a live ingest, and readers never see a window empty or doubled. If it is
/// stopped, the same command resumes it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof rebuild --source aquarius --since 30d
  ledgerproof rebuild --stale --write")]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(crate) struct Args {
    /// Read for the ledgers that the lake does not keep
    bucket: Option<Location>,

    /// These sources, stale or not
    #[arg(long, value_name = "SOURCE", value_delimiter = ',', group = "what")]
    source: Vec<String>,

    /// Whatever is stale, of any source.
    #[arg(long, group = "what")]
    stale: bool,

    #[command(flatten)]
    range: RangeFlags,

    /// Replace the rows, instead of only showing what would change
    #[arg(long)]
    write: bool,

    /// Derive also where a contract is known to have run code that no audit lists
    #[arg(long)]
    allow_unattested: bool,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        self.range.numbered()?;
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let mut rebuild = Rebuild::new(self.source, self.range.in_stores(pipeline).await?);
        rebuild.bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let mut plan = pipeline.plan_rebuild(&rebuild).await?;
        if !self.allow_unattested && has_unattested_code(pipeline, &plan).await? {
            let advice =
                "audit that code and list its hash under [audited], or give --allow-unattested";
            if self.write {
                return Err(Exit::Failed.because(anyhow!("nothing was rebuilt: {advice}")));
            }
            tracing::warn!("--write would be refused: {advice}");
        }
        if self.write {
            let stopping = pipeline.clone();
            on_signal(move || stopping.stop())?;
            let report =
                progress::of_pipeline("rebuilding", pipeline, pipeline.rebuild(&rebuild, &plan));
            return conclude(&report.await?, self.format);
        }
        progress::of_pipeline("comparing", pipeline, pipeline.preview(&rebuild, &mut plan)).await?;
        match self.format {
            Format::Json => output::print_json(&plan)?,
            Format::Text => print_plan(&plan)?,
        }
        if plan != RebuildPlan::default() {
            tracing::info!("nothing was written: add --write");
        }
        Ok(Exit::Done)
    }
}

/// Logs where the plan's contracts are known to have run code that no audit lists.
async fn has_unattested_code(pipeline: &Pipeline, plan: &RebuildPlan) -> Result<bool> {
    let mut found = false;
    for source in &plan.sources {
        let Some(range) = source.ledgers.span() else { continue };
        for span in wasm::unattested(pipeline, &source.source, range).await? {
            if !source.ledgers.within(span.ledgers).is_empty() {
                tracing::warn!("{span}");
                found = true;
            }
        }
    }
    Ok(found)
}

pub(super) fn print_plan(plan: &RebuildPlan) -> Result<()> {
    if *plan == RebuildPlan::default() {
        return output::print("nothing to rebuild");
    }
    let rows = plan.sources.iter().map(|it| {
        let counts = [it.ledgers.len(), it.added, it.removed, it.changed].map(|it| it.to_string());
        [it.source.clone()].into_iter().chain(counts).chain([format!("{:.3}", it.ledgers)])
    });
    let header = ["source", "ledgers", "rows added", "removed", "changed", "ranges"];
    output::print(output::table(header, rows))?;
    for source in plan.sources.iter().filter(|source| !source.out_of_reach.is_empty()) {
        let (name, ledgers) = (&source.source, &source.out_of_reach);
        output::print(format!("{name}: ledgers {ledgers:.5} are not in the lake; name a bucket"))?;
    }
    for source in plan.sources.iter().filter(|source| !source.poorer.is_empty()) {
        let (name, ledgers, why) = (&source.source, &source.poorer, Hazard::PoorerExport);
        output::print(format!("{name}: ledgers {ledgers:.5} would be left alone: {why}"))?;
    }
    Ok(())
}
