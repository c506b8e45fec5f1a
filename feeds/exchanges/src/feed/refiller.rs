//! Filling gaps over REST.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering::Relaxed,
};

use jiff::Timestamp;
use ledgerproof_services::{Transient, describe};
use tokio::time::sleep;

use super::{Result, VenueFeed, locked, store::Health};
use crate::{
    Error, Pair,
    model::{Dialect, Refill, TradeGap, TradePage, VenueReply},
};

/// After this many pages a long gap lets the others have a turn.
const PAGES_PER_TURN: usize = 100;
/// How often a backfill waits for REST to show the trades that end a gap.
const STUCK_ROUNDS: u32 = 3;

#[derive(Default)]
pub(super) struct Round {
    /// Whether a gap that had a turn needs more pages.
    has_more: bool,
    /// Whether any gap is left that a later round may fill.
    is_unfinished: bool,
    /// Whether the round changed none of those gaps, and has no page left to ask for.
    pub(super) is_stuck: bool,
    /// Each pair's failure, if it had one. The other pairs had their turn.
    pub(super) failures: BTreeMap<Pair, Error>,
}

/// Whether a failure of one gap is bound to be that of the pair's other gaps too.
fn stops_pair(error: &Error) -> bool {
    !matches!(error, Error::Unreadable { .. } | Error::OutOfReach { .. })
}

impl VenueFeed {
    /// Ends when every gap is filled or given up, or its pair keeps failing. Returns those failures.
    pub(super) async fn backfill(&self, dialect: &'static dyn Dialect) -> Result<Vec<Error>> {
        let mut pairs = self.pairs.clone();
        let mut tails = pairs.iter().cloned().collect();
        let mut waits = self.client.waits();
        let mut failures = BTreeMap::new();
        let mut stuck_rounds = 0;
        while stuck_rounds < STUCK_ROUNDS {
            let round = self.refill_round(dialect, &pairs, &mut tails).await?;
            pairs.retain(|pair| !round.failures.get(pair).is_some_and(stops_pair));
            failures.extend(round.failures);
            if !round.is_unfinished || pairs.is_empty() {
                break;
            }
            if round.is_stuck {
                stuck_rounds += 1;
                sleep(waits.next().unwrap_or_default()).await;
            }
        }
        for pair in &self.pairs {
            let heard_at = pairs.contains(pair).then(Timestamp::now);
            let problem = failures.get(pair).map(|error| describe(error));
            let health = Health { heard_at, problem, broken_frames: 0 };
            self.store.report(std::slice::from_ref(pair), &health).await?;
        }
        Ok(failures.into_values().collect())
    }

    /// Gives each gap of `pairs` a turn: first what follows the newest trade of those in `tails`,
    /// which it removes once that is done, and then the stored gaps from the newest.
    pub(super) async fn refill_round(
        &self,
        dialect: &'static dyn Dialect,
        pairs: &[Pair],
        tails: &mut BTreeSet<Pair>,
    ) -> Result<Round> {
        let mut round = Round::default();
        for pair in pairs {
            if tails.contains(pair)
                && self.refill_gap(dialect, pair, self.store.tail(pair).await?, &mut round).await?
            {
                tails.remove(pair);
            }
        }
        let gaps = self.store.open_gaps(pairs).await?;
        for (pair, gap) in &gaps {
            self.refill_gap(dialect, pair, *gap, &mut round).await?;
        }
        let left = if gaps.is_empty() { Vec::new() } else { self.store.open_gaps(pairs).await? };
        round.is_stuck = !round.has_more && !left.is_empty() && left == gaps;
        round.is_unfinished = round.has_more || !left.is_empty();
        Ok(round)
    }

    /// Returns whether the gap needs no more asking. Only the store can fail the whole round.
    async fn refill_gap(
        &self,
        dialect: &'static dyn Dialect,
        pair: &Pair,
        gap: TradeGap,
        round: &mut Round,
    ) -> Result<bool> {
        if round.failures.get(pair).is_some_and(stops_pair) {
            return Ok(false);
        }
        // Once one pair's retries have run out, the venue is down: try the others only once.
        let is_down = |error: &Error| stops_pair(error) && error.is_transient();
        let retries =
            !round.failures.values().any(is_down) && !locked(&self.problems).is_failing(pair);
        match self.fill(dialect, pair, gap, retries).await {
            Ok(is_done) => {
                round.has_more |= !is_done;
                Ok(is_done)
            }
            Err(error @ Error::Store(_)) => Err(error),
            Err(error) => {
                let is_settled = matches!(error, Error::OutOfReach { .. });
                round.failures.insert(pair.clone(), error);
                Ok(is_settled)
            }
        }
    }

    /// Why REST refuses a pair, if it does.
    pub(super) async fn refusal_of(
        &self,
        dialect: &'static dyn Dialect,
        pair: &Pair,
    ) -> Option<Error> {
        let now = Timestamp::now();
        let refill =
            Refill::new(dialect, pair, TradeGap { after: None, since: now, before: None }, now);
        self.page(dialect, &refill).await.err().filter(|it| matches!(it, Error::Refused { .. }))
    }

    /// Returns whether the venue has given all that it has.
    async fn fill(
        &self,
        dialect: &'static dyn Dialect,
        pair: &Pair,
        gap: TradeGap,
        retries: bool,
    ) -> Result<bool> {
        let client = &self.client;
        let mut refill = Refill::new(dialect, pair, gap, Timestamp::now());
        for _ in 0..PAGES_PER_TURN {
            if refill.is_done() {
                break;
            }
            // Tried again in place, since starting over might meet the same limit for ever.
            let ask = async || self.page(dialect, &refill).await;
            let page = if retries { client.retry_briefly(ask).await? } else { ask().await? };
            self.rest_has_answered.store(true, Relaxed);
            let (trades, spans) = refill.take(page);
            self.store.write(pair, &trades, &spans).await?;
        }
        if refill.is_out_of_reach() {
            let venue = client.venue;
            let pair = pair.clone();
            return Err(Error::OutOfReach { venue, pair, since: gap.since });
        }
        if refill.is_final() && self.store.mark_lost(pair, gap).await? {
            tracing::warn!(
                "{} {pair}: it no longer has some trades after {}",
                client.venue,
                gap.since
            );
        }
        Ok(refill.is_done())
    }

    async fn page(&self, dialect: &dyn Dialect, refill: &Refill<'_>) -> Result<TradePage> {
        let client = &self.client;
        let (body, headers) = client.get(&dialect.request(refill)).await?;
        let older = headers.get("cb-after").and_then(|cursor| cursor.to_str().ok());
        let reply = dialect.reply(refill, &body, older, Timestamp::now());
        match reply.map_err(|cause| Error::Unreadable { venue: client.venue, cause })? {
            VenueReply::Page(page) => Ok(page),
            VenueReply::Limited => Err(client.limited(None)),
            VenueReply::Unavailable(why) => Err(client.unavailable(&why)),
            VenueReply::Refused(why) => Err(client.refused(&format!("{}: {why}", refill.pair))),
        }
    }
}
