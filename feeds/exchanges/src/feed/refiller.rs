//! Filling gaps over REST.

use std::collections::BTreeSet;

use jiff::Timestamp;
use ledgerproof_ingest::describe;
use tokio::time::sleep;

use super::{Link, Result, locked, store::Health};
use crate::{
    Error, Pair,
    model::{Dialect, Gap, Page, Refill, Reply},
};

/// After this many pages a long gap lets the others have a turn.
const PAGES_A_TURN: usize = 100;
/// How often a backfill waits for REST to show the trades that end a gap.
const STUCK_ROUNDS: u32 = 3;

pub(super) struct Round {
    /// Whether any gap is left that a later round may fill.
    is_unfinished: bool,
    /// Whether those are all as they were, with nothing more to ask for now.
    pub(super) is_stuck: bool,
    /// The first failure that was one gap's alone. The other gaps had their turn.
    pub(super) problem: Option<Error>,
}

impl Link {
    /// Ends when every gap is filled or given up, or the venue keeps failing.
    pub(super) async fn backfill(&self, dialect: &'static dyn Dialect) -> Result<()> {
        let (mut tails, mut backoff) =
            (self.pairs.iter().cloned().collect(), self.client.backoff());
        let mut problem = None;
        while backoff.failures < STUCK_ROUNDS {
            let round = self.refill_round(dialect, &mut tails).await?;
            problem = problem.or(round.problem);
            if !round.is_unfinished {
                break;
            }
            if round.is_stuck {
                sleep(backoff.next()).await;
            }
        }
        let health = Health { heard_at: Some(Timestamp::now()), ..Health::default() };
        let health = Health { problem: problem.as_ref().map(|it| describe(it)), ..health };
        self.store.report(&self.pairs, &health).await?;
        problem.map_or(Ok(()), Err)
    }

    /// Gives each gap a turn: first what follows the newest trade of each of `tails`, which it
    /// removes once that is done, and then the stored gaps from the newest.
    pub(super) async fn refill_round(
        &self,
        dialect: &'static dyn Dialect,
        tails: &mut BTreeSet<Pair>,
    ) -> Result<Round> {
        let (mut has_more, mut problem) = (false, None);
        let mut is_settled = |filled: Result<bool>| match filled {
            Ok(is_done) => {
                has_more |= !is_done;
                Ok(is_done)
            }
            Err(error @ (Error::Unreadable { .. } | Error::OutOfReach { .. })) => {
                let is_settled = matches!(error, Error::OutOfReach { .. });
                problem.get_or_insert(error);
                Ok(is_settled)
            }
            Err(error) => Err(error),
        };
        for pair in tails.clone() {
            if is_settled(self.fill(dialect, &pair, self.store.tail(&pair).await?).await)? {
                tails.remove(&pair);
            }
        }
        let gaps = self.store.open_gaps(&self.pairs).await?;
        for (pair, gap) in &gaps {
            is_settled(self.fill(dialect, pair, *gap).await)?;
        }
        let left =
            if gaps.is_empty() { Vec::new() } else { self.store.open_gaps(&self.pairs).await? };
        let is_stuck = !has_more && !left.is_empty() && left == gaps;
        Ok(Round { is_unfinished: has_more || !left.is_empty(), is_stuck, problem })
    }

    /// Returns whether the venue has given all that it has.
    async fn fill(&self, dialect: &'static dyn Dialect, pair: &Pair, gap: Gap) -> Result<bool> {
        let (client, mut refill) =
            (&self.client, Refill::new(dialect, pair, gap, Timestamp::now()));
        for _ in 0..PAGES_A_TURN {
            if refill.is_done() {
                break;
            }
            // Tried again in place, since starting over might meet the same limit for ever.
            let page = async || {
                let page = self.page(dialect, &refill).await;
                page.map_err(|error| error.given(locked(&self.granted).contains(pair)))
            };
            let page = client.retry(false, page).await?;
            locked(&self.granted).insert(pair.clone());
            let (trades, spans) = refill.take(page);
            self.store.write(pair, &trades, &spans).await?;
        }
        if refill.is_out_of_reach() {
            let (venue, pair) = (client.venue, pair.clone());
            return Err(Error::OutOfReach { venue, pair, since: gap.since });
        }
        if refill.is_final() && self.store.give_up(pair, gap).await? {
            tracing::warn!(
                "{} {pair}: it no longer has some trades after {}",
                client.venue,
                gap.since
            );
        }
        Ok(refill.is_done())
    }

    async fn page(&self, dialect: &dyn Dialect, refill: &Refill<'_>) -> Result<Page> {
        let client = &self.client;
        let (body, headers) = client.get(&dialect.request(refill)).await?;
        let older = headers.get("cb-after").and_then(|cursor| cursor.to_str().ok());
        let reply = dialect.reply(refill, &body, older, Timestamp::now());
        match reply.map_err(|cause| Error::Unreadable { venue: client.venue, cause })? {
            Reply::Page(page) => Ok(page),
            Reply::Limited => Err(client.limited(None)),
            Reply::Unavailable(why) => Err(client.unavailable(&why)),
            Reply::Refused(why) => Err(client.refused(&format!("{}: {why}", refill.pair))),
        }
    }
}
