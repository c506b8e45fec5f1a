//! What a statement says apart from its lines.

use std::{collections::BTreeMap, iter::Peekable, slice};

use ethnum::I256;
use serde::Serialize;

use super::{
    selection::Selection,
    tally::{Mark, Tally},
};
use crate::{Amount, ClassicAsset, ContractId, LedgerRange, Party, RangeSet, table::labels};

const CLASSIC_DECIMALS: u8 = 7;

/// A statement without its lines.
#[derive(Clone, Debug, Serialize)]
pub struct Statement {
    pub address: Party,
    pub ledgers: LedgerRange,
    /// Every ledger was read, and the lines add up against the entries.
    pub complete: bool,
    pub gaps: Vec<Gap>,
    /// Whether the holder is known to have had no classic asset but those that `assets` would list
    /// with no filter. If not, one that lay still may be missing.
    pub all_assets: bool,
    /// XLM first, then classic assets by name, then other tokens.
    #[serde(skip)]
    pub assets: Vec<AssetSummary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AssetSummary {
    pub asset: ContractId,
    /// `None` unless it is known to be a classic asset.
    pub name: Option<ClassicAsset>,
    pub decimals: Option<u8>,
    /// Before the period's first ledger.
    pub opening: Option<Amount>,
    pub closing: Option<Amount>,
    /// Why either is `None`.
    pub reason: Option<NoBalance>,
    /// The sums of the lines.
    pub received: Amount,
    pub sent: Amount,
    /// Whether the holder's movements equal the change of its entries. `None` if nothing tells.
    pub balanced: Option<bool>,
    /// The balance before each line at which it does not follow from the line before.
    #[serde(skip)]
    restarts: Vec<(u64, Option<I256>)>,
}

labels! {
    /// Why a statement has no opening or no closing balance.
    NoBalance {
        /// No entry shows it, in the ledgers that were read and that follow on without a gap.
        NotSeen = "not_seen",
        /// An issuer holds none of its own asset.
        Issuer = "issuer",
        /// The lines are only some of the holder's.
        Filtered = "filtered",
    }
}

/// Ledgers for which a statement cannot vouch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub reason: GapReason,
    /// `None` if it concerns every asset.
    pub asset: Option<ContractId>,
    pub ledgers: RangeSet,
    /// What is wrong with the first of them.
    pub detail: String,
}

labels! {
    GapReason {
        NotIndexed = "not_indexed",
        /// They mention the holder, and neither the lake nor a bucket gave them.
        Unreadable = "unreadable",
        /// An operation moved amounts that only its events or entry changes give.
        NeedsMeta = "needs_meta",
        /// A classic asset's movements differ from the change of its entry.
        Unbalanced = "unbalanced",
        /// Another token's events are not borne out by an entry under the usual key.
        UncheckedToken = "unchecked_token",
        /// Another token's event names the holder and opens like a movement, but cannot be read.
        UnreadToken = "unread_token",
    }
}

impl GapReason {
    /// Whether any contract can cause it, in its own token alone.
    pub fn is_of_token(self) -> bool {
        matches!(self, Self::UncheckedToken | Self::UnreadToken)
    }
}

/// Collects the gaps that touch a range.
pub(super) struct Gaps {
    range: LedgerRange,
    found: BTreeMap<(GapReason, Option<ContractId>), Gap>,
}

impl Gaps {
    pub(super) fn within(range: LedgerRange) -> Self {
        Self { range, found: BTreeMap::new() }
    }

    pub(super) fn add(
        &mut self,
        reason: GapReason,
        asset: Option<ContractId>,
        ledgers: LedgerRange,
        detail: impl FnOnce() -> String,
    ) {
        if let Some(ledgers) = ledgers.intersection(self.range) {
            let first = || Gap { reason, asset, ledgers: RangeSet::new(), detail: detail() };
            self.found.entry((reason, asset)).or_insert_with(first).ledgers.insert(ledgers);
        }
    }

    fn has(&self, reason: GapReason, asset: ContractId) -> bool {
        self.found.contains_key(&(reason, Some(asset)))
    }
}

/// What a book keeps for one asset.
#[derive(Clone, Debug, Default)]
pub(super) struct AssetBook {
    pub(super) name: Option<ClassicAsset>,
    pub(super) tally: Tally,
    pub(super) opening: Mark,
    pub(super) closing: Mark,
    /// Whether an entry with a balance of it was ever seen.
    pub(super) has_entry: bool,
    /// Whether it is listed even with no line and no balance.
    pub(super) is_held: bool,
    received: I256,
    sent: I256,
    lines: u64,
    /// The first line of each stretch that has any, and the point before it.
    first_lines: Vec<(u64, Mark)>,
}

impl AssetBook {
    /// Books a movement's effect on the holder, and its line's `change` if it is listed.
    pub(super) fn add(&mut self, effect: i128, change: Option<i128>) {
        if let Some(change) = change {
            let here = self.tally.mark();
            if !self.first_lines.last().is_some_and(|(_, mark)| mark.is_in_stretch_of(here)) {
                self.first_lines.push((self.lines, here));
            }
            let total = if change < 0 { &mut self.sent } else { &mut self.received };
            *total += I256::from(change).abs();
            self.lines += 1;
        }
        self.tally.add(effect);
    }

    /// Nothing obliges another token to keep its entries and its events in step.
    pub(super) fn reason_for_mismatch(&self) -> GapReason {
        if self.name.is_some() { GapReason::Unbalanced } else { GapReason::UncheckedToken }
    }

    /// The opening and the closing balance, if both are known.
    pub(super) fn ends(&self) -> Option<(I256, I256)> {
        self.tally.balance_at(self.opening).zip(self.tally.balance_at(self.closing))
    }

    fn summary(self, asset: ContractId, selection: &Selection, gaps: &Gaps) -> AssetSummary {
        let issuer = self.name.as_ref().and_then(ClassicAsset::issuer);
        let is_issued = issuer == Some(selection.party.address);
        // A token that has no entry under the usual key may keep the balance anywhere.
        let is_readable = self.name.is_some() || self.has_entry;
        let hidden = if selection.is_partial() {
            Some(NoBalance::Filtered)
        } else if is_issued {
            Some(NoBalance::Issuer)
        } else {
            (!is_readable).then_some(NoBalance::NotSeen)
        };
        let is_doubted = [GapReason::UncheckedToken, GapReason::UnreadToken]
            .into_iter()
            .any(|reason| gaps.has(reason, asset));
        let balanced = if gaps.has(GapReason::Unbalanced, asset) {
            Some(false)
        } else if is_issued || !is_readable || is_doubted {
            None
        } else if let Some((opening, closing)) = self.ends() {
            Some(opening + self.closing.moved_since(self.opening) == closing)
        } else {
            // It only passed through: each ledger's lines cancel out, and none changed an entry.
            self.opening.is_in_stretch_of(self.closing).then_some(true)
        };
        let balance_at = |mark| if hidden.is_none() { self.tally.balance_at(mark) } else { None };
        AssetSummary {
            asset,
            decimals: self.name.as_ref().map(|_| CLASSIC_DECIMALS),
            opening: balance_at(self.opening).map(Amount::from),
            closing: balance_at(self.closing).map(Amount::from),
            reason: hidden.or(self.ends().is_none().then_some(NoBalance::NotSeen)),
            received: self.received.into(),
            sent: self.sent.into(),
            balanced,
            restarts: self.first_lines.iter().map(|&(at, mark)| (at, balance_at(mark))).collect(),
            name: self.name,
        }
    }

    fn has_balance(&self) -> bool {
        let balances = [self.opening, self.closing].map(|mark| self.tally.balance_at(mark));
        balances.into_iter().flatten().any(|balance| balance != I256::ZERO)
    }
}

impl Statement {
    pub(super) fn new(
        selection: &Selection,
        ledgers: LedgerRange,
        mut books: BTreeMap<ContractId, AssetBook>,
        all_assets: bool,
        gaps: Gaps,
    ) -> Self {
        books.retain(|asset, book| {
            let is_idle_listed = (book.is_held || book.has_balance()) && !selection.is_partial();
            // What cannot be read may be among the lines that a filter asks for.
            let may_lack_lines = [GapReason::Unbalanced, GapReason::UnreadToken]
                .into_iter()
                .any(|reason| gaps.has(reason, *asset));
            selection.has_asset(*asset) && (book.lines > 0 || is_idle_listed || may_lack_lines)
        });
        let summaries = books.into_iter().map(|(key, book)| book.summary(key, selection, &gaps));
        let mut assets: Vec<_> = summaries.collect();
        assets.sort_by_cached_key(|it| {
            let name = it.name.as_ref();
            (
                name.is_none(),
                name.and_then(ClassicAsset::issuer).is_some(),
                name.map(ToString::to_string),
            )
        });
        let is_listed = |asset| assets.iter().any(|it| it.asset == asset);
        let gaps: Vec<_> =
            gaps.found.into_values().filter(|it| it.asset.is_none_or(is_listed)).collect();
        let complete = gaps.is_empty() && assets.iter().all(|it| it.balanced != Some(false));
        Self { address: selection.party, ledgers, complete, gaps, all_assets, assets }
    }
}

/// The balance after each of an asset's lines.
pub struct RunningBalance<'a> {
    restarts: Peekable<slice::Iter<'a, (u64, Option<I256>)>>,
    line: u64,
    balance: Option<I256>,
}

impl AssetSummary {
    pub fn running_balance(&self) -> RunningBalance<'_> {
        RunningBalance { restarts: self.restarts.iter().peekable(), line: 0, balance: None }
    }
}

impl RunningBalance<'_> {
    /// Takes the change of each line in turn.
    pub fn after(&mut self, change: i128) -> Option<Amount> {
        if let Some((_, balance)) = self.restarts.next_if(|(line, _)| *line == self.line) {
            self.balance = *balance;
        }
        self.line += 1;
        self.balance = self.balance.map(|balance| balance + I256::from(change));
        self.balance.map(Amount::from)
    }
}
