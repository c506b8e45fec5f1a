//! The off-chain feed's freshness and known gaps, which are no part of the condition or the verdict.

use std::fmt::Write;

use ledgerproof_exchanges::Market;

use crate::output;

/// The newest gaps of each market that are spelled out.
const SHOWN_GAPS: usize = 3;

pub(crate) fn exchanges_table(markets: &[Market]) -> String {
    let row = |market: &Market| {
        let heard = market.heard_at.map_or("never heard".into(), |at| format!("silent since {at}"));
        [
            market.venue.clone(),
            market.pair.clone(),
            if market.fresh { "fresh".into() } else { heard },
            market.newest_at.map_or("none".into(), |at| at.to_string()),
            format!("{} open, {} lost", market.open_gaps, market.lost_gaps),
        ]
    };
    let table =
        output::table(["venue", "pair", "state", "newest", "gaps"], markets.iter().map(row));
    let mut text = format!("Off chain, and outside the verdict:\n{table}\n");
    for Market { venue, pair, problem, gaps, .. } in markets {
        let gaps = gaps.iter().take(SHOWN_GAPS).map(|gap| {
            let state = if gap.lost { "lost" } else { "to be filled" };
            format!("trades between {} and {} are {state}", gap.since, gap.until)
        });
        for note in problem.iter().cloned().chain(gaps) {
            let _infallible = writeln!(text, "{venue} {pair}: {note}");
        }
    }
    text
}
