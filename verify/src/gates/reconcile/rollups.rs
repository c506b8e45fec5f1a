//! Compares the rollups with the pure reference, an hour at a time.
//!
//! Minutes, hours and latest prices follow from the stored rows, which the windows have just
//! checked. Days follow from the stored hours. Each comparison reads one snapshot, in which every
//! change that a rollup lacks has its dirty mark, so it is safe beside any writer.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    LedgerRange, LedgerSeq, RangeSet, Timestamp,
    rollup::{Candles, LatestPrices, Period},
    served::ServedTable,
    table::Record,
};
use ledgerproof_ingest::served::Hour;
use ledgerproof_report::{Fault, Finding};

use crate::{
    error::Result,
    observations::Observations,
    pass::{PassContext, PassEnd, unpruned},
    remedy::Remedy,
    rows::TableRef,
};

/// About 25,000 trades.
const LEDGERS_AT_ONCE: u32 = 250;
const MARKET: &[&str] = &["source", "base", "quote"];

type Key = Vec<String>;

fn key(row: &Record, columns: &[&str]) -> Key {
    columns.iter().map(|column| row.get(column).to_string()).collect()
}

/// The findings about each row that is not dirty. `blame` picks their ledger, given the expected row
/// if there is one, and that or else the stored one.
fn compare(
    table: TableRef,
    origin: &str,
    [expected, stored, dirty]: [&[Record]; 3],
    blame: impl Fn(Option<&Record>, &Record) -> LedgerSeq,
) -> Vec<(Record, Vec<Finding>)> {
    let mut pairs = BTreeMap::<Key, [Option<&Record>; 2]>::new();
    for (side, rows) in [expected, stored].into_iter().enumerate() {
        for row in rows {
            pairs.entry(key(row, table.key)).or_default()[side] = Some(row);
        }
    }
    for row in dirty {
        pairs.remove(&key(row, table.key));
    }
    let differing = pairs.into_values().filter(|[expected, stored]| expected != stored);
    let findings = differing.filter_map(|[expected, stored]| {
        let row = expected.or(stored)?;
        let ledger = LedgerRange::single(blame(expected, row));
        let findings = table.compare(expected, stored, origin).into_iter();
        Some((row.clone(), findings.map(|finding| finding.in_ledgers(ledger)).collect()))
    });
    findings.collect()
}

/// The ledger that a row names, or the nearest one in `within`.
fn clamped_ledger(row: &Record, column: &str, within: LedgerRange) -> LedgerSeq {
    let number = row.get(column).as_i64().unwrap_or_default().max(0);
    LedgerSeq(u32::try_from(number).unwrap_or(u32::MAX)).clamp(within.first(), within.last())
}

/// What the hours checked so far have shown.
#[derive(Default)]
struct CarriedState {
    /// Markets with a wrong hour in the current day, whose day therefore cannot be checked.
    wrong_markets: BTreeSet<Key>,
    /// By feed. A later hour's findings replace an earlier one's.
    prices: BTreeMap<Key, Vec<Finding>>,
}

pub(super) async fn check(context: &PassContext, end: &mut PassEnd<'_>) -> Result<()> {
    let mut snapshot = context.served.store().snapshot().await?;
    let Some(rollups) = snapshot.rollups() else { return Ok(()) };
    let mut hours = rollups.hours(&context.work.within(unpruned(&context.survey.served))).await?;
    let is_whole = context.options.is_whole();
    // A run that could clear a stray's failure must look for it.
    let failed = context.survey.failed.within(context.options.range);
    if is_whole || !failed.is_empty() {
        let strays = rollups.stray_candles().await?;
        let is_due = |it: &Finding| is_whole || it.ledger.is_some_and(|it| failed.contains(it));
        let mut seen = Observations::default();
        seen.fail(&Remedy::RecomputeRollups, strays.iter().map(stray).filter(is_due));
        end.add(seen);
    }
    snapshot.commit().await?;

    // Rollups of wrong rows cannot be checked until those rows are mended.
    hours.retain(|hour| end.tally().targets.rollup_inputs.within(hour.ledgers).is_empty());
    let mut carried = CarriedState::default();
    let day_of = |hour: &Hour| Period::Day.start(hour.starts_at);
    for day in hours.chunk_by(|one, other| day_of(one) == day_of(other)) {
        for &hour in day {
            end.add(check_hour(context, hour, &mut carried).await?);
        }
        if let Some(&first) = day.first() {
            end.add(check_day(context, first, &std::mem::take(&mut carried.wrong_markets)).await?);
        }
    }
    let mut seen = Observations::default();
    seen.fail(&Remedy::RecomputeRollups, carried.prices.into_values().flatten());
    end.add(seen);
    Ok(())
}

async fn check_hour(
    context: &PassContext,
    hour: Hour,
    carried: &mut CarriedState,
) -> Result<Observations> {
    let mut seen = Observations::default();
    let mut snapshot = context.served.store().snapshot().await?;
    let state = snapshot.state().await?;
    let kept = state.covered_by_any().within(unpruned(&state));
    // The hour may have gained ledgers since it was listed, or been pruned.
    let Some(rollups) = snapshot.rollups() else { return Ok(seen) };
    let hours = rollups.hours(&kept.within(hour.ledgers)).await?;
    let Some(hour) = hours.into_iter().find(|it| it.starts_at == hour.starts_at) else {
        return Ok(seen);
    };
    let mut stored = Vec::new();
    let mut dirty = Vec::new();
    for (period, starts) in [(Period::Minute, hour.minutes()), (Period::Hour, vec![hour.starts_at])]
    {
        stored.extend(rollups.candles(period, &starts).await?);
        dirty.extend(rollups.dirty_candles(period, &starts).await?);
    }
    let mut stored_prices = rollups.latest_prices().await?;
    let dirty_prices = rollups.dirty_prices().await?;
    let is_pruned = |ledger| !unpruned(&state).contains(ledger);
    stored_prices.retain(|row| !row.ledger().is_some_and(is_pruned));

    let mut candles = Candles::new(&[Period::Minute, Period::Hour]);
    let mut prices = LatestPrices::default();
    let ledgers = kept.within(hour.ledgers);
    for chunk in Vec::from(ledgers.clone()).into_iter().flat_map(|it| it.chunks(LEDGERS_AT_ONCE)) {
        let trades = snapshot.rows(ServedTable::Trades, chunk).await?;
        let add = move || {
            for trade in &trades {
                candles.add_trade(trade);
            }
            candles
        };
        candles = context.workers.run(add).await?;
        snapshot
            .rows(ServedTable::OracleUpdates, chunk)
            .await?
            .iter()
            .for_each(|it| prices.add(it));
    }
    snapshot.commit().await?;

    let expected = candles.finish();
    seen.count(expected.len());
    seen.compared_tables([TableRef::CANDLES, TableRef::LATEST_PRICES]);
    let blame =
        |_: Option<&Record>, row: &Record| clamped_ledger(row, "first_ledger", hour.ledgers);
    for (row, findings) in
        compare(TableRef::CANDLES, "its trades", [&expected, &stored, &dirty], blame)
    {
        let is_hour = row.text("period") == Some(Period::Hour.name());
        if is_hour {
            carried.wrong_markets.insert(key(&row, MARKET));
        }
        seen.fail(&Remedy::RecomputeRollups, findings);
    }
    let rows = [
        &latest_prices(prices, &stored_prices, &kept.difference(&ledgers)),
        &stored_prices,
        &dirty_prices,
    ];
    let blame = |_: Option<&Record>, row: &Record| clamped_ledger(row, "ledger", hour.ledgers);
    for (row, findings) in
        compare(TableRef::LATEST_PRICES, "the oracle's updates", rows.map(Vec::as_slice), blame)
    {
        carried.prices.insert(key(&row, &LatestPrices::FEED), findings);
    }
    Ok(seen)
}

/// `hour` is one of the day's.
async fn check_day(
    context: &PassContext,
    hour: Hour,
    wrong_markets: &BTreeSet<Key>,
) -> Result<Observations> {
    let mut seen = Observations::default();
    let mut snapshot = context.served.store().snapshot().await?;
    let is_kept = unpruned(&snapshot.state().await?).contains(hour.ledgers.first());
    let (Some(rollups), true) = (snapshot.rollups(), is_kept) else { return Ok(seen) };
    let day = [Period::Day.start(hour.starts_at)];
    let hours: Vec<Timestamp> =
        std::iter::successors(Some(day[0]), |it| Some(Period::Hour.end(*it))).take(24).collect();
    let mut candles = Candles::new(&[Period::Day]);
    rollups.candles(Period::Hour, &hours).await?.iter().for_each(|it| candles.add_candle(it));
    let stored = rollups.candles(Period::Day, &day).await?;
    let dirty = rollups.dirty_candles(Period::Day, &day).await?;
    snapshot.commit().await?;

    let expected = candles.finish();
    seen.count(expected.len());
    let blame = |expected: Option<&Record>, row: &Record| {
        clamped_ledger(row, "first_ledger", expected.map_or(hour.ledgers, |_| LedgerRange::ALL))
    };
    for (row, findings) in
        compare(TableRef::CANDLES, "its hours", [&expected, &stored, &dirty], blame)
    {
        if !wrong_markets.contains(&key(&row, MARKET)) {
            seen.fail(&Remedy::RecomputeRollups, findings);
        }
    }
    Ok(seen)
}

/// The latest of an hour's prices and of the stored ones from other hours, which are checked there.
fn latest_prices(mut prices: LatestPrices, stored: &[Record], elsewhere: &RangeSet) -> Vec<Record> {
    let is_elsewhere = |row: &&Record| row.ledger().is_some_and(|it| elsewhere.contains(it));
    stored.iter().filter(is_elsewhere).for_each(|row| prices.add(row));
    prices.finish()
}

/// Only a run over everything looks for new ones.
fn stray(row: &Record) -> Finding {
    TableRef::CANDLES
        .about(row, Fault::Phantom, "no covered ledger closed in a period that starts then")
        .in_ledgers(LedgerRange::single(clamped_ledger(row, "first_ledger", LedgerRange::ALL)))
        .mended_by("ledgerproof repair --write")
}
