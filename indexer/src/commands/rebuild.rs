use anyhow::{Result, anyhow};
use ledgerproof_ingest::{Pipeline, Rebuild, RebuildPlan, SourcePlan, bucket::Location};
use ledgerproof_verify::wasm;

use super::{summary::print_summary, wasm::warn_unsearched};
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
/// stopped, the same command resumes it. With --source and no range, it applies what the settings
/// file has changed in those sources' declarations.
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
        let redeclared = redeclare(context, pipeline, &mut rebuild, self.range.is_open()).await?;
        let mut plan = pipeline.plan_rebuild(&rebuild).await?;
        if !self.allow_unattested && has_unattested_code(pipeline, &plan).await? {
            let advice =
                "audit that code and list its hash under [audited], or give --allow-unattested";
            if self.write {
                return Err(Exit::Failed.because(anyhow!("nothing was rebuilt: {advice}")));
            }
            tracing::warn!("--write would be refused: {advice}");
        }
        if !self.write || !redeclared.is_empty() {
            let preview = pipeline.preview(&rebuild, &mut plan);
            progress::of_pipeline("comparing", pipeline, preview).await?;
        }
        if self.write {
            refuse_partial(&plan, |source| redeclared.iter().any(|it| it == source))?;
            let stopping = pipeline.clone();
            on_signal(move || stopping.stop())?;
            let report =
                progress::of_pipeline("rebuilding", pipeline, pipeline.rebuild(&rebuild, &plan));
            return print_summary(&report.await?, self.format);
        }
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

/// Gives the rebuild its sources' declarations where the settings file has changed them, and returns
/// those sources. A declaration holds in every ledger, so a plan of some would not show all it does.
async fn redeclare(
    context: &Context,
    pipeline: &Pipeline,
    rebuild: &mut Rebuild,
    has_all_ledgers: bool,
) -> Result<Vec<String>> {
    let state = pipeline.served().state().await?;
    let mut redeclared = Vec::new();
    for name in &rebuild.sources {
        let stored = state.sources.get(name).and_then(|it| it.settings.as_ref());
        let Some((stored, declared)) = stored.zip(context.config.sources.get(name)) else {
            continue;
        };
        let mut changed = stored.clone();
        changed.declaration = Some(declared.clone());
        if changed.gives_same_rows(stored) {
            continue;
        }
        if has_all_ledgers {
            tracing::info!("[sources.{name}] has changed, and is derived as it is now");
            rebuild.settings = rebuild.settings.clone().redeclare(name.clone(), declared.clone());
            redeclared.push(name.clone());
        } else {
            tracing::warn!(
                "[sources.{name}] has changed: only a rebuild with no range applies that"
            );
        }
    }
    Ok(redeclared)
}

/// Narrowed settings are stored only with a plan that covers every ledger. A later `ingest` would
/// otherwise delete rows that no plan has shown.
pub(super) fn refuse_partial(plan: &RebuildPlan, is_narrowed: impl Fn(&str) -> bool) -> Result<()> {
    let partial = plan.sources.iter().filter(|it| is_narrowed(&it.source) && !it.is_whole());
    let reasons: Vec<_> = partial.flat_map(describe_skipped).collect();
    if reasons.is_empty() {
        return Ok(());
    }
    Err(Exit::Failed.because(anyhow!("nothing was changed: {}", reasons.join(". "))))
}

/// A sentence for each reason that a source's plan leaves ledgers out.
fn describe_skipped(plan: &SourcePlan) -> Vec<String> {
    let reasons = [
        (&plan.out_of_reach, "are not in the lake, or only in its index; name a bucket".to_owned()),
        (&plan.unreadable, "are absent, damaged or changed where they would be read".to_owned()),
    ];
    let withheld =
        plan.withheld.iter().map(|(why, it)| (it, format!("would be left alone: {why}")));
    let reasons = reasons.into_iter().chain(withheld).filter(|(ledgers, _)| !ledgers.is_empty());
    reasons.map(|(ledgers, why)| format!("{}: ledgers {ledgers:.5} {why}", plan.source)).collect()
}

/// Logs where the plan's contracts are known to have run code that no audit lists.
async fn has_unattested_code(pipeline: &Pipeline, plan: &RebuildPlan) -> Result<bool> {
    warn_unsearched(pipeline, &plan.sources.iter().flat_map(|it| it.ledgers.ranges()).collect())
        .await?;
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
    plan.sources.iter().flat_map(describe_skipped).try_for_each(output::print)
}
