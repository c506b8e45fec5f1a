//! What an answer is read from, and so which sources and gaps concern it.

use ledgerproof_core::{LedgerRange, RangeSet, served::ServedTable, sources};
use ledgerproof_ingest::served::ServedFacts;

use super::Reason;
use crate::api::{
    database::{ends, ledger},
    problem::Result,
    route::Call,
    snapshot::Source,
};

/// A gap that progress does not show. Its statement finds its ends between `$1` and `$2`.
/// `$3` and `$4` are the request's `base` and `quote`.
#[derive(Clone, Copy)]
pub(in crate::api) struct Caveat(pub(super) Reason, &'static str);

impl Caveat {
    pub(in crate::api) const CLASSIC_EVENTS: Self = Self(
        Reason::NoClassicEvents,
        "SELECT min(ledger), max(ledger) FROM ledgers \
         WHERE NOT has_classic_events AND ledger BETWEEN $1 AND $2",
    );

    pub(in crate::api) const DIRTY_CANDLES: Self = Self(
        Reason::Stale,
        "SELECT min(first_ledger), max(last_ledger) FROM dirty_candles \
         WHERE last_ledger >= $1 AND first_ledger <= $2 \
             AND (base, quote) IN (($3, $4), ($4, $3))",
    );

    pub(in crate::api) const ANY_DIRTY_CANDLES: Self = Self(
        Reason::Stale,
        "SELECT min(first_ledger), max(last_ledger) FROM dirty_candles \
         WHERE last_ledger >= $1 AND first_ledger <= $2",
    );

    pub(in crate::api) const DIRTY_PRICES: Self =
        Self(Reason::Stale, "SELECT min($1::bigint), max($2::bigint) FROM dirty_prices");

    pub(super) async fn find(
        self,
        call: &Call,
        within: LedgerRange,
    ) -> Result<Option<LedgerRange>> {
        let [first, last] = ends(within);
        let query = sqlx::query_as(self.1).bind(first).bind(last);
        let query = query.bind(call.params.text("base")).bind(call.params.text("quote"));
        let (first, last): (Option<i64>, Option<i64>) = call.api.database.one(query).await?;
        Ok(first.zip(last).and_then(|(first, last)| LedgerRange::new(ledger(first), ledger(last))))
    }
}

/// What an answer is read from.
#[derive(Clone, Copy)]
pub(in crate::api) struct Basis {
    pub(in crate::api) tables: &'static [ServedTable],
    pub(in crate::api) caveat: Option<Caveat>,
    /// Whether a disabled source's rows are in it unasked.
    has_disabled: bool,
}

impl Basis {
    pub(in crate::api) const fn of(tables: &'static [ServedTable]) -> Self {
        Self { tables, caveat: None, has_disabled: true }
    }

    pub(in crate::api) const fn with(self, caveat: Caveat) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    pub(in crate::api) const fn of_enabled_sources(self) -> Self {
        Self { has_disabled: false, ..self }
    }

    pub(super) fn is_of_events(self) -> bool {
        self.tables == [ServedTable::ProtocolEvents]
    }

    /// The part of a range in which retention has left all its tables alone.
    pub(super) fn kept(self, facts: &ServedFacts, range: LedgerRange) -> RangeSet {
        self.tables.iter().fold(range.into(), |kept, table| kept.within(facts.kept(*table)))
    }

    /// Whether only what is watched has rows.
    pub(super) fn is_by_asset(self) -> bool {
        self.tables.iter().all(|it| {
            [ServedTable::TokenTransfers, ServedTable::Holdings, ServedTable::Movements]
                .contains(it)
        })
    }

    pub(super) fn is_fed_by(self, name: &str, source: &Source) -> bool {
        let is_idle = sources::watches_assets(name) && source.settings.watches_nothing();
        let writes = |it: &ServedTable| {
            source.description.as_ref().is_none_or(|described| described.tables.contains(it))
        };
        (source.enabled || (self.has_disabled && !source.covered.is_empty()))
            && self.tables.iter().any(writes)
            && (self.is_by_asset() || !is_idle)
    }
}
