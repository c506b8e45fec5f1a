//! The end of one minute: its windows, and what has been worked out for it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use ledgerproof_core::{
    ContractId, LedgerRange, LedgerSeq, Timestamp, price::Declarations, rollup::Period,
};
use ledgerproof_services::locked;

use super::{
    DAY, Ends, Feed, Leg, MINUTE_MILLIS, Market, Node, Quotation, WINDOWS, books::Activity,
    memo::Memo,
};
use crate::api::{
    database::ends,
    problem::Result,
    route::Call,
    span::{Span, Times},
    tokens::Token,
};

/// The present minute, and a few that were asked about lately.
const MAX_MOMENTS: usize = 8;
/// What no check below notices shows after this long: a token's first sighting in a later ledger, a
/// loaded state, an edit by hand.
const MAX_AGE: Duration = Duration::from_mins(1);

/// Whether ledgers `$2` to `$3` were written after position `$1`, or their candles await a refresh.
/// Then each exchange market, with its count of trades up to `$6`, whose hour began at `$5`.
const INPUTS: &str = "SELECT \
    EXISTS (SELECT FROM changes WHERE position > $1 AND last_ledger >= $2 AND first_ledger <= $3), \
    EXISTS (SELECT FROM dirty_candles WHERE minute >= $4::timestamptz AND minute < $6::timestamptz), \
    ARRAY(SELECT concat_ws(' ', venue, pair, sum) FROM exchange_markets market, LATERAL ( \
        SELECT sum(trades) FROM (VALUES ('hour', $4::timestamptz - interval '1 hour', $5::timestamptz), \
                ('minute', $5::timestamptz, $6::timestamptz)) AS part(per, since, until), \
            LATERAL (SELECT trades FROM exchange_candles \
                WHERE (venue, pair, period) = (market.venue, market.pair, per) \
                    AND starts_at >= since AND starts_at < until OFFSET 0) candle) counted \
        WHERE sum > 0 ORDER BY venue, pair)";

pub(super) struct Moment {
    pub(super) end: Timestamp,
    /// By a window's length.
    spans: BTreeMap<u32, Span>,
    pub(super) declared: Declarations,
    pub(super) inputs: Inputs,
    /// The end of the `changes` log before anything was read.
    position: i64,
    opened: Instant,
    pub(super) tokens: Memo<ContractId, Arc<Token>>,
    pub(super) partners: Memo<ContractId, Vec<Node>>,
    pub(super) activity: Memo<[Node; 2], Option<Arc<Activity>>>,
    pub(super) legs: Memo<([Node; 2], bool), Option<Arc<Leg>>>,
    pub(super) quotations: Memo<[Node; 2], Arc<Quotation>>,
    pub(super) feeds: Memo<ContractId, Arc<[Feed]>>,
    pub(super) board: Memo<(), Arc<[Market]>>,
    /// By a market's place on the board, those of each of its venues.
    pub(super) ends: Memo<usize, Arc<[Ends]>>,
}

/// What a moment was read from, beside the ledgers.
#[derive(PartialEq, Eq)]
pub(super) struct Inputs {
    /// The sources whose trades are left out.
    pub(super) disabled: Vec<String>,
    /// `VENUE PAIR TRADES`.
    pub(super) exchanges: Vec<String>,
    /// A repair ends in a new verdict.
    verdict_revision: u64,
}

/// The most recently used first.
#[derive(Default)]
pub(in crate::api) struct Moments(Mutex<VecDeque<Arc<Moment>>>);

impl Moments {
    pub(super) async fn at(&self, call: &Call, time: Timestamp) -> Result<Arc<Moment>> {
        let end = Period::Minute.start(time);
        let known = self.kept().iter().find(|it| it.end == end).cloned();
        let (is_rewritten, is_dirty, inputs) = inputs(call, end, known.as_deref()).await?;
        let is_current = |it: &Arc<Moment>| {
            !is_rewritten && !is_dirty && it.inputs == inputs && it.opened.elapsed() < MAX_AGE
        };
        let moment = match known.clone().filter(is_current) {
            Some(moment) => moment,
            None => Arc::new(Moment::open(call, end, inputs).await?),
        };
        let mut kept = self.kept();
        let other = kept.iter().position(|it| it.end == end).and_then(|at| kept.remove(at));
        if is_dirty {
            return Ok(moment);
        }
        // Requests that found it missing together share the one that was opened first.
        let is_new = |it: &Arc<Moment>| known.as_ref().is_none_or(|old| !Arc::ptr_eq(old, it));
        let is_alike =
            |it: &Arc<Moment>| it.position >= moment.position && it.inputs == moment.inputs;
        let moment = other.filter(is_new).filter(is_alike).unwrap_or_else(|| moment.clone());
        kept.push_front(moment.clone());
        kept.truncate(MAX_MOMENTS);
        Ok(moment)
    }

    fn kept(&self) -> MutexGuard<'_, VecDeque<Arc<Moment>>> {
        locked(&self.0)
    }
}

async fn inputs(
    call: &Call,
    end: Timestamp,
    known: Option<&Moment>,
) -> Result<(bool, bool, Inputs)> {
    let read = known.and_then(|it| it.span(DAY).searched()).unwrap_or(LedgerRange::ALL);
    let [first, last] = ends(read.with_neighbours());
    let position = known.map_or(i64::MAX, |it| it.position);
    let mut query = sqlx::query_as(INPUTS).bind(position).bind(first).bind(last);
    for time in [before(end, DAY), Period::Hour.start(end), end] {
        query = query.bind(time.to_string());
    }
    let (is_rewritten, is_dirty, exchanges) = call.api.database.one(query).await?;
    let disabled = call.snapshot.sources.iter().filter(|(_, source)| !source.enabled);
    let disabled = disabled.map(|(name, _)| name.clone()).collect();
    let verdict_revision = call.snapshot.verdict_revision();
    Ok((is_rewritten, is_dirty, Inputs { disabled, exchanges, verdict_revision }))
}

impl Moment {
    async fn open(call: &Call, end: Timestamp, inputs: Inputs) -> Result<Self> {
        let until = Some(Timestamp::from_millis(end.millis().unsigned_abs().saturating_sub(1)));
        let mut spans = BTreeMap::new();
        for minutes in WINDOWS {
            let times = Times { since: Some(before(end, minutes)), until };
            spans.insert(minutes, Span::of_times(call, times).await?);
        }
        let mut moment = Self {
            end,
            spans,
            declared: call.api.settings.prices.on(&call.snapshot.network()),
            inputs,
            position: call.snapshot.position,
            opened: Instant::now(),
            tokens: Memo::default(),
            partners: Memo::default(),
            activity: Memo::default(),
            legs: Memo::default(),
            quotations: Memo::default(),
            feeds: Memo::default(),
            board: Memo::default(),
            ends: Memo::default(),
        };
        let Declarations { dollars, tickers, .. } = &moment.declared;
        let declared: Vec<_> = dollars.iter().chain(tickers.values()).copied().collect();
        let tokens = Token::read(call, &declared, moment.last_ledger(), &[]).await?;
        // Without its decimals, an asset's amounts cannot stand for dollars or join an exchange's.
        let has_decimals = |it: &ContractId| tokens.get(it).is_some_and(|it| it.decimals.is_some());
        moment.declared.dollars.retain(has_decimals);
        moment.declared.tickers.retain(|_, asset| has_decimals(asset));
        moment.tokens.extend(tokens);
        Ok(moment)
    }

    /// When a window of so many minutes begins.
    pub(super) fn start(&self, minutes: u32) -> Timestamp {
        before(self.end, minutes)
    }

    /// The ledgers that may have closed in one of the windows.
    pub(super) fn span(&self, minutes: u32) -> Span {
        self.spans.get(&minutes).copied().unwrap_or_default()
    }

    pub(super) fn last_ledger(&self) -> LedgerSeq {
        self.span(DAY).searched().unwrap_or(LedgerRange::ALL).last()
    }
}

fn before(end: Timestamp, minutes: u32) -> Timestamp {
    Timestamp::from_millis(
        (end.millis() - i64::from(minutes) * MINUTE_MILLIS).max(0).unsigned_abs(),
    )
}
