use std::time::Duration;

use anyhow::Result;
use ledgerproof_core::{
    LedgerRange,
    project::{Watch, asset_key},
    served::ServedTable,
    sources::{watches_accounts, watches_assets},
};
use ledgerproof_ingest::{
    Floors, Pipeline, Rebuild, RebuildPlan, Retention, bucket::Location, served::SettingsChange,
};
use ledgerproof_services::describe;

use super::{
    rebuild::{print_plan, refuse_partial},
    summary::print_summary,
    watching,
};
use crate::{
    config::{Config, RetentionFlags, parse_accounts},
    context::Context,
    exit::{Exit, bail_usage, ensure_usage, usage},
    output::{self, Format, counted},
    progress,
};

/// A floor moves once a day, so this is often enough.
const FOLLOWING_INTERVAL: Duration = Duration::from_hours(1);

/// Delete old ledgers, a source's rows, or the rows of assets or accounts that are no longer wanted
///
/// Ledgers go a whole UTC day at a time. The store remembers its floor, so what is pruned is never
/// taken for missing, and only `ingest --restore` writes it again. The lake's index, and the tables
/// contracts, assets and holdings, keep their old rows.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("narrowing").multiple(true)))]
#[command(after_help = "\
Examples:
  ledgerproof prune --keep-lake 30d --write
  ledgerproof prune --keep-assets native
  ledgerproof prune --drop-source sdex")]
pub(crate) struct Args {
    /// With --keep-assets or --keep-accounts: read for the ledgers that the lake does not keep
    #[arg(requires = "narrowing")]
    bucket: Option<Location>,

    #[command(flatten)]
    retention: RetentionFlags,

    /// Watch only these assets, or `none`, and delete the rows that were kept for the others
    #[arg(long, value_name = "ASSET", value_delimiter = ',', group = "narrowing")]
    keep_assets: Vec<String>,

    /// Watch only these addresses, or `none`, and delete the rows that were kept for the others
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', group = "narrowing")]
    keep_accounts: Vec<String>,

    /// Turn these sources off, and delete their rows
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    drop_source: Vec<String>,

    /// Delete, instead of only showing the plan
    #[arg(long)]
    write: bool,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let names_rows = self.narrows() || !self.drop_source.is_empty();
        // Whoever names rows to delete has not asked for the file's retention.
        let no_file = Config::default();
        let retention = self.retention.now(if names_rows { &no_file } else { &context.config });
        let has_retention = retention != Retention::default();
        ensure_usage!(
            has_retention || names_rows,
            "give --keep-lake, --keep-served, --keep-assets, --keep-accounts or --drop-source"
        );
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();

        // Whatever can be refused is refused before anything is written.
        if !self.drop_source.is_empty() {
            self.plan_dropping(context, pipeline).await?;
        }
        let narrowing = self.plan_narrowing(context, pipeline).await?;
        let floors = pipeline.pruner().floors(retention).await?;

        let mut exit = Exit::Done;
        if self.write {
            self.drop_sources(context, pipeline).await?;
            if let Some((rebuild, plan)) = &narrowing {
                let pruning = pipeline.rebuild(rebuild, plan);
                let report = progress::of_pipeline("pruning", pipeline, pruning).await?;
                exit = print_summary(&report, Format::Text)?;
            }
        }
        if has_retention {
            self.prune_ledgers(pipeline, floors).await?;
        }
        if !self.write {
            tracing::info!("nothing was deleted: add --write");
        }
        Ok(exit)
    }

    async fn prune_ledgers(&self, pipeline: &Pipeline, floors: Floors) -> Result<()> {
        if self.write {
            prune_and_log(pipeline, floors).await?;
        } else {
            log_prunable(pipeline, floors, "would prune").await?;
        }
        let verb = if self.write { "is pruned" } else { "would be pruned" };
        // A prune never lowers a floor.
        let stored = pipeline.pruner().stored_floors().await?;
        let lake = floors.lake.map(|floor| stored.lake.unwrap_or(floor).max(floor));
        let served = floors.served.map(|floor| stored.served.unwrap_or(floor).max(floor));
        for (store, floor) in [("the lake", lake), ("the served tier", served)] {
            output::print(match floor {
                Some(floor) => format!("{store} {verb} below ledger {floor}"),
                None => format!("{store} has nothing to prune"),
            })?;
        }
        Ok(())
    }

    fn dropping(&self) -> SettingsChange {
        SettingsChange::default().disable(self.drop_source.iter().cloned())
    }

    async fn plan_dropping(&self, context: &Context, pipeline: &Pipeline) -> Result<()> {
        let network = pipeline.network().await?.ok_or_else(|| usage("the stores are empty"))?;
        let served = pipeline.served();
        let state =
            self.dropping().applied_to(&served.state().await?, &network, context.limits())?;
        let verb = if self.write { "will turn off" } else { "would turn off" };
        for source in &self.drop_source {
            let mut counts = Vec::new();
            for &table in ServedTable::ALL {
                let rows = served.audit()?.count_rows(source, table).await?;
                counts.extend((rows > 0).then(|| format!("{} of {table}", counted(rows, "row"))));
            }
            let rows = if counts.is_empty() { "no rows".to_owned() } else { counts.join(", ") };
            let ledgers = state.covered(source);
            output::print(format!("{verb} {source}, and delete {rows} in ledgers {ledgers:.5}"))?;
        }
        Ok(())
    }

    async fn drop_sources(&self, context: &Context, pipeline: &Pipeline) -> Result<()> {
        if self.drop_source.is_empty() {
            return Ok(());
        }
        let network = pipeline.network().await?.ok_or_else(|| usage("the stores are empty"))?;
        pipeline.served().configure(&network, &self.dropping(), context.limits()).await?;
        for source in &self.drop_source {
            pipeline
                .served()
                .delete_disabled(source, context.options.window_ledgers, context.limits())
                .await?;
        }
        Ok(())
    }

    fn narrows(&self) -> bool {
        !self.keep_assets.is_empty() || !self.keep_accounts.is_empty()
    }

    /// Prints and returns the rebuild that leaves only the assets and accounts to keep.
    async fn plan_narrowing(
        &self,
        context: &Context,
        pipeline: &Pipeline,
    ) -> Result<Option<(Rebuild, RebuildPlan)>> {
        if !self.narrows() {
            return Ok(None);
        }
        let network = pipeline.network().await?.ok_or_else(|| usage("the stores are empty"))?;
        let is_narrowed: fn(&str) -> bool =
            if self.keep_assets.is_empty() { watches_accounts } else { watches_assets };
        let state = pipeline.served().state().await?;
        for (name, source) in state.sources.iter().filter(|(name, _)| is_narrowed(name)) {
            ensure_usage!(
                source.enabled || state.covered(name).is_empty() || self.drop_source.contains(name),
                "{name} is off, so its rows cannot be derived again: turn it on with `ingest \
                 --source {name}`, or add `--drop-source {name}`"
            );
        }
        let watched = state.watched_assets();
        for asset in self.keep_assets.iter().map(|asset| asset.trim()) {
            watching::refuse_misspelt(pipeline, asset).await?;
            let is_watched = asset_key(asset, &network).ok().is_none_or(|it| watched.covers(&it));
            ensure_usage!(is_watched, "{asset} is not watched: `ingest --watch` adds it");
        }
        let mut rebuild = Rebuild::new(Vec::new(), LedgerRange::ALL);
        rebuild.settings = self.dropping();
        if !self.keep_assets.is_empty() {
            rebuild.settings =
                rebuild.settings.watch_only(Watch::parse(&self.keep_assets, &network)?);
        }
        if !self.keep_accounts.is_empty() {
            let kept = parse_accounts(&self.keep_accounts)?;
            if let Some(account) = kept.difference(&state.watched_accounts()).next() {
                bail_usage!("{account} is not watched: `ingest --watch-account` adds it");
            }
            rebuild.settings = rebuild.settings.watch_only_accounts(kept);
        }
        rebuild.bucket = context.bucket_beside(self.bucket.as_ref(), pipeline).await?;
        let mut plan = pipeline.plan_rebuild(&rebuild).await?;
        progress::of_pipeline("comparing", pipeline, pipeline.preview(&rebuild, &mut plan)).await?;
        print_plan(&plan)?;
        if self.write {
            refuse_partial(&plan, is_narrowed)?;
        }
        Ok(Some((rebuild, plan)))
    }
}

async fn log_prunable(pipeline: &Pipeline, floors: Floors, verb: &str) -> Result<()> {
    let going = pipeline.pruner().prunable(floors).await?;
    for (store, ledgers) in [("the lake", going.lake), ("the served tier", going.served)] {
        if !ledgers.is_empty() {
            tracing::info!(
                "{verb} {} from {store}: {ledgers:.5}",
                counted(ledgers.len(), "ledger")
            );
        }
    }
    Ok(())
}

async fn prune_and_log(pipeline: &Pipeline, floors: Floors) -> Result<()> {
    log_prunable(pipeline, floors, "pruning").await?;
    Ok(pipeline.retrying(|| pipeline.pruner().prune(floors)).await?)
}

pub(super) async fn apply_retention(pipeline: &Pipeline, retention: Retention) -> Result<()> {
    prune_and_log(pipeline, pipeline.pruner().floors(retention).await?).await
}

/// Never returns.
pub(super) async fn keep_pruning(context: &Context, pipeline: &Pipeline, flags: &RetentionFlags) {
    loop {
        if let Err(error) = apply_retention(pipeline, flags.now(&context.config)).await {
            tracing::warn!("pruning will be tried again: {}", describe(error.as_ref()));
        }
        tokio::time::sleep(FOLLOWING_INTERVAL).await;
    }
}
