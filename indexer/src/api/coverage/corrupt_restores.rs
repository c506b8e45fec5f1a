//! Corrupt restores that neither CAP-76's list nor the export accounts for. One ledger cannot show
//! such a restore, but the holder's row before it does.

use ledgerproof_core::{LedgerRange, RangeSet, served::ServedTable};
use sqlx::FromRow;

use super::{Basis, Reason};
use crate::api::{
    database::{ends, ledger},
    problem::Result,
    route::Call,
    snapshot::Source,
};

const JUMPS: &str = "\
    SELECT earlier.ledger, later.ledger FROM holdings later, LATERAL ( \
        SELECT ledger, balance_after FROM holdings \
        WHERE holder = later.holder AND asset = later.asset AND ledger < later.ledger \
        ORDER BY ledger DESC LIMIT 1) earlier \
    WHERE later.restored AND later.asset = $1 AND later.ledger BETWEEN $2 AND $3 \
        AND earlier.balance_after <> later.balance_before";

/// Those of the one asset that a request names.
pub(super) async fn gaps(
    call: &Call,
    basis: Basis,
    asked: &[(&String, &Source)],
    kept: &RangeSet,
) -> Result<Vec<(String, Reason, RangeSet)>> {
    let exposed = call.snapshot.network().corrupt_restore_ledgers();
    let range = exposed.and_then(|exposed| kept.within(exposed).span());
    let holdings = call.snapshot.sources.get(ServedTable::Holdings.name());
    let (true, Some(range), Some(holdings), Some(asset)) =
        (basis.is_by_asset(), range, holdings, call.params.text("asset"))
    else {
        return Ok(Vec::new());
    };
    let [first, last] = ends(range);
    let query = sqlx::query(JUMPS).bind(asset).bind(first).bind(last);
    let fresh = holdings.covered.difference(&holdings.stale);
    let mut corrupt = RangeSet::new();
    for row in call.api.database.rows(query).await? {
        let (earlier, restored) =
            FromRow::from_row(&row).map_err(|error| call.api.database.map_error(error))?;
        // In a ledger that is not indexed, the balance may have changed for good reason.
        let between = LedgerRange::new(ledger(earlier), ledger(restored));
        if between.is_some_and(|it| fresh.within(it).len() == it.len()) {
            corrupt.insert(LedgerRange::single(ledger(restored)));
        }
    }
    Ok(asked.iter().map(|it| (it.0.clone(), Reason::CorruptRestore, corrupt.clone())).collect())
}
