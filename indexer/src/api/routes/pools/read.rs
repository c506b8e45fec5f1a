//! Finds pools, and puts each one's tokens and reserves together from all that shows them.

use std::collections::BTreeSet;

use ledgerproof_core::{Address, Amount, ContractId, LedgerSeq, served::ServedTable};
use serde::Deserialize;
use sqlx::types::Json;

use crate::api::{database::ledger, problem::Result, route::Call};

const BALANCES: &str = "balances";
/// Their pools emit their reserves after each change.
const WITH_RESERVE_EVENTS: [&str; 2] = ["aquarius", "soroswap"];
/// Their pools can have more than the two tokens that a trade shows.
const WITH_MANY_TOKENS: [&str; 2] = ["aquarius", "comet"];

/// The first `$2` pools after `$1` and up to `$3`, of the sources `$4`. `$5` are those with events.
/// A classic pool has a row for each change, so the index is entered anew for each pool.
const POOLS: &str = r#"WITH RECURSIVE changed(pool) AS (
        SELECT (SELECT min(pool) FROM pool_reserves WHERE pool > greatest($1 COLLATE "C", 'L') AND pool <= $3)
        WHERE 'sdex' = ANY($4)
        UNION ALL SELECT (SELECT min(pool) FROM pool_reserves WHERE pool > changed.pool AND pool <= $3)
        FROM changed WHERE pool IS NOT NULL),
    listed AS (
        (SELECT pool, 'sdex' COLLATE "C" AS source FROM changed WHERE pool IS NOT NULL LIMIT $2)
        UNION (SELECT pool, source FROM state_pools
            WHERE pool > $1 AND pool <= $3 AND source = 'sdex' AND source = ANY($4) ORDER BY pool LIMIT $2)
        UNION (SELECT contract, source FROM contracts
            WHERE contract > $1 AND contract <= $3 AND role IN ('pool', 'pair') AND source || '' = ANY($4)
            ORDER BY contract LIMIT $2)
        ORDER BY 1, 2 LIMIT $2)
    SELECT pool, source,
        (SELECT tokens FROM contracts WHERE (source, contract) = (listed.source, listed.pool)) AS registered,
        (SELECT jsonb_build_object('ledger', ledger, 'tokens', tokens, 'reserves', reserves)
            FROM state_pools it WHERE (it.pool, it.source) = (listed.pool, listed.source) LIMIT 1) AS loaded,
        (SELECT jsonb_agg(it) FROM (SELECT ledger, tokens, reserves, removed FROM pool_reserves
            WHERE pool = listed.pool ORDER BY ledger DESC
            LIMIT CASE listed.source WHEN 'sdex' THEN 1 ELSE 20 END) it) AS changes,
        (SELECT jsonb_build_object('ledger', ledger, 'reserves', coalesce(fields->'reserves',
                jsonb_build_array(fields->'new_reserve_0', fields->'new_reserve_1')))
            FROM (SELECT * FROM protocol_events WHERE contract = listed.pool AND listed.source = ANY($5)
                ORDER BY ledger DESC, id DESC LIMIT 200) it
            WHERE it.source = listed.source AND kind IN ('sync', 'update_reserves') LIMIT 1) AS emitted,
        ARRAY(SELECT DISTINCT unnest(ARRAY[sold_asset, bought_asset]) FROM (
            SELECT * FROM trades WHERE contract = listed.pool AND listed.source <> 'sdex'
            ORDER BY ledger DESC LIMIT 100) it) AS traded
    FROM listed ORDER BY pool, source"#;

type Row = (
    String,
    String,
    Stored<Vec<ContractId>>,
    Stored<Seen>,
    Stored<Vec<Seen>>,
    Stored<Seen>,
    Vec<String>,
);
type Stored<T> = Option<Json<T>>;

#[derive(Deserialize)]
struct Seen {
    ledger: i64,
    #[serde(default)]
    tokens: Vec<ContractId>,
    reserves: Option<Vec<Amount>>,
    #[serde(default)]
    removed: bool,
}

pub(super) struct Found {
    pub(super) pool: Address,
    pub(super) source: String,
    /// In the pool's own order, and where they came from.
    pub(super) tokens: Option<(Vec<ContractId>, &'static str)>,
    pub(super) has_all_tokens: bool,
    pub(super) reserves: Option<Reserves>,
    /// Whether some of its balances changed later, with nothing to show all its reserves.
    pub(super) has_changed_since: bool,
}

pub(super) struct Reserves {
    /// One for each token, in smallest units.
    pub(super) amounts: Vec<String>,
    pub(super) ledger: LedgerSeq,
    pub(super) from: &'static str,
}

/// Looks at `limit` pools. Also gives the last of them, if there are more.
pub(super) async fn pools(
    call: &Call,
    after: Option<Address>,
    limit: u32,
) -> Result<(Vec<Found>, Option<Address>)> {
    let asked = call.params.text("source");
    let sources: Vec<_> =
        (call.snapshot.venues()).filter(|it| asked.is_none_or(|asked| asked == *it)).collect();
    let after = after.map(|it| it.to_string()).unwrap_or_default();
    let (after, last) = match call.params.text("pool") {
        // Only the address itself lies between its beginning and it.
        Some(only) => (after.max(only[..only.len() - 1].to_owned()), only),
        None => (after, "M"),
    };
    let query =
        sqlx::query_as(POOLS).bind(after).bind(i64::from(limit) + 1).bind(last).bind(sources);
    let mut rows: Vec<Row> = call.api.database.all(query.bind(WITH_RESERVE_EVENTS)).await?;
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    let last = if has_more { rows.last().and_then(|it| it.0.parse().ok()) } else { None };
    Ok((rows.into_iter().filter_map(Found::new).collect(), last))
}

impl Found {
    /// `None` for a classic pool that is gone.
    fn new((pool, source, registered, loaded, changes, emitted, traded): Row) -> Option<Self> {
        let pool: Address = pool.parse().ok()?;
        let loaded = loaded.map(|it| it.0);
        let emitted = emitted.map(|it| it.0);
        let changes = changes.map(|it| it.0).unwrap_or_default();
        let entry = changes.first().filter(|_| pool.contract().is_none());
        if entry.is_some_and(|it| {
            it.removed && loaded.as_ref().is_none_or(|state| state.ledger < it.ledger)
        }) {
            return None;
        }
        // The venues that have no other order keep their tokens in that of the addresses' bytes.
        let traded: BTreeSet<ContractId> = traded.iter().filter_map(|it| it.parse().ok()).collect();
        let known = [
            (entry.map(|it| it.tokens.clone()), "entry"),
            (registered.map(|it| it.0), "registry"),
            (loaded.as_ref().map(|it| it.tokens.clone()), "state"),
            (Some(Vec::from_iter(traded)), "trades"),
        ];
        let tokens =
            known.into_iter().find_map(|(it, from)| Some((it.filter(|it| it.len() > 1)?, from)));
        let mut found = Self {
            pool,
            source,
            tokens,
            has_all_tokens: false,
            reserves: None,
            has_changed_since: false,
        };

        let count = emitted.as_ref().and_then(|it| it.reserves.as_ref()).map(Vec::len);
        found.has_all_tokens = found.tokens.as_ref().is_some_and(|(tokens, from)| {
            *from != "trades"
                || count == Some(tokens.len())
                || !WITH_MANY_TOKENS.contains(&&*found.source)
        });
        let whole = |seen: &Seen, from| {
            let amounts = seen.reserves.as_ref().filter(|it| it.len() == found.assets().len())?;
            let amounts = amounts.iter().map(ToString::to_string).collect();
            Some(Reserves { amounts, ledger: ledger(seen.ledger), from })
        };
        // Of those that are equally new, the last wins.
        let candidates = [
            found.balances(&changes),
            loaded.as_ref().and_then(|it| whole(it, "state")),
            emitted.as_ref().and_then(|it| whole(it, "event")),
            entry.and_then(|it| whole(it, "entry")),
        ];
        found.reserves = candidates.into_iter().flatten().max_by_key(|it| it.ledger);
        let is_own = |seen: &&Seen| seen.tokens.iter().any(|it| found.assets().contains(it));
        let newest = changes.iter().find(is_own).map(|it| ledger(it.ledger));
        found.has_changed_since = found
            .reserves
            .as_ref()
            .is_some_and(|it| it.from != BALANCES && newest > Some(it.ledger));
        Some(found)
    }

    pub(super) fn assets(&self) -> &[ContractId] {
        self.tokens.as_ref().map_or(&[], |(tokens, _)| tokens)
    }

    /// The sources that would have recorded a change of its reserves.
    pub(super) fn readers(&self) -> impl Iterator<Item = &str> {
        let own = WITH_RESERVE_EVENTS.into_iter().find(|it| *it == self.source);
        own.into_iter().chain([ServedTable::PoolReserves.name()])
    }

    /// Each token's last balance, as of the oldest of them. Any contract can claim that the pool
    /// holds some of it, so the rows' other tokens mean nothing.
    fn balances(&self, changes: &[Seen]) -> Option<Reserves> {
        let last = |token: &ContractId| {
            changes.iter().find_map(|seen| {
                let place = seen.tokens.iter().position(|it| it == token)?;
                Some((seen.reserves.as_ref()?.get(place)?.to_string(), ledger(seen.ledger)))
            })
        };
        let (amounts, ledgers): (Vec<_>, Vec<_>) =
            self.assets().iter().map(last).collect::<Option<_>>()?;
        Some(Reserves { amounts, ledger: ledgers.into_iter().min()?, from: BALANCES })
    }
}
