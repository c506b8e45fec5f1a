//! The off-chain feed's freshness and known gaps, which are no part of the condition or the verdict.

use std::fmt::Write;

use ledgerproof_exchanges::{MarketStatus, Venue};

use crate::output;

/// The newest gaps of each market that are spelled out.
const SHOWN_GAPS: usize = 3;

pub(crate) fn exchanges_table(markets: &[MarketStatus]) -> String {
    let row = |market: &MarketStatus| {
        // The ECB's address may answer, and have nothing new.
        let last_news = if market.venue == Venue::Ecb.name() { market.newest_at } else { None };
        let heard = last_news.or(market.heard_at);
        let heard = heard.map_or("never heard".into(), |at| format!("silent since {at}"));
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
    for MarketStatus { venue, pair, problem, gaps, conflicts, .. } in markets {
        let gaps = gaps.iter().take(SHOWN_GAPS).map(|gap| {
            let state = if gap.lost { "lost" } else { "to be filled" };
            format!("trades between {} and {} are {state}", gap.since, gap.until)
        });
        let conflicts = (*conflicts > 0).then(|| {
            let trades = output::counted(*conflicts, "trade");
            format!("{trades} left out for having another's id: see exchange_conflicts")
        });
        for note in problem.iter().cloned().chain(conflicts).chain(gaps) {
            let _infallible = writeln!(text, "{venue} {pair}: {note}");
        }
    }
    text
}
