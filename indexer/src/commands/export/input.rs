//! Where rows come from, and under which settings.

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use ledgerproof_core::{
    Hash, Network, RangeSet,
    lake::EXTRACTOR_VERSION,
    project::{Projector, SourceSettings, Watch},
    readable::ReadableTable,
    sources,
};
use ledgerproof_ingest::{
    bucket::Location,
    reader::{LedgerReader, Ledgers},
    served::ServedState,
};

use super::{Args, folder::Folder, manifest::Settings, plan::Plan, served::ServedRows};
use crate::{
    context::Context,
    exit::ensure_usage,
    tables::{Batch, BucketScan, Derivation, Seen, Table, chunks, report_missing},
};

pub(super) struct Input {
    pub(super) table: Table,
    pub(super) network: Network,
    pub(super) state: ServedState,
    /// Those that the table is made from.
    pub(super) sources: Vec<Projector>,
    /// The ledgers that the folder should have in the end.
    pub(super) wanted: RangeSet,
    /// Those of them in which `verify` has found the stores wrong.
    pub(super) failed: RangeSet,
    pub(super) reader: Reader,
}

pub(super) enum Reader {
    Bucket(BucketScan),
    Lake(LedgerReader),
    Served(ServedRows),
}

/// The sources that a table is made from. With none, its files would be empty and seem whole.
pub(super) fn sources_of(
    table: Table,
    state: &ServedState,
    network: &Network,
    context: &Context,
) -> Result<Vec<Projector>> {
    let sources = table.sources(state, network, context.limits())?;
    let name = table.name();
    ensure_usage!(table.is_of_lake() || !sources.is_empty(), "no chosen source writes {name}");
    Ok(sources)
}

impl Input {
    pub(super) async fn of_bucket(
        args: &Args,
        location: &Location,
        context: &Context,
    ) -> Result<Self> {
        let scan = BucketScan::open(context, location, &args.range).await?;
        let network = scan.network.clone();
        let state = args.rows.state(context, &network)?;
        let sources = sources_of(args.table, &state, &network, context)?;
        let wanted = args.range.in_buckets(context, &[&scan.bucket], &network).await?;
        ensure!(!wanted.is_empty(), "found no ledger to export in {}", scan.bucket.name());
        let gaps = wanted.span().map(RangeSet::from).unwrap_or_default().difference(&wanted);
        if !gaps.is_empty() {
            tracing::warn!("the bucket lacks ledgers {gaps:.5}");
        }
        let reader = Reader::Bucket(scan);
        let failed = RangeSet::new();
        Ok(Self { table: args.table, network, state, sources, wanted, failed, reader })
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let columns: Vec<_> = self.table.columns().iter().map(|column| column.name).collect();
        let mut settings = Settings::from([
            ("the network".into(), self.network.to_string()),
            ("the list of columns".into(), columns.join(" ")),
            ("the extractor's version".into(), EXTRACTOR_VERSION.to_string()),
        ]);
        if matches!(self.table, Table::Readable(_)) {
            settings.insert("the table's version".into(), ReadableTable::VERSION.to_string());
        } else if !self.table.is_of_lake() {
            // The stores may know contracts that were announced before the range.
            let input =
                if matches!(self.reader, Reader::Bucket(_)) { "a bucket" } else { "the stores" };
            settings.insert("the input".into(), input.into());
        }
        for name in self.sources.iter().map(|source| &**source.name()) {
            let Some(source) = self.state.sources.get(name) else { continue };
            let own = describe(name, &source.settings.clone().unwrap_or_default())?;
            settings
                .insert(format!("the source {name}"), format!("version {} {own}", source.version));
        }
        Ok(settings)
    }

    /// Marks the files whose rows have changed in the stores since they were written.
    pub(super) async fn mark_changes(&self, folder: &mut Folder) -> Result<()> {
        if let Reader::Served(served) = &self.reader {
            let (changed, position) = served.changed_since(folder.log_position()).await?;
            folder.mark_outdated(&changed);
            folder.set_log_position(position);
        }
        Ok(())
    }

    pub(super) fn derivation(&self, folder: &Folder, context: &Context) -> Derivation {
        Derivation::new(self.table, self.sources.clone(), &self.network, context.limits())
            .knowing(folder.announced())
    }

    /// Gives `take` the batches of the plan's ledgers in ascending order, and logs why any has none.
    pub(super) async fn read(
        &self,
        plan: &Plan,
        derivation: Derivation,
        context: &Context,
        take: impl AsyncFnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let workers = &context.options.workers;
        let starts_file = |ledger| plan.starts_file(ledger);
        match &self.reader {
            Reader::Bucket(scan) => {
                let mut seen = Seen::default();
                let ledgers = scan.ledgers(&plan.ledgers, &mut seen);
                derivation.run(chunks(ledgers, starts_file), workers, Ok, take).await?;
                report_missing(&plan.ledgers.difference(&seen.ledgers), scan.bucket.name());
                Ok(())
            }
            Reader::Lake(reader) => {
                let checked = |window: Ledgers| {
                    window.unavailable.iter().for_each(|why| tracing::error!("{why}"));
                    stream::iter(window.checked).map(|ledger| anyhow::Ok(ledger.rows))
                };
                let windows = reader.stream(&plan.ledgers).await?.err_into::<anyhow::Error>();
                let ledgers = windows.map_ok(checked).try_flatten();
                derivation.run(chunks(ledgers, starts_file), workers, Ok, take).await
            }
            Reader::Served(served) => served.read(plan, derivation, take).await,
        }
    }
}

/// Short enough for a message, and different for any settings that give other rows.
fn describe(source: &str, settings: &SourceSettings) -> Result<String> {
    let hash = Hash::of([serde_json::to_vec(&settings.unaudited())?]).prefix();
    if !sources::watches_assets(source) {
        return Ok(format!("with settings {hash:016x}"));
    }
    let assets = match &settings.watch {
        Watch::All => "all".to_owned(),
        Watch::Assets(assets) => assets.len().to_string(),
        Watch::None => "0".to_owned(),
    };
    let accounts = settings.accounts.len();
    Ok(format!("with settings {hash:016x} (watched assets: {assets}, accounts: {accounts})"))
}
