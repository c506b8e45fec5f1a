//! From checked ledgers to one table's rows.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use anyhow::Result;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use ledgerproof_core::{
    ClassicAsset, ContractId, LedgerRange, LedgerSeq, Limits, Network, RangeSet,
    lake::LakeLedger,
    project::{LedgerInput, Needs, Projector},
    registry::Announced,
    rollup::{Candles, LatestPrices, Period},
    served::{ServedRow, ServedTable},
    table::{Record, Row},
};
use ledgerproof_ingest::Workers;

use super::Table;

/// Ledgers that are ready together are worked on together, up to this many.
const LEDGERS_AT_ONCE: usize = 4;

type Chunk = Vec<Arc<LakeLedger>>;

/// The rows that some ledgers add to a table.
#[derive(Default)]
pub(crate) struct Batch {
    /// Empty for a summary's last rows.
    pub(crate) ledgers: RangeSet,
    pub(crate) rows: Vec<Record>,
    pub(crate) learned: Option<Learned>,
}

/// What the sources know once some ledgers have announced contracts.
pub(crate) struct Learned {
    pub(crate) announced: BTreeMap<String, Announced>,
    /// The ledgers whose rows can differ if they were derived before this was known.
    pub(crate) outdated: RangeSet,
}

/// The sources, with what they have learned from the ledgers so far.
#[derive(Clone)]
pub(crate) struct Derivation {
    table: Table,
    network: Network,
    limits: Limits,
    sources: Vec<(Projector, Announced)>,
    assets: BTreeMap<ContractId, ClassicAsset>,
    candles: Candles,
    prices: LatestPrices,
}

/// Groups ledgers. No chunk has a gap, and a ledger for which `starts_chunk` holds is its first.
pub(crate) fn chunks(
    ledgers: impl Stream<Item = Result<Arc<LakeLedger>>>,
    starts_chunk: impl Fn(LedgerSeq) -> bool,
) -> impl Stream<Item = Result<Chunk>> {
    let split = move |ready: Vec<Result<_>>| {
        let ready: Chunk = ready.into_iter().collect::<Result<_>>()?;
        let runs = ready.chunk_by(|one, next| {
            one.sequence().next() == Some(next.sequence()) && !starts_chunk(next.sequence())
        });
        anyhow::Ok(stream::iter(runs.map(|run| Ok(run.to_vec())).collect::<Vec<_>>()))
    };
    ledgers.ready_chunks(LEDGERS_AT_ONCE).map(split).try_flatten()
}

impl Derivation {
    pub(crate) fn new(
        table: Table,
        sources: Vec<Projector>,
        network: &Network,
        limits: &Limits,
    ) -> Self {
        Self {
            table,
            network: network.clone(),
            limits: *limits,
            sources: sources.into_iter().map(|it| (it, Announced::default())).collect(),
            assets: BTreeMap::new(),
            candles: Candles::new(Period::ALL),
            prices: LatestPrices::default(),
        }
    }

    /// Starts from what an earlier run has [learned](Learned).
    pub(crate) fn knowing(mut self, known: &BTreeMap<String, Announced>) -> Self {
        for (source, announced) in &mut self.sources {
            *announced = known.get(&**source.name()).cloned().unwrap_or_default();
        }
        self
    }

    /// Makes a batch of each chunk, and renders it on a worker. `take` gets them in order, and
    /// the reading waits for it.
    pub(crate) async fn run<T: Send + 'static>(
        mut self,
        chunks: impl Stream<Item = Result<Chunk>>,
        workers: &Workers,
        render: fn(Batch) -> Result<T>,
        mut take: impl AsyncFnMut(T) -> Result<()>,
    ) -> Result<()> {
        if self.table.is_of_lake() {
            let jobs = chunks.map_ok(|chunk| {
                let mut own = self.clone();
                async move { workers.run(move || render(own.advance(&chunk)?)).await? }
            });
            let mut rendered = pin!(jobs.try_buffered(workers.count()));
            while let Some(next) = rendered.try_next().await? {
                take(next).await?;
            }
            return Ok(());
        }
        let mut chunks = pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            let rendered;
            (rendered, self) =
                workers.run(move || (self.advance(&chunk).and_then(render), self)).await?;
            take(rendered?).await?;
        }
        take(render(self.finish())?).await
    }

    fn advance(&mut self, chunk: &[Arc<LakeLedger>]) -> Result<Batch> {
        let ledgers = chunk.iter().map(|ledger| ledger.sequence()).collect();
        let mut batch = Batch { ledgers, ..Batch::default() };
        match self.table {
            Table::Lake(table) => batch.rows.extend(chunk.iter().flat_map(|it| it.records(table))),
            Table::Readable(table) => {
                for ledger in chunk {
                    batch.rows.extend(table.records(ledger, &self.network, &self.limits)?);
                }
            }
            _ => {
                let (rows, learned) = self.project(chunk);
                batch.rows = self.absorb(rows.iter().map(ServedRow::record).collect());
                batch.learned = learned;
            }
        }
        Ok(batch)
    }

    /// The rows of the window table that the table is made from, in chain order.
    fn project(&mut self, chunk: &[Arc<LakeLedger>]) -> (Vec<ServedRow>, Option<Learned>) {
        let needs =
            self.sources.iter().map(|(it, _)| it.needs()).fold(Needs::NOTHING, Needs::union);
        let inputs: Vec<_> = chunk.iter().map(|ledger| LedgerInput::of(ledger, needs)).collect();
        let mut rows = Vec::<ServedRow>::new();
        let mut outdated = None::<RangeSet>;
        for (source, announced) in &mut self.sources {
            let projection = source.project(&inputs, announced);
            if projection.rows.iter().any(|row| row.table() == ServedTable::Announcements) {
                let before = announced.clone();
                announced.learn(&projection.rows);
                let contracts = announced.within(LedgerRange::ALL);
                let changed = contracts.filter(|it| before.get(it) != announced.get(it));
                let stale = changed.map(|it| source.made_stale(&it, &before, announced));
                outdated.get_or_insert_default().extend(stale.flat_map(Vec::from));
            }
            for unknown in &projection.unrecognised {
                tracing::warn!("ledger {}: {}: {}", unknown.ledger, source.name(), unknown.why);
            }
            let is_wanted = |row: &ServedRow| Some(row.table()) == self.table.made_from();
            rows.extend(projection.rows.into_iter().filter(is_wanted));
            if matches!(self.table, Table::Assets) {
                self.assets.extend(projection.assets);
            }
        }
        rows.sort_by(|a, b| (a.origin.ledger, &a.origin.id).cmp(&(b.origin.ledger, &b.origin.id)));
        let by_name = |(source, announced): &(Projector, Announced)| {
            (source.name().to_string(), announced.clone())
        };
        let announced = || self.sources.iter().map(by_name).collect();
        (rows, outdated.map(|outdated| Learned { announced: announced(), outdated }))
    }

    /// Takes rows of the window table that the table is made from, in chain order. Returns the rows
    /// that they add to the table.
    pub(crate) fn absorb(&mut self, rows: Vec<Record>) -> Vec<Record> {
        match self.table {
            Table::Candles => {
                for trade in &rows {
                    self.candles.add_trade(trade);
                }
                let latest = rows.last().and_then(|trade| trade.text("closed_at")?.parse().ok());
                self.candles.take_ended(latest.unwrap_or_default())
            }
            Table::LatestPrices => {
                for update in &rows {
                    self.prices.add(update);
                }
                Vec::new()
            }
            _ => rows,
        }
    }

    /// The rows that are known only once every ledger has been read.
    pub(crate) fn finish(self) -> Batch {
        let rows = match self.table {
            Table::Contracts => {
                let rows =
                    self.sources.iter().flat_map(|(it, announced)| it.contract_rows(announced));
                rows.map(|row| row.record()).collect()
            }
            Table::Assets => {
                let values =
                    self.assets.iter().map(|(key, name)| [key.to_string(), name.to_string()]);
                values
                    .map(|it| Record::new(self.table.columns(), it.map(Into::into).into()))
                    .collect()
            }
            Table::Candles => self.candles.finish(),
            Table::LatestPrices => self.prices.finish(),
            Table::Lake(_) | Table::Readable(_) | Table::Served(_) => Vec::new(),
        };
        Batch { rows, ..Batch::default() }
    }
}
