//! Whether an answer is whole: what tells "nothing happened" from "not indexed".

mod after_read;
mod basis;
mod corrupt_restores;
mod indexed;
mod watched;

use std::{collections::BTreeMap, fmt};

use ledgerproof_core::{LedgerRange, RangeSet, served::ServedTable, sources};
use schemars::JsonSchema;
use serde::Serialize;

pub(super) use self::basis::{Basis, Caveat};
use self::watched::{emitter, is_watched};
use super::{locate::Located, problem::Result, route::Call, snapshot::Source, span::Span};

/// A store of scattered ledgers must not make every page huge.
const MAX_RANGES: usize = 100;

/// How far the store can vouch for the whole request, on every page of it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Coverage {
    /// True if no row is lacking: within `ledgers` and for `sources`, what is absent did not happen.
    pub(super) complete: bool,
    /// The ledgers asked about. An end that the request left open is the store's.
    pub(super) ledgers: Option<Range>,
    /// The source that the request named, or else all that are enabled or have rows here.
    sources: Vec<String>,
    pub(super) gaps: Vec<Gap>,
    /// Only for answers that are read from entry changes: the ledgers whose net changes `verify` has
    /// held to the bucket list. That proves each balance as of a checkpoint, and no balance that was
    /// overwritten within 32 ledgers. At most the first hundred ranges.
    #[serde(skip_serializing_if = "Option::is_none")]
    state_checked: Option<Vec<Range>>,
}

/// Consecutive ledgers, both ends included.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub(crate) struct Range {
    pub(super) first: u32,
    last: u32,
}

/// Ledgers in which some sources' rows may be lacking or out of date.
#[derive(Serialize, JsonSchema)]
pub(super) struct Gap {
    reason: Reason,
    sources: Vec<String>,
    /// At most the first hundred ranges.
    ledgers: Vec<Range>,
    /// The ledgers in all the ranges.
    ledger_count: u64,
    #[serde(skip)]
    all: RangeSet,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    /// Retention has deleted the rows.
    Pruned,
    /// The source has not written these ledgers.
    NotIndexed,
    /// The rows are from an older decoder, older settings or an older registry, await a rollup,
    /// or were being replaced.
    Stale,
    /// Some of these ledgers were exported without classic events: only contracts' transfers are there.
    NoClassicEvents,
    /// What was named is not watched; or nothing was named, and not all assets are watched.
    NotWatched,
    /// The last check of these ledgers found something wrong, or nothing to vouch for them.
    Failed,
    /// An admitted contract's event or call was not understood.
    NotUnderstood,
    /// Contracts here may be the source's, and the ledgers in which its factories would have
    /// announced them have not been read.
    FactoryHistoryUnread,
    /// A token's event opens like a transfer, mint, burn or clawback, but cannot be read as one.
    UnreadableTokenEvent,
    /// Protocol 23 restored a balance with another amount than its holder had, and no row makes up
    /// the difference.
    CorruptRestore,
    /// An older release wrote these ledgers, and kept no record of what the answer depends on.
    OlderRelease,
    /// The lake keeps only their index, or a damaged copy, and no bucket gave them.
    Unreadable,
    /// An address's movements of a classic asset differ from the change of its entry.
    Unbalanced,
    /// A token's events for an address are not borne out by an entry under the usual key.
    UncheckedToken,
    /// A token's event names an address and opens like a movement, but cannot be read.
    UnreadToken,
}

/// What a request asks about, beyond its parameters.
#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub(super) basis: Basis,
    pub(super) span: Span,
    /// Only these sources, rather than all that feed the basis.
    pub(super) sources: Option<&'a [String]>,
    pub(super) transaction: Option<&'a Located>,
}

impl Question<'_> {
    pub(super) fn new(basis: Basis, span: Span) -> Self {
        Self { basis, span, sources: None, transaction: None }
    }

    /// Whether it is about a window that the basis's own sources had no part in.
    fn is_of_other_sources(&self, call: &Call) -> bool {
        let named = call.params.text("source");
        let mut sources = call.snapshot.sources.iter();
        self.sources.is_some()
            && sources.any(|(name, source)| {
                named.is_none_or(|it| it == name)
                    && source.enabled
                    && self.basis.is_fed_by(name, source)
            })
    }

    fn asks(&self, call: &Call, name: &String, source: &Source) -> bool {
        let kind = if self.basis.is_of_events() { call.params.text("kind") } else { None };
        match (self.sources, call.params.text("source")) {
            (Some(sources), _) => sources.contains(name) && self.basis.is_fed_by(name, source),
            (None, Some(named)) => named == name,
            (None, None) => {
                self.basis.is_fed_by(name, source) && kind.is_none_or(|it| source.has_kind(it))
            }
        }
    }
}

impl Coverage {
    /// Reads an answer, and says how complete it is. Coverage is read before the rows, so that it
    /// never counts rows that were not there yet. Replacements and prunes are read after them.
    pub(super) async fn around<T>(
        call: &Call,
        question: Question<'_>,
        answer: impl Future<Output = Result<T>>,
    ) -> Result<(T, Self)> {
        let Question { basis, span, transaction, .. } = question;
        let sources = call.snapshot.sources.iter();
        let asked: Vec<_> = sources.filter(|(name, it)| question.asks(call, name, it)).collect();
        let range = span.closed(call.snapshot.stored);
        let mut coverage = Self {
            complete: span.searched().is_none(),
            ledgers: range.map(Into::into),
            sources: asked.iter().map(|(name, _)| (*name).clone()).collect(),
            gaps: Vec::new(),
            state_checked: None,
        };
        let Some(range) = range else { return Ok((answer.await?, coverage)) };
        // A transaction's rows all lie in its own ledger.
        let own = transaction.and_then(|it| it.ledger).map(LedgerRange::single);
        let Some(range) = own.map_or(Some(range), |own| own.intersection(range)) else {
            return Ok((answer.await?, Self { complete: true, ..coverage }));
        };

        let kept = basis.kept(&call.snapshot.facts, range);
        let caveat = match basis.caveat {
            Some(caveat) => caveat.find(call, range).await?.map(|it| (caveat.0, kept.within(it))),
            None => None,
        };
        let mut found = Vec::new();
        for &(name, source) in &asked {
            let mut own = Vec::from(of_progress(call, &question, (name, source), &kept).await?);
            own.push((Reason::Pruned, RangeSet::from(range).difference(&kept)));
            let reads_classic_events = sources::watches_assets(name)
                || source.settings.declaration.as_ref().is_some_and(|it| it.classic_events);
            if let Some((reason, ledgers)) = &caveat
                && (reads_classic_events || *reason != Reason::NoClassicEvents)
            {
                own.push((*reason, ledgers.intersection(&source.covered)));
            }
            if !is_watched(call, &question, name, source) {
                own.push((Reason::NotWatched, range.into()));
            }
            found.extend(own.into_iter().map(|(reason, ledgers)| (name.clone(), reason, ledgers)));
        }
        found.extend(corrupt_restores::gaps(call, basis, &asked, &kept).await?);
        let answer = answer.await?;
        found.extend(after_read::gaps(call, &question, &asked, &kept).await?);
        if basis.tables.contains(&ServedTable::Holdings) {
            let served = call.api.stores.pipeline().served();
            let checked = call.snapshot.verdict().state_checked_for("holdings", served).await?;
            let checked = checked.within(range);
            coverage.state_checked =
                Some(checked.ranges().take(MAX_RANGES).map(Into::into).collect());
        }

        let mut merged = BTreeMap::<_, RangeSet>::new();
        for (name, reason, ledgers) in found {
            merged.entry((name, reason)).or_default().extend(ledgers.ranges());
        }
        for ((name, reason), ledgers) in merged {
            coverage.add(reason, Some(&name), ledgers);
        }
        if asked.is_empty() && !question.is_of_other_sources(call) {
            coverage.add(Reason::NotIndexed, None, range.into());
        }
        coverage.complete = coverage.gaps.is_empty();
        Ok((answer, coverage))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether whole ledgers among these may be missing or wrong. The other gaps are of single
    /// contracts, and any stranger can cause one.
    pub(super) fn lacks(&self, ledgers: LedgerRange) -> bool {
        let is_whole =
            |it| matches!(it, Reason::Pruned | Reason::NotIndexed | Reason::Stale | Reason::Failed);
        self.gaps.iter().any(|gap| is_whole(gap.reason) && !gap.all.within(ledgers).is_empty())
    }

    /// The part of the ledgers whose rows retention has deleted.
    pub(super) fn pruned(&self) -> Option<LedgerRange> {
        let pruned = self.gaps.iter().filter(|gap| gap.reason == Reason::Pruned);
        pruned.flat_map(|gap| gap.all.ranges()).collect::<RangeSet>().span()
    }

    /// Sources with the same gap share its entry.
    fn add(&mut self, reason: Reason, source: Option<&str>, all: RangeSet) {
        let sources = source.map(str::to_owned);
        if let Some(gap) = self.gaps.iter_mut().find(|gap| gap.reason == reason && gap.all == all) {
            gap.sources.extend(sources);
        } else if !all.is_empty() {
            let sources = sources.into_iter().collect();
            let ledger_count = all.len();
            let ledgers = all.ranges().take(MAX_RANGES).map(Into::into).collect();
            self.gaps.push(Gap { reason, sources, ledgers, ledger_count, all });
        }
    }
}

/// The gaps that a source's progress and the verdict show.
async fn of_progress(
    call: &Call,
    question: &Question<'_>,
    (name, source): (&str, &Source),
    kept: &RangeSet,
) -> Result<[(Reason, RangeSet); 5]> {
    let written = kept.intersection(&source.covered);
    let fresh = written.difference(&source.stale);
    let unsearched = question.transaction.map(|it| it.unsearched.intersection(&source.unannotated));
    let unknown = source.undecoded_unknown.union(&unsearched.unwrap_or_default());
    let unread = match source.after_unread.map(|it| fresh.within(it)) {
        Some(unread)
            if !unread.is_empty() && needs_history(call, question, name, source).await? =>
        {
            unread
        }
        _ => RangeSet::new(),
    };
    Ok([
        (Reason::NotIndexed, kept.difference(&source.covered)),
        (Reason::Stale, kept.intersection(&source.stale)),
        (Reason::Failed, kept.intersection(&source.failed)),
        (Reason::OlderRelease, fresh.intersection(&unknown)),
        (Reason::FactoryHistoryUnread, unread),
    ])
}

/// Whether unread history matters even where `undecoded` shows no stranger. It does to the registry,
/// and to a source whose strangers cannot be told, unless one known contract is asked about.
async fn needs_history(
    call: &Call,
    question: &Question<'_>,
    name: &str,
    source: &Source,
) -> Result<bool> {
    let is_registry = question.basis.tables == [ServedTable::Announcements];
    let is_listing = is_registry && question.sources.is_none();
    if !is_listing && source.description.as_ref().is_none_or(|it| it.records_strangers) {
        return Ok(false);
    }
    let Some(contract) = call.params.text("contract") else { return Ok(true) };
    let sql =
        "SELECT NOT EXISTS (SELECT FROM contracts WHERE contract = $1 AND (source = $2 OR $3))";
    let query = sqlx::query_as(sql).bind(contract).bind(name).bind(is_listing);
    call.api.database.one(query).await.map(|(is_unknown,)| is_unknown)
}

impl From<LedgerRange> for Range {
    fn from(range: LedgerRange) -> Self {
        Self { first: range.first().0, last: range.last().0 }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}
