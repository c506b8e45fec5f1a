//! How much an ingest will read, and how much each store will grow, judged from a sample.

use futures::{TryStreamExt, future::try_join_all};
use ledgerproof_core::{
    LedgerRange, RangeSet,
    served::{ServedRow, ServedTable},
};

use super::{Ingest, Pipeline, derive::PendingSources, history::skip_ledgers};
use crate::{Error, reader::Reading};

/// The lake takes about this percentage of the space of a bucket's objects.
const LAKE_PERCENT_OF_BUCKET: u64 = 170;

/// The index alone takes this percentage, and a `ledgers` row these bytes even if it is empty.
const INDEX_PERCENT_OF_BUCKET: u64 = 4;
const HEADER_BYTES: u64 = 400;

/// A served row, with its index entries and its share of the rollups, takes about this percentage of
/// its values' length as text. Measured on mainnet ledgers with XLM and USDC watched.
const SERVED_PERCENT_OF_TEXT: u64 = 270;

/// A ledger's row in the served `ledgers`, with its index entries.
const SERVED_LINK_BYTES: u64 = 250;

/// How many places in a range are sampled.
const SAMPLES: u64 = 8;

/// How many ledgers are listed at each place. Only the first is read.
const LISTED_PER_SAMPLE: u32 = 64;

/// About how much there is to read and to store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    pub ledgers: u64,
    pub bucket_bytes: u64,
    pub lake_bytes: u64,
    pub served_bytes: u64,
}

pub(super) async fn estimate(pipeline: &Pipeline, ingest: &Ingest) -> Result<Estimate, Error> {
    ingest.prepare_stores(pipeline).await?;
    let mut work = ingest.fill(pipeline).work(&ingest.ledgers).await?;
    work.from_bucket.extend(named_by_index(pipeline, &work.by_index).await?.ranges());
    let state = pipeline.served.state().await?;
    let for_served = work.from_bucket.union(&work.from_lake).difference(&state.covered_by_any());
    let for_served = for_served.within(state.facts.kept(ServedTable::Trades));
    let (object_bytes, served_bytes) = futures::try_join!(
        object_bytes_per_ledger(ingest, &work.from_bucket),
        served_bytes_per_ledger(pipeline, ingest, &for_served),
    )?;
    let lake_bytes = object_bytes.saturating_mul(LAKE_PERCENT_OF_BUCKET) / 100;
    let index_bytes = HEADER_BYTES + object_bytes.saturating_mul(INDEX_PERCENT_OF_BUCKET) / 100;
    let whole = match pipeline.lake() {
        Some(lake) => work.for_lake.intersection(&lake.facts().await?.bodies_due()).len(),
        None => 0,
    };
    let index_only = work.for_lake.len() - whole;
    Ok(Estimate {
        ledgers: work.from_bucket.len(),
        bucket_bytes: object_bytes.saturating_mul(work.from_bucket.len()),
        lake_bytes: lake_bytes
            .saturating_mul(whole)
            .saturating_add(index_bytes.saturating_mul(index_only)),
        served_bytes: served_bytes.saturating_mul(for_served.len()),
    })
}

/// The ledgers that only the bucket has, of those that a pass through the index will read.
async fn named_by_index(pipeline: &Pipeline, by_index: &RangeSet) -> Result<RangeSet, Error> {
    let Some(lake) = pipeline.lake().filter(|_| !by_index.is_empty()) else {
        return Ok(RangeSet::new());
    };
    let index_only = by_index.intersection(&lake.facts().await?.index_only());
    let (state, mut sources) = pipeline.sources.load().await?;
    sources.retain(|source| !index_only.difference(&state.fresh(source.name())).is_empty());
    let contracts = sources.iter().flat_map(|it| it.projector.contracts(&it.announced)).collect();
    Ok(lake.ledgers_with_emitters(&contracts, &index_only).await?)
}

/// Ranges that start at evenly spread places of a set.
fn samples(ledgers: &RangeSet) -> impl Iterator<Item = LedgerRange> {
    let count = SAMPLES.min(ledgers.len());
    (0..count).filter_map(move |sample| skip_ledgers(ledgers, ledgers.len() * sample / count))
}

async fn object_bytes_per_ledger(ingest: &Ingest, ledgers: &RangeSet) -> Result<u64, Error> {
    let ranges = samples(ledgers).filter_map(|range| range.chunks(LISTED_PER_SAMPLE).next());
    let pages = try_join_all(ranges.map(|range| ingest.bucket.list(range))).await?;
    let objects = || pages.iter().flat_map(|page| &page.objects);
    let sampled: u64 = objects().map(|object| object.ledgers.len()).sum();
    let bytes = objects().map(|object| object.size).fold(0, u64::saturating_add);
    Ok(bytes / sampled.max(1))
}

/// Runs the enabled sources over sampled ledgers, since what is watched decides the size.
async fn served_bytes_per_ledger(
    pipeline: &Pipeline,
    ingest: &Ingest,
    ledgers: &RangeSet,
) -> Result<u64, Error> {
    let sample: RangeSet = samples(ledgers).map(LedgerRange::first).collect();
    let (_, sources) = pipeline.sources.load().await?;
    let all = PendingSources { sources, is_covered: false };
    let mut readings = pipeline.bucket_reader(&ingest.bucket, &ingest.network).read(&sample);
    let mut sampled = 0;
    let mut text_bytes = 0;
    while let Some(reading) = readings.try_next().await? {
        let range = reading.ledgers();
        let Reading::Checked(checked) = reading else { continue };
        let derived = pipeline.deriver().derive(range, vec![checked.ledger], all.clone()).await?;
        let rows = derived.writes.iter().flat_map(|write| &write.projection.rows);
        text_bytes += rows.map(text_length).sum::<u64>();
        sampled += 1;
    }
    Ok(SERVED_LINK_BYTES + text_bytes * SERVED_PERCENT_OF_TEXT / 100 / sampled.max(1))
}

fn text_length(row: &ServedRow) -> u64 {
    row.record().fields().map(|(_, value)| value.to_string().len() as u64).sum()
}
