//! The rollups' part of the digest.

use ledgerproof_core::{LedgerRange, rollup::Period, table::Record};
use ledgerproof_services::StoreError;

use super::TableHasher;
use crate::served::{ServedState, ServedTx, closed_at};

/// Takes only what ledgers outside the range cannot change: the candles that begin after its first
/// ledger and end before its last, and the latest prices if it has no end.
pub(super) async fn digest_rollups(
    snapshot: &mut dyn ServedTx,
    state: &ServedState,
    range: LedgerRange,
    is_included: &(dyn Fn(&Record) -> bool + Sync),
) -> Result<Vec<TableHasher>, StoreError> {
    let after = closed_at(snapshot, range.first()).await?;
    let until = closed_at(snapshot, range.last()).await?;
    let Some(rollups) = snapshot.rollups() else { return Ok(Vec::new()) };
    let floor = state.facts.floor.map_or(LedgerRange::ALL, LedgerRange::starting_at);
    let kept = state.covered_by_any().within(floor).within(range);

    let mut candles = TableHasher::new("candles");
    let mut prices = TableHasher::new("latest_prices");
    let mut last_day = None;
    for hour in rollups.hours(&kept).await? {
        let day = Period::Day.start(hour.starts_at);
        let days = if last_day.replace(day) == Some(day) { Vec::new() } else { vec![day] };
        for (&period, mut starts) in
            Period::ALL.iter().zip([hour.minutes(), vec![hour.starts_at], days])
        {
            starts.retain(|&start| {
                after < Some(start) && until.is_none_or(|until| period.end(start) <= until)
            });
            candles.add_records(&rollups.candles(period, &starts).await?, is_included);
        }
    }
    if range.last() == LedgerRange::ALL.last() {
        let is_kept = |row: &Record| row.ledger().is_none_or(|ledger| kept.contains(ledger));
        prices.add_records(&rollups.latest_prices().await?, |row| is_included(row) && is_kept(row));
    }
    Ok(vec![candles, prices])
}
