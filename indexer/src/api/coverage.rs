//! Whether an answer is whole: what tells "nothing happened" from "not indexed".

use ledgerproof_core::{
    ContractId, LedgerRange, RangeSet, project::Watch, served::ServedTable, sources,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    database::{ends, ledger},
    problem::Result,
    route::Call,
    snapshot::Source,
    span::Span,
};

/// A store of scattered ledgers must not make every page huge.
const MAX_RANGES: usize = 100;

/// How far the store can vouch for the whole request, on every page of it.
#[derive(Serialize, JsonSchema)]
pub(super) struct Coverage {
    /// True if no row is lacking: within `ledgers` and for `sources`, what is absent did not happen.
    pub(super) complete: bool,
    /// The ledgers asked about. An end that the request left open is the store's.
    pub(super) ledgers: Option<Range>,
    /// The source that the request named, or else all that are enabled or have rows here.
    sources: Vec<String>,
    gaps: Vec<Gap>,
}

/// Consecutive ledgers, both ends included.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub(super) struct Range {
    pub(super) first: u32,
    last: u32,
}

/// Ledgers in which some sources' rows may be lacking or out of date.
#[derive(Serialize, JsonSchema)]
struct Gap {
    reason: Reason,
    sources: Vec<String>,
    /// At most the first hundred ranges.
    ledgers: Vec<Range>,
    /// The ledgers in all the ranges.
    ledger_count: u64,
    #[serde(skip)]
    all: RangeSet,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    /// The source has not written these ledgers.
    NotIndexed,
    /// The rows are from an older decoder, older settings or an older registry, or await a rollup.
    Stale,
    /// Retention has deleted the rows.
    Pruned,
    /// The asset is not watched; or none was named, and not all are watched.
    NotWatched,
    /// Some of these ledgers were exported without classic events: only contracts' transfers are there.
    NoClassicEvents,
}

/// A gap that progress does not show. Its statement finds its ends between `$1` and `$2`.
#[derive(Clone, Copy)]
pub(super) struct Caveat(Reason, &'static str);

impl Caveat {
    pub(super) const CLASSIC_EVENTS: Self = Self(
        Reason::NoClassicEvents,
        "SELECT min(ledger), max(ledger) FROM ledgers \
         WHERE NOT has_classic_events AND ledger BETWEEN $1 AND $2",
    );

    pub(super) const DIRTY_CANDLES: Self = Self(
        Reason::Stale,
        "SELECT min(first_ledger), max(last_ledger) FROM dirty_candles \
         WHERE last_ledger >= $1 AND first_ledger <= $2",
    );

    pub(super) const DIRTY_PRICES: Self =
        Self(Reason::Stale, "SELECT min($1::bigint), max($2::bigint) FROM dirty_prices");

    async fn find(self, call: &Call, within: LedgerRange) -> Result<Option<LedgerRange>> {
        let [first, last] = ends(within);
        let query = sqlx::query_as(self.1).bind(first).bind(last);
        let (first, last): (Option<i64>, Option<i64>) = call.api.database.one(query).await?;
        Ok(first.zip(last).and_then(|(first, last)| LedgerRange::new(ledger(first), ledger(last))))
    }
}

/// What an answer is read from.
#[derive(Clone, Copy)]
pub(super) struct Basis {
    pub(super) tables: &'static [ServedTable],
    pub(super) caveat: Option<Caveat>,
    /// Whether a disabled source's rows are in it unasked.
    has_disabled: bool,
}

impl Basis {
    pub(super) const fn of(tables: &'static [ServedTable]) -> Self {
        Self { tables, caveat: None, has_disabled: true }
    }

    pub(super) const fn with(self, caveat: Caveat) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    pub(super) const fn of_enabled_sources(self) -> Self {
        Self { has_disabled: false, ..self }
    }

    /// Whether only watched assets have rows.
    fn is_by_asset(self) -> bool {
        self.tables
            .iter()
            .all(|it| [ServedTable::TokenTransfers, ServedTable::Holdings].contains(it))
    }

    fn is_fed_by(self, name: &str, source: &Source) -> bool {
        let is_idle = sources::watches_assets(name) && source.settings.watch == Watch::None;
        let writes = |it: &ServedTable| {
            source.description.as_ref().is_none_or(|described| described.tables.contains(it))
        };
        (source.enabled || (self.has_disabled && !source.covered.is_empty()))
            && self.tables.iter().any(writes)
            && (self.is_by_asset() || !is_idle)
    }
}

impl Coverage {
    /// Takes the request's `source` and `asset` into account.
    pub(super) async fn of(call: &Call, basis: Basis, span: Span) -> Result<Self> {
        let Call { snapshot, params, .. } = call;
        let named = params.text("source");
        let is_asked = |(name, source): &(&String, &Source)| {
            named.map_or_else(|| basis.is_fed_by(name, source), |named| named == *name)
        };
        let asked: Vec<_> = snapshot.sources.iter().filter(is_asked).collect();
        let range = span.closed(snapshot.stored);
        let mut coverage = Self {
            complete: span.searched().is_none(),
            ledgers: range.map(Into::into),
            sources: asked.iter().map(|(name, _)| (*name).clone()).collect(),
            gaps: Vec::new(),
        };
        let Some(range) = range else { return Ok(coverage) };

        let keep = |kept: RangeSet, table: &ServedTable| kept.within(snapshot.facts.kept(*table));
        let kept = basis.tables.iter().fold(range.into(), keep);
        let caveat = match basis.caveat {
            Some(caveat) => caveat.find(call, range).await?.map(|it| (caveat.0, kept.within(it))),
            None => None,
        };
        let asset = params.text("asset").and_then(|key| key.parse::<ContractId>().ok());
        for &(name, source) in &asked {
            let (watches_assets, name) = (sources::watches_assets(name), Some(name.as_str()));
            coverage.add(Reason::Pruned, name, RangeSet::from(range).difference(&kept));
            coverage.add(Reason::NotIndexed, name, kept.difference(&source.covered));
            coverage.add(Reason::Stale, name, kept.intersection(&source.stale));
            if let Some((reason, ledgers)) = &caveat
                && (watches_assets || *reason != Reason::NoClassicEvents)
            {
                coverage.add(*reason, name, ledgers.intersection(&source.covered));
            }
            let watch = &source.settings.watch;
            let is_watched = asset.map_or(*watch == Watch::All, |asset| watch.covers(&asset));
            if watches_assets && !is_watched {
                coverage.add(Reason::NotWatched, name, range.into());
            }
        }
        if asked.is_empty() {
            coverage.add(Reason::NotIndexed, None, range.into());
        }
        coverage.complete = coverage.gaps.is_empty();
        Ok(coverage)
    }

    /// Sources with the same gap share its entry.
    fn add(&mut self, reason: Reason, source: Option<&str>, all: RangeSet) {
        let sources = source.map(str::to_owned);
        if let Some(gap) = self.gaps.iter_mut().find(|gap| gap.reason == reason && gap.all == all) {
            gap.sources.extend(sources);
            gap.sources.dedup();
        } else if !all.is_empty() {
            let (sources, ledger_count) = (sources.into_iter().collect(), all.len());
            let ledgers = all.ranges().take(MAX_RANGES).map(Into::into).collect();
            self.gaps.push(Gap { reason, sources, ledgers, ledger_count, all });
        }
    }
}

impl From<LedgerRange> for Range {
    fn from(range: LedgerRange) -> Self {
        Self { first: range.first().0, last: range.last().0 }
    }
}
