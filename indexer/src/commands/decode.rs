use std::{collections::BTreeMap, pin::pin, str::FromStr, sync::Arc};

use anyhow::Result;
use futures::{Stream, StreamExt, TryStreamExt, future};
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, Network, RangeSet,
    lake::{LakeLedger, LakeTable},
    project::{LedgerInput, Needs, Projector},
    registry::Announced,
    rollup::{Candles, LatestPrices, Period},
    served::{ServedRow, ServedTable},
    table::Row,
};
use ledgerproof_ingest::{Workers, bucket::Location, reader::Reading, served::ServedState};
use serde::Serialize;
use serde_json::json;

use super::BUCKET_HELP;
use crate::{
    config::SourceFlags,
    context::Context,
    exit::{Exit, bail_usage},
    ledgers::RangeFlags,
    output::{Closed, json_line, write},
};

/// Ledgers that are ready together are printed together, up to this many.
const LEDGERS_AT_ONCE: usize = 4;

/// Check ledgers and print one table as JSON lines, with no services
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof decode ./bucket --table trades
  ledgerproof decode pubnet --from 63092982 --to 63092990 --table contract_events")]
pub(crate) struct Args {
    #[arg(help = BUCKET_HELP)]
    bucket: Location,

    /// Any table of the lake or the served tier, such as ledgers, trades or movements
    #[arg(long)]
    table: Table,

    #[command(flatten)]
    range: RangeFlags,

    /// Run only these sources [default: all]
    #[arg(long, value_name = "SOURCE", value_delimiter = ',', default_value = "all")]
    #[arg(hide_default_value = true)]
    source: Vec<String>,

    /// Give transfers, movements and holdings of these assets [default: all, unless --watch-account]
    #[arg(long, value_name = "ASSET", value_delimiter = ',')]
    watch: Vec<String>,

    /// Give movements and holdings of these addresses, in every asset
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    watch_account: Vec<String>,
}

#[derive(Clone, Copy)]
enum Table {
    Lake(LakeTable),
    Served(ServedTable),
    Contracts,
    Assets,
    Candles,
    LatestPrices,
}

impl Table {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let lake = LakeTable::ALL.iter().map(|table| (table.name(), Self::Lake(*table)));
        let served = ServedTable::ALL.iter().map(|table| (table.name(), Self::Served(*table)));
        lake.chain(served).chain([
            ("contracts", Self::Contracts),
            ("assets", Self::Assets),
            ("candles", Self::Candles),
            ("latest_prices", Self::LatestPrices),
        ])
    }

    /// The one window table that it is made from.
    fn made_from(self) -> Option<ServedTable> {
        match self {
            Self::Served(table) => Some(table),
            Self::Candles => Some(ServedTable::Trades),
            Self::LatestPrices => Some(ServedTable::OracleUpdates),
            Self::Lake(_) | Self::Contracts | Self::Assets => None,
        }
    }
}

impl FromStr for Table {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = || Self::all().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
        let found = Self::all().find(|(name, _)| *name == text);
        found.map(|(_, table)| table).ok_or_else(|| format!("the tables are {}", names()))
    }
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        if self.range.is_open() && matches!(self.bucket, Location::Pubnet | Location::Testnet) {
            bail_usage!("{} is too large to decode whole: give a range", self.bucket);
        }
        let bucket = context.bucket(&self.bucket).await?;
        // Ledgers without transactions are the same under any network.
        let network = context.network_of(&bucket, self.range.numbered()?, None).await?;
        let network = network.unwrap_or_else(Network::pubnet);
        let sources = self.sources(context, &network)?;
        let wanted = self.range.in_buckets(context, &[&bucket], &network).await?;

        let mut missing = wanted.clone();
        let mut is_ok = true;
        let mut unread = Some(LedgerRange::ALL);
        let ledgers = context.reader(&bucket, &network).read(&wanted).try_filter_map(|reading| {
            unread = LedgerRange::ALL.after(reading.ledgers().last());
            missing.remove(reading.ledgers());
            future::ok(match reading {
                Reading::Checked(checked) => Some(checked.ledger),
                Reading::Refused(refusal) => {
                    tracing::error!("{refusal}");
                    is_ok = false;
                    None
                }
            })
        });
        let chunks = ledgers.ready_chunks(LEDGERS_AT_ONCE);
        let chunks =
            chunks.map(|chunk| chunk.into_iter().collect::<Result<Vec<_>, _>>()).err_into();
        let workers = &context.options.workers;
        let printed = match self.table {
            Table::Lake(table) => print_lake(table, chunks, workers).await,
            table => print_derived(table, sources, chunks, workers).await,
        };
        match printed {
            Err(error) if error.is::<Closed>() => {
                missing = missing.difference(&unread.into_iter().collect());
            }
            other => other?,
        }
        report_missing(&missing, bucket.name());
        Ok(Exit::unless_failed(is_ok && missing.is_empty()))
    }

    fn sources(&self, context: &Context, network: &Network) -> Result<Derivation> {
        // What the settings file watches is for the stores.
        let or = |words: &[String], default: &str| {
            if words.is_empty() { vec![default.to_owned()] } else { words.to_vec() }
        };
        let flags = SourceFlags {
            source: self.source.clone(),
            watch: or(&self.watch, if self.watch_account.is_empty() { "all" } else { "none" }),
            watch_account: or(&self.watch_account, "none"),
        };
        let change = flags.change(&context.config, network)?;
        let state = change.applied_to(&ServedState::default(), network, context.limits())?;
        let all = state.enabled().filter_map(|(name, _)| state.projector(name, context.limits()));
        let writes_table = |source: &Projector| {
            self.table.made_from().is_none_or(|table| source.tables().contains(&table))
        };
        let sources = all.filter(writes_table).map(|it| (it, Announced::default())).collect();
        let candles = Candles::new(Period::ALL);
        let prices = LatestPrices::default();
        Ok(Derivation { sources, assets: BTreeMap::new(), candles, prices })
    }
}

pub(super) fn report_missing(missing: &RangeSet, bucket: &str) {
    match missing.len() {
        0 => {}
        1 => tracing::error!("ledger {missing} is missing from {bucket}"),
        _ => tracing::error!("ledgers {missing:.50} are missing from {bucket}"),
    }
}

type Chunk = Vec<Arc<LakeLedger>>;

async fn print_lake(
    table: LakeTable,
    chunks: impl Stream<Item = Result<Chunk>>,
    workers: &Workers,
) -> Result<()> {
    let render = |chunk: Chunk| {
        workers.run(move || lines(chunk.iter().flat_map(|ledger| ledger.records(table))))
    };
    let texts = chunks.map_ok(|chunk| async { render(chunk).await? }).try_buffered(workers.count());
    texts.try_for_each(|text| future::ready(write(&text))).await
}

async fn print_derived(
    table: Table,
    mut derivation: Derivation,
    chunks: impl Stream<Item = Result<Chunk>>,
    workers: &Workers,
) -> Result<()> {
    let mut chunks = pin!(chunks);
    while let Some(chunk) = chunks.try_next().await? {
        let text;
        (text, derivation) =
            workers.run(move || (derivation.advance(&chunk, table), derivation)).await?;
        write(&text?)?;
    }
    let Derivation { sources, assets, candles, prices } = derivation;
    write(&match table {
        Table::Contracts => {
            let rows =
                sources.iter().flat_map(|(source, announced)| source.contract_rows(announced));
            lines(rows.map(|row| row.record()))?
        }
        Table::Assets => {
            lines(assets.iter().map(|(key, name)| json!({"asset": key, "name": name})))?
        }
        Table::Candles => lines(candles.finish().iter())?,
        Table::LatestPrices => lines(prices.finish().iter())?,
        _ => String::new(),
    })
}

/// The sources, with what they have learned from the ledgers so far.
struct Derivation {
    sources: Vec<(Projector, Announced)>,
    assets: BTreeMap<ContractId, ClassicAsset>,
    candles: Candles,
    prices: LatestPrices,
}

impl Derivation {
    /// Returns the lines that these ledgers add to a table.
    fn advance(&mut self, ledgers: &[Arc<LakeLedger>], table: Table) -> Result<String> {
        let needs =
            self.sources.iter().map(|(it, _)| it.needs()).fold(Needs::NOTHING, Needs::union);
        let inputs: Vec<_> = ledgers.iter().map(|ledger| LedgerInput::of(ledger, needs)).collect();
        let mut rows = Vec::<ServedRow>::new();
        for (source, announced) in &mut self.sources {
            let projection = source.project(&inputs, announced);
            announced.learn(&projection.rows);
            for unknown in &projection.unrecognised {
                tracing::warn!("ledger {}: {}: {}", unknown.ledger, source.name(), unknown.why);
            }
            let is_wanted = |row: &ServedRow| Some(row.table()) == table.made_from();
            rows.extend(projection.rows.into_iter().filter(is_wanted));
            if matches!(table, Table::Assets) {
                self.assets.extend(projection.assets);
            }
        }
        rows.sort_by(|a, b| (a.origin.ledger, &a.origin.id).cmp(&(b.origin.ledger, &b.origin.id)));
        let records = rows.iter().map(ServedRow::record);
        match table {
            Table::Candles => {
                records.for_each(|trade| self.candles.add_trade(&trade));
                let now = inputs.last().map(|input| input.link().closed_at);
                lines(self.candles.take_ended(now.unwrap_or_default()).iter())
            }
            Table::LatestPrices => {
                records.for_each(|update| self.prices.add(&update));
                Ok(String::new())
            }
            _ => lines(records),
        }
    }
}

fn lines(rows: impl Iterator<Item = impl Serialize>) -> Result<String> {
    let mut text = String::new();
    for row in rows {
        json_line(&row, &mut text)?;
    }
    Ok(text)
}
