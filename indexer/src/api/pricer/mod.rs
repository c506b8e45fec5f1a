//! Prices at the end of one closed minute, worked out from the stored trades and candles.
//!
//! Nothing is stored, so a price cannot depend on the order in which its trades arrived. What has
//! been worked out is remembered in a [`Moment`], until something that it was read from changes.

mod board;
mod books;
mod fills;
mod leg;
mod memo;
mod moment;
mod oracles;
mod route;
mod worth;

use std::sync::Arc;

use ledgerproof_core::{
    ContractId, Timestamp,
    price::{Currency, Declarations},
    served::ServedTable,
};

use self::moment::Moment;
pub(super) use self::{
    board::{Ends, Market, Tally},
    fills::{MARKET_TRADES, NOT_DUST},
    leg::Leg,
    moment::Moments,
    oracles::Feed,
    route::Quotation,
    worth::{DustFloor, Worth},
};
use super::{
    coverage::{Basis, Caveat, Coverage, Question},
    problem::{Problem, Result},
    route::Call,
    tokens::{Token, Tokens},
};
use crate::{ledgers::When, status::now};

const BASIS: Basis =
    Basis::of(&[ServedTable::Trades]).of_enabled_sources().with(Caveat::ANY_DIRTY_CANDLES);

/// In minutes. A price is of the shortest that has enough trading.
const WINDOWS: [u32; 5] = [5, 15, 60, 360, DAY];
const DAY: u32 = 1_440;
const MINUTE_MILLIS: i64 = 60_000;
/// The last closed minute ends up to a minute before the newest ledger, which may itself be late.
const STALE_MILLIS: i64 = 3 * MINUTE_MILLIS;

/// One side of a market.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Node {
    Asset(ContractId),
    /// The money itself, which only exchanges trade.
    Currency(Currency),
    /// A currency and its stablecoins, taken as one.
    Pegged(Currency),
}

const DOLLARS: Node = Node::Pegged(Currency::Usd);

/// One request's view of a moment.
pub(super) struct Pricer<'a> {
    call: &'a Call,
    moment: Arc<Moment>,
    /// Whether the store's newest minute was asked for, and is well behind the clock.
    pub(super) is_stale: bool,
}

impl<'a> Pricer<'a> {
    /// At the request's `at`, or else at the last minute that the stored ledgers have closed.
    pub(super) async fn asked(call: &'a Call) -> Result<Self> {
        let Some(at) = call.params.get("at")?.map(When::start) else {
            let newest = Self::newest(call).await?;
            let is_stale = now().millis() - newest.millis() > STALE_MILLIS;
            return Ok(Self::at(call, newest).await?.with_staleness(is_stale));
        };
        if at > now() && at > Self::newest(call).await? {
            return Err(Problem::parameter("at", "it is in the future"));
        }
        Self::at(call, at).await
    }

    /// Over the minutes that had ended by this time.
    pub(super) async fn at(call: &'a Call, time: Timestamp) -> Result<Self> {
        Ok(Self { call, moment: call.api.moments.at(call, time).await?, is_stale: false })
    }

    /// For one of many past times that a request looks at, which must not displace what others use.
    pub(super) async fn passing(call: &'a Call, time: Timestamp) -> Result<Self> {
        Ok(Self { call, moment: Moments::default().at(call, time).await?, is_stale: false })
    }

    pub(super) fn with_staleness(self, is_stale: bool) -> Self {
        Self { is_stale, ..self }
    }

    /// When the newest ledger closed. A store with only exchanges' trades goes by the clock.
    async fn newest(call: &Call) -> Result<Timestamp> {
        let sql = "SELECT (SELECT epoch_micros(closed_at) FROM ledgers \
                   WHERE ledger <= $1 AND isfinite(closed_at) ORDER BY ledger DESC LIMIT 1)";
        let last = call.snapshot.stored.map(|it| i64::from(it.last().0));
        let (micros,): (Option<i64>,) =
            call.api.database.one(sqlx::query_as(sql).bind(last)).await?;
        Ok(micros.map_or_else(now, time))
    }

    pub(super) fn end(&self) -> Timestamp {
        self.moment.end
    }

    pub(super) fn declared(&self) -> &Declarations {
        &self.moment.declared
    }

    /// The first declared dollar asset, or else the dollar itself.
    pub(super) fn default_quote(&self) -> Node {
        let first = self.moment.declared.dollars.first();
        first.map_or(Node::Currency(Currency::Usd), |it| Node::Asset(*it))
    }

    /// Reads an answer, and says how complete the ledgers of its 24 hours are.
    pub(super) async fn around<T>(
        &self,
        answer: impl Future<Output = Result<T>>,
    ) -> Result<(T, Coverage)> {
        // A filter by source leaves the other venues in the figures.
        let venues: Vec<_> = self.call.snapshot.venues().map(str::to_owned).collect();
        let question = Question::new(BASIS, self.moment.span(DAY));
        Coverage::around(self.call, Question { sources: Some(&venues), ..question }, answer).await
    }

    pub(super) async fn token(&self, asset: ContractId) -> Result<Arc<Token>> {
        self.tokens(&[asset]).await?.pop().ok_or_else(|| Problem::not_found("no such asset"))
    }

    /// In the same order. Those that are not yet known are read in one statement.
    pub(super) async fn tokens(&self, assets: &[ContractId]) -> Result<Vec<Arc<Token>>> {
        let known: Vec<_> = assets.iter().map(|it| self.moment.tokens.peek(it)).collect();
        let missing: Vec<_> =
            assets.iter().zip(&known).filter(|it| it.1.is_none()).map(|it| *it.0).collect();
        let mut read = Tokens::new();
        if !missing.is_empty() {
            read = Token::read(self.call, &missing, self.moment.last_ledger(), &[]).await?;
            self.moment.tokens.extend(read.clone());
        }
        Ok(known
            .into_iter()
            .zip(assets)
            .filter_map(|(it, asset)| it.or_else(|| read.get(asset).cloned()))
            .collect())
    }
}

fn time(micros: i64) -> Timestamp {
    Timestamp::from_millis((micros / 1_000).max(0).unsigned_abs())
}
