//! Freshness and known gaps: all that can be said for rows with no ledger behind them.

use ledgerproof_core::Timestamp;
use ledgerproof_services::{Postgres, StoreError};
use serde::{Deserialize, Serialize};
use sqlx::{PgPool, types::Json};

use crate::model::ecb;

/// A socket is pinged twice a minute, and the ECB is asked every hour.
const STATUS: &str = "SELECT coalesce(jsonb_agg(to_jsonb(market) ORDER BY venue, pair), '[]') FROM ( \
    SELECT venue, pair, problem, broken_frames, \
        rfc3339_millis(wanted_since) AS wanted_since, rfc3339_millis(heard_at) AS heard_at, \
        coalesce(heard_at > now() - CASE venue WHEN 'ecb' THEN interval '2 hours' \
            ELSE interval '2 minutes' END \
            AND (venue <> 'ecb' OR (SELECT max(date) FROM fx_rates) \
                >= (now() AT TIME ZONE 'UTC')::date - $4), false) AS fresh, \
        (SELECT count(*) FROM exchange_conflicts WHERE (venue, pair) = (it.venue, it.pair)) \
            AS conflicts, \
        rfc3339_millis(CASE venue \
            WHEN 'ecb' THEN (SELECT max(date)::timestamp AT TIME ZONE 'UTC' FROM fx_rates) \
            ELSE (SELECT max(last_at) FROM exchange_spans WHERE (venue, pair) = (it.venue, it.pair)) \
        END) AS newest_at, \
        gaps.* \
    FROM exchange_markets it, LATERAL ( \
        SELECT count(*) FILTER (WHERE NOT lost) AS open_gaps, \
            count(*) FILTER (WHERE lost) AS lost_gaps, \
            coalesce(jsonb_agg(jsonb_build_object('since', rfc3339_millis(since), \
                'until', rfc3339_millis(until), 'after_id', after_id::text, \
                'before_id', before_id::text, 'lost', lost) ORDER BY before_id DESC) \
                FILTER (WHERE place <= $1), '[]') AS gaps \
        FROM (SELECT *, row_number() OVER (ORDER BY before_id DESC) AS place FROM exchange_gaps \
              WHERE venue = it.venue AND pair = it.pair) ranked) gaps \
    WHERE ($2::text IS NULL OR it.venue = $2) AND ($3::text IS NULL OR it.pair = $3)) market";

const LISTED_GAPS: i64 = 20;

/// Every market that was ever followed or backfilled.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ExchangeStatus {
    pub markets: Vec<MarketStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MarketStatus {
    pub venue: String,
    /// `EUR/*` for the ECB's rates.
    pub pair: String,
    pub wanted_since: Timestamp,
    /// The newest trade's time, or the start of the newest rates' day.
    pub newest_at: Option<Timestamp>,
    /// The venue's last sign of life. What happened since is not known, and is no listed gap.
    pub heard_at: Option<Timestamp>,
    /// Whether that was within two minutes, or for the ECB two hours, with recent rates.
    pub fresh: bool,
    /// Why the last connection or refill failed, unless one has succeeded since.
    pub problem: Option<String>,
    /// On the venue's socket while it carried this market.
    pub broken_frames: u64,
    /// Trades that were left out because another trade has their id.
    pub conflicts: u64,
    pub open_gaps: u64,
    pub lost_gaps: u64,
    /// The newest twenty.
    pub gaps: Vec<KnownGap>,
}

/// Trades between two stored ones, or before the first, may be missing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownGap {
    pub since: Timestamp,
    pub until: Timestamp,
    pub after_id: Option<String>,
    pub before_id: String,
    /// The venue was asked, and no longer has them.
    pub lost: bool,
}

impl ExchangeStatus {
    /// Only the markets of `venue` and of `pair`, where they are given.
    pub async fn read(
        pool: &PgPool,
        venue: Option<&str>,
        pair: Option<&str>,
    ) -> sqlx::Result<Self> {
        let query = sqlx::query_scalar(STATUS).bind(LISTED_GAPS).bind(venue).bind(pair);
        let Json(markets) = query.bind(ecb::LONGEST_BREAK_DAYS).fetch_one(pool).await?;
        Ok(Self { markets })
    }
}

pub async fn status(postgres: &Postgres) -> Result<ExchangeStatus, StoreError> {
    let read = ExchangeStatus::read(postgres.pool().await?, None, None).await;
    read.map_err(|error| postgres.map_error(error))
}
