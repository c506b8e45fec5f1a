use std::collections::BTreeMap;

use anyhow::Result;
use clap::Subcommand;
use futures::TryStreamExt;
use ledgerproof_core::{
    ContractId, LedgerRange,
    project::{AddedContract, Lookalike, Needs, SourceSettings, asset_key},
    registry::ContractRow,
    sources,
    table::Row,
};
use ledgerproof_ingest::{
    Pipeline, Rebuild,
    bucket::Location,
    served::{ActiveSource, SettingsChange},
};
use ledgerproof_services::statement::ResultSink;
use serde_json::json;

use super::{
    rebuild::{print_plan, refuse_partial},
    summary::print_summary,
};
use crate::{
    context::Context,
    exit::{Exit, bail_usage, ensure_usage, usage},
    ledgers::RangeFlags,
    output::{Format, RowFormat, RowPrinter},
    progress,
};

/// See and change which contracts belong to which source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof registry list --source blend")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the admitted contracts, and why each is there
    #[command(after_help = "Example:\n  ledgerproof registry list --source blend --format csv")]
    List(Listing),
    /// Admit a contract on your own word, and derive its source's rows again
    #[command(after_help = "Example:\n  ledgerproof registry add soroswap C… --role factory")]
    Add {
        #[command(flatten)]
        entry: Entry,
        /// What it is to its source, such as factory or pool
        #[arg(long)]
        role: String,
        /// A pool's tokens in its own order, where its events do not name them
        #[arg(long, value_name = "ASSET", value_delimiter = ',')]
        token: Vec<String>,
    },
    /// Take back a contract that `add` admitted: show what that deletes, and then delete it
    #[command(after_help = "Example:\n  ledgerproof registry remove soroswap C…")]
    Remove(Entry),
    /// List the strangers whose events have a source's shapes, such as an undocumented factory
    #[command(after_help = "Example:\n  ledgerproof registry discover --source blend --since 90d")]
    Discover {
        /// Read for the ledgers that the lake does not keep
        bucket: Option<Location>,
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        range: RangeFlags,
    },
}

#[derive(clap::Args)]
struct Listing {
    /// Only these sources
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    source: Vec<String>,
    #[arg(long, default_value = "table")]
    format: RowFormat,
}

#[derive(clap::Args)]
struct Entry {
    source: String,
    contract: ContractId,
    /// Read for the ledgers that the lake does not keep
    #[arg(long)]
    bucket: Option<Location>,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let network = pipeline.network().await?.or(context.flags.network.clone());
        let network = network
            .ok_or_else(|| usage("the stores are empty: ingest first, or give --network"))?;
        match self.action {
            Action::List(listing) => list(pipeline, &listing).await,
            Action::Add { entry, role, token } => {
                let tokens =
                    token.iter().map(|it| asset_key(it, &network)).collect::<Result<_, _>>()?;
                entry.set(context, pipeline, &network, Some(AddedContract { role, tokens })).await
            }
            Action::Remove(entry) => entry.set(context, pipeline, &network, None).await,
            Action::Discover { bucket, listing, range } => {
                let bucket = context.bucket_beside(bucket.as_ref(), pipeline).await?;
                let covered = pipeline.served().state().await?.covered_by_any();
                let ledgers = covered.within(range.in_stores(pipeline).await?);
                let sources = listing.sources(pipeline).await?;
                let needs = sources
                    .iter()
                    .map(|it| it.projector.needs())
                    .fold(Needs::NOTHING, Needs::union);
                let reader = pipeline.reader_with(bucket.as_ref(), &network);
                let mut windows = reader.stream(&ledgers).await?;
                let mut lookalikes = Lookalikes::new();
                let mut searched = 0;
                let mut met_damage = false;
                while let Some(window) = windows.try_next().await? {
                    for damaged in window.unavailable.iter().filter(|it| it.is_damaged()) {
                        tracing::warn!("{damaged}");
                        met_damage = true;
                    }
                    let inputs = window.inputs(needs);
                    searched += inputs.len() as u64;
                    for source in &sources {
                        let found = source.projector.survey(&inputs, &source.announced).lookalikes;
                        add_lookalikes(&mut lookalikes, source, found);
                    }
                }
                if searched < ledgers.len() {
                    tracing::warn!(
                        "searched {searched} of {} ledgers: the rest need a bucket",
                        ledgers.len()
                    );
                }
                print_lookalikes(lookalikes, listing.format)?;
                Ok(Exit::unless_failed(!met_damage))
            }
        }
    }
}

impl Listing {
    async fn sources(&self, pipeline: &Pipeline) -> Result<Vec<ActiveSource>> {
        let (state, mut sources) = pipeline.sources().load().await?;
        if let Some(name) =
            self.source.iter().find(|name| !sources.iter().any(|it| it.name() == *name))
        {
            ensure_usage!(state.sources.contains_key(name), "{}", sources::unknown_source(name));
            bail_usage!("source {name} is disabled, or another release's");
        }
        sources.retain(|it| {
            self.source.is_empty() || self.source.iter().any(|name| name == it.name())
        });
        Ok(sources)
    }
}

async fn list(pipeline: &Pipeline, listing: &Listing) -> Result<Exit> {
    let sources = listing.sources(pipeline).await?;
    let mut printer = RowPrinter::new(listing.format);
    printer.columns(ContractRow::COLUMNS.iter().map(|column| column.name.to_owned()).collect());
    let mut rows =
        sources.iter().flat_map(|source| source.projector.contract_rows(&source.announced));
    _ = rows
        .try_for_each(|row| printer.row(row.record().fields().map(|(_, it)| it.clone()).collect()));
    printer.finish().map(|()| Exit::Done)
}

impl Entry {
    async fn set(
        self,
        context: &Context,
        pipeline: &Pipeline,
        network: &ledgerproof_core::Network,
        added: Option<AddedContract>,
    ) -> Result<Exit> {
        let Self { source, contract, bucket } = self;
        let bucket = context.bucket_beside(bucket.as_ref(), pipeline).await?;
        let stored = pipeline.served().state().await?.sources.remove(&source);
        let settings = stored.as_ref().and_then(|it| it.settings.as_ref());
        let was_added = settings.is_some_and(|it| it.contracts.contains_key(&contract));
        ensure_usage!(was_added || added.is_some(), "{contract} was not added to {source} by hand");
        let is_disabled = stored.is_some_and(|it| !it.enabled);
        if is_disabled {
            tracing::warn!(
                "{source} is disabled, so its rows stay as they are until it is enabled"
            );
        }
        let deletes_rows = added.is_none() && !is_disabled;
        let mut rebuild = Rebuild::new(vec![source.clone()], LedgerRange::ALL);
        rebuild.bucket.clone_from(&bucket);
        rebuild.settings = SettingsChange::default().edit(move |all| {
            let SourceSettings { contracts, .. } = all.entry(source.clone()).or_default();
            contracts.remove(&contract);
            contracts.extend(added.clone().map(|added| (contract, added)));
        });
        if deletes_rows {
            let mut plan = pipeline.plan_rebuild(&rebuild).await?;
            let preview = pipeline.preview(&rebuild, &mut plan);
            progress::of_pipeline("comparing", pipeline, preview).await?;
            print_plan(&plan)?;
            refuse_partial(&plan, |_| true)?;
        }
        pipeline.served().configure(network, &rebuild.settings, context.limits()).await?;
        let settled = progress::of_pipeline("deriving", pipeline, pipeline.rebuild_stale(bucket));
        print_summary(&settled.await?, Format::Text)
    }
}

type Lookalikes = BTreeMap<(String, ContractId), Lookalike>;

fn add_lookalikes(
    lookalikes: &mut Lookalikes,
    source: &ActiveSource,
    found: BTreeMap<ContractId, Lookalike>,
) {
    for (contract, lookalike) in found {
        match lookalikes.get_mut(&(source.name().to_owned(), contract)) {
            Some(known) => known.merge(lookalike),
            None => drop(lookalikes.insert((source.name().to_owned(), contract), lookalike)),
        }
    }
}

fn print_lookalikes(lookalikes: Lookalikes, format: RowFormat) -> Result<()> {
    let mut printer = RowPrinter::new(format);
    let names = ["source", "contract", "roles", "events", "kinds", "first_ledger", "first_tx_hash"];
    printer.columns(names.map(String::from).into());
    _ = lookalikes.into_iter().try_for_each(|((source, contract), it)| {
        let first = [json!(it.ledger), json!(it.place.tx_hash)];
        let row =
            [json!(source), json!(contract), json!(it.roles), json!(it.events), json!(it.kinds)];
        printer.row(row.into_iter().chain(first).collect())
    });
    printer.finish()
}
