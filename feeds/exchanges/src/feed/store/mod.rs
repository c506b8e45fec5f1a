//! One venue's rows in the served tier.

mod rates;

use jiff::Timestamp;
use ledgerproof_services::Postgres;
use sqlx::{
    FromRow, PgConnection,
    postgres::{PgArguments, PgRow},
};

use super::Result;
use crate::{
    Pair, Trade, Venue,
    model::{TradeGap, TradePosition, TradeSpan},
};

type Query<T> = sqlx::query::QueryAs<'static, sqlx::Postgres, T, PgArguments>;

/// The ECB's one row in `exchange_markets`.
const ALL_RATES: &str = "EUR/*";
const ROWS_AT_ONCE: usize = 5_000;
const GAPS_PER_ROUND: i64 = 100;

/// Trades are only ever added, so each is counted into its candles by the statement that stores it.
const INSERT_TRADES: &str = "WITH new AS ( \
        INSERT INTO exchange_trades \
        SELECT $1, $2, * FROM unnest($3, $4::timestamptz[], $5::numeric[], $6::numeric[], $7) \
        ON CONFLICT DO NOTHING RETURNING *) \
    INSERT INTO exchange_candles AS old \
    SELECT $1, $2, period, date_trunc(period, traded_at, 'UTC'), \
        (min(ARRAY[trade_id, price]))[2], max(price), min(price), (max(ARRAY[trade_id, price]))[2], \
        sum(amount), sum(price * amount), count(*), min(trade_id), max(trade_id) \
    FROM new, unnest(ARRAY['minute', 'hour', 'day']) AS period GROUP BY 3, 4 \
    ON CONFLICT (venue, pair, period, starts_at) DO UPDATE SET \
        open = CASE WHEN excluded.open_id < old.open_id THEN excluded.open ELSE old.open END, \
        close = CASE WHEN excluded.close_id > old.close_id THEN excluded.close ELSE old.close END, \
        high = greatest(old.high, excluded.high), low = least(old.low, excluded.low), \
        base_volume = old.base_volume + excluded.base_volume, \
        quote_volume = old.quote_volume + excluded.quote_volume, \
        trades = old.trades + excluded.trades, \
        open_id = least(old.open_id, excluded.open_id), \
        close_id = greatest(old.close_id, excluded.close_id)";

/// Sets aside each trade whose id is another's. A socket and REST round times differently.
const INSERT_CONFLICTS: &str = "INSERT INTO exchange_conflicts \
    SELECT $1, $2, new.* FROM unnest($3, $4::timestamptz[], $5::numeric[], $6::numeric[], $7) \
        AS new(trade_id, traded_at, price, amount, side) \
    JOIN exchange_trades old ON (old.venue, old.pair, old.trade_id) = ($1, $2, new.trade_id) \
    WHERE (old.price, old.amount, old.side) <> (new.price, new.amount, new.side) \
        OR abs(extract(epoch FROM old.traded_at - new.traded_at)) > 2 \
    ON CONFLICT DO NOTHING RETURNING trade_id";

/// How a market is doing.
#[derive(Clone, Default)]
pub(super) struct Health {
    pub(super) heard_at: Option<Timestamp>,
    pub(super) problem: Option<String>,
    /// Since the last report.
    pub(super) broken_frames: i64,
}

pub(super) struct VenueStore {
    postgres: Postgres,
    venue: Venue,
}

pub(super) fn names(pairs: &[Pair]) -> Vec<String> {
    if pairs.is_empty() { vec![ALL_RATES.to_owned()] } else { column(pairs, Pair::to_string) }
}

fn column<R, T>(rows: &[R], of: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(of).collect()
}

fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

impl VenueStore {
    pub(super) fn new(postgres: &Postgres, venue: Venue) -> Self {
        Self { postgres: postgres.clone(), venue }
    }

    /// `sql` takes the venue as `$1`.
    fn query<T: for<'r> FromRow<'r, PgRow>>(&self, sql: &'static str) -> Query<T> {
        sqlx::query_as(sql).bind(self.venue.name())
    }

    async fn all<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(
        &self,
        query: Query<T>,
    ) -> Result<Vec<T>> {
        let rows = query.fetch_all(self.postgres.pool().await?).await;
        Ok(rows.map_err(|error| self.postgres.map_error(error))?)
    }

    /// From here on, whatever these markets lack after `since` is a gap.
    pub(super) async fn register(&self, pairs: &[Pair], since: Timestamp) -> Result<()> {
        let sql = "INSERT INTO exchange_markets AS old (venue, pair, wanted_since) \
                   SELECT $1, unnest($2), $3::timestamptz ON CONFLICT (venue, pair) \
                   DO UPDATE SET wanted_since = least(old.wanted_since, excluded.wanted_since)";
        self.all::<()>(self.query(sql).bind(names(pairs)).bind(since.to_string())).await.map(drop)
    }

    /// Registers them, and reopens the gaps that were marked lost.
    pub(super) async fn reopen(&self, pairs: &[Pair], since: Timestamp) -> Result<()> {
        self.register(pairs, since).await?;
        let sql = "UPDATE exchange_spans SET lost_before = false \
                   WHERE venue = $1 AND pair = ANY($2) AND lost_before";
        for pair in pairs {
            self.change_spans(pair, self.query(sql).bind([pair.to_string()])).await?;
        }
        Ok(())
    }

    pub(super) async fn report(&self, pairs: &[Pair], health: &Health) -> Result<()> {
        let sql = "UPDATE exchange_markets SET heard_at = greatest(heard_at, $3::timestamptz), \
                       problem = $4, broken_frames = broken_frames + $5 \
                   WHERE venue = $1 AND pair = ANY($2)";
        let query =
            self.query(sql).bind(names(pairs)).bind(health.heard_at.map(|it| it.to_string()));
        let query = query.bind(health.problem.clone()).bind(health.broken_frames);
        self.all::<()>(query).await.map(drop)
    }

    /// Trades, their candles and the spans that they complete change in one transaction, which is
    /// safe to repeat.
    pub(super) async fn write(
        &self,
        pair: &Pair,
        trades: &[Trade],
        spans: &[TradeSpan],
    ) -> Result<()> {
        let trades: Vec<_> = trades.iter().filter(|trade| !trade.is_void()).collect();
        let pool = self.postgres.pool().await?;
        let write = async {
            let mut tx = self.begin(pool, pair).await?;
            let mut conflicts = Vec::new();
            for trades in trades.chunks(ROWS_AT_ONCE) {
                self.of_trades::<()>(INSERT_TRADES, pair, trades).fetch_all(&mut *tx).await?;
                let set_aside = self.of_trades::<(i64,)>(INSERT_CONFLICTS, pair, trades);
                conflicts.extend(set_aside.fetch_all(&mut *tx).await?);
            }
            self.add_spans(&mut tx, pair, spans).await?;
            tx.commit().await.map(|()| conflicts)
        };
        for (id,) in write.await.map_err(|error| self.postgres.map_error(error))? {
            tracing::warn!(
                "{} {pair}: two different trades have the id {id}; the second is in exchange_conflicts",
                self.venue
            );
        }
        Ok(())
    }

    fn of_trades<T: for<'r> FromRow<'r, PgRow>>(
        &self,
        sql: &'static str,
        pair: &Pair,
        trades: &[&Trade],
    ) -> Query<T> {
        (self.query(sql).bind(pair.to_string()))
            .bind(column(trades, |it| it.trade_id))
            .bind(column(trades, |it| it.traded_at.to_string()))
            .bind(column(trades, |it| it.price.to_string()))
            .bind(column(trades, |it| it.amount.to_string()))
            .bind(column(trades, |it| it.side.name()))
    }

    /// One transaction at a time may change a market's spans and candles.
    async fn begin(
        &self,
        pool: &sqlx::PgPool,
        pair: &Pair,
    ) -> sqlx::Result<sqlx::Transaction<'static, sqlx::Postgres>> {
        let mut tx = pool.begin_with(Postgres::BEGIN_WRITING).await?;
        let lock = "SELECT FROM exchange_markets WHERE venue = $1 AND pair = $2 FOR UPDATE";
        self.query::<()>(lock).bind(pair.to_string()).fetch_all(&mut *tx).await?;
        Ok(tx)
    }

    /// Returns whether the statement gave any row.
    async fn change_spans(&self, pair: &Pair, query: Query<()>) -> Result<bool> {
        let pool = self.postgres.pool().await?;
        let change = async {
            let mut tx = self.begin(pool, pair).await?;
            let rows = query.fetch_all(&mut *tx).await?;
            tx.commit().await.map(|()| !rows.is_empty())
        };
        Ok(change.await.map_err(|error| self.postgres.map_error(error))?)
    }

    async fn add_spans(
        &self,
        tx: &mut PgConnection,
        pair: &Pair,
        new: &[TradeSpan],
    ) -> sqlx::Result<()> {
        let take = "DELETE FROM exchange_spans WHERE venue = $1 AND pair = $2 \
                        AND last_id >= $3::bigint - 1 AND first_id - 1 <= $4 \
                    RETURNING first_id, epoch_micros(first_at), last_id, epoch_micros(last_at), \
                        lost_before";
        let near = (self.query(take).bind(pair.to_string()))
            .bind(new.iter().map(|span| span.first.id).min())
            .bind(new.iter().map(|span| span.last.id).max());
        let span = |(first, first_at, last, last_at, lost_before)| TradeSpan {
            first: TradePosition { id: first, at: time(first_at) },
            last: TradePosition { id: last, at: time(last_at) },
            lost_before,
        };
        let near = near.fetch_all(&mut *tx).await?.into_iter().map(span);
        let spans = TradeSpan::merged(near.chain(new.iter().copied()).collect());
        let put = "INSERT INTO exchange_spans \
                   SELECT $1, $2, * FROM unnest($3, $4::timestamptz[], $5, $6::timestamptz[], $7)";
        (self.query::<()>(put).bind(pair.to_string()))
            .bind(column(&spans, |it| it.first.id))
            .bind(column(&spans, |it| it.first.at.to_string()))
            .bind(column(&spans, |it| it.last.id))
            .bind(column(&spans, |it| it.last.at.to_string()))
            .bind(column(&spans, |it| it.lost_before))
            .fetch_all(tx)
            .await
            .map(drop)
    }

    /// What follows the newest stored trade.
    pub(super) async fn tail(&self, pair: &Pair) -> Result<TradeGap> {
        let sql = "SELECT last_id, epoch_micros(coalesce(last_at, wanted_since)) \
                   FROM exchange_markets LEFT JOIN exchange_spans USING (venue, pair) \
                   WHERE venue = $1 AND pair = $2 ORDER BY last_id DESC LIMIT 1";
        let found = self.all::<(_, i64)>(self.query(sql).bind(pair.to_string())).await?.pop();
        let (after, since) = found.map_or((None, Timestamp::now()), |(id, at)| (id, time(at)));
        Ok(TradeGap { after, since, before: None })
    }

    /// Those not given up, from the newest.
    pub(super) async fn open_gaps(&self, pairs: &[Pair]) -> Result<Vec<(Pair, TradeGap)>> {
        let sql = "SELECT pair, after_id, epoch_micros(since), before_id, epoch_micros(until) \
                   FROM exchange_gaps WHERE venue = $1 AND pair = ANY($2) AND NOT lost \
                   ORDER BY until DESC, pair, before_id LIMIT $3";
        let gap = |(pair, after, since, id, until): (String, _, _, _, _)| {
            let before = Some(TradePosition { id, at: time(until) });
            Some((pair.parse().ok()?, TradeGap { after, since: time(since), before }))
        };
        let rows = self.all(self.query(sql).bind(names(pairs)).bind(GAPS_PER_ROUND)).await?;
        Ok(rows.into_iter().filter_map(gap).collect())
    }

    /// Records that what is left of a gap is lost. Returns whether anything is.
    pub(super) async fn mark_lost(&self, pair: &Pair, gap: TradeGap) -> Result<bool> {
        let sql = "UPDATE exchange_spans SET lost_before = true \
                   WHERE venue = $1 AND pair = $2 AND first_id IN ( \
                       SELECT before_id FROM exchange_gaps WHERE venue = $1 AND pair = $2 \
                           AND before_id <= $4 AND (after_id >= $3 OR $3 IS NULL AND since >= $5::timestamptz)) \
                   RETURNING true";
        let query = self.query(sql).bind(pair.to_string()).bind(gap.after);
        let query = query.bind(gap.before.map(|end| end.id)).bind(gap.since.to_string());
        self.change_spans(pair, query).await
    }
}
