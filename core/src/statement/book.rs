//! Adds up a holder's movements, and holds them to its entries.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    activity::{Activity, Entries, asset_and_amount},
    selection::{Line, Selection},
    summary::{AssetBook, GapReason, Gaps, Statement},
};
use crate::{
    Address, ClassicAsset, ContractId, LedgerRange, LedgerSeq, Network, state::StateBalance,
};

/// What a reader found. Between two steps, nothing happened to the holder.
#[derive(Clone, Debug)]
pub enum Step {
    Ledger(Activity),
    /// Ledgers in which anything may have happened. They lie on one side of each end of the period.
    Skipped {
        ledgers: LedgerRange,
        reason: GapReason,
        detail: String,
    },
    /// All that the holder has after a ledger.
    State {
        ledger: LedgerSeq,
        balances: Vec<StateBalance>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Before,
    Within,
    After,
}

/// Makes a [`Statement`] of steps in chain order. Those outside the period give no lines, but can
/// show balances that the period itself does not.
pub struct Book {
    selection: Selection,
    period: LedgerRange,
    /// Where the present step is.
    ledger: LedgerSeq,
    phase: Phase,
    assets: BTreeMap<ContractId, AssetBook>,
    /// Stands for every classic asset that has not turned up yet.
    unseen_classic: AssetBook,
    /// Stands for every other token that has not turned up yet.
    unseen_token: AssetBook,
    /// The assets that the holder is known to have a trustline for, and how many it can have.
    trustlines: BTreeSet<ContractId>,
    max_trustlines: Option<u32>,
    /// Whether nothing has been booked or marked since every tally was cut.
    is_cut: bool,
    gaps: Gaps,
}

impl Book {
    /// `checked` is the period and whatever else must add up for it to be complete.
    pub fn new(
        selection: Selection,
        period: LedgerRange,
        checked: LedgerRange,
        network: &Network,
    ) -> Self {
        let mut book = Self {
            period,
            ledger: LedgerSeq(0),
            phase: Phase::Before,
            assets: BTreeMap::new(),
            unseen_classic: AssetBook::default(),
            unseen_token: AssetBook::default(),
            trustlines: BTreeSet::new(),
            max_trustlines: None,
            is_cut: false,
            gaps: Gaps::within(checked),
            selection,
        };
        let native = ClassicAsset::from(stellar_xdr::Asset::Native);
        let is_account = matches!(book.selection.party.address, Address::Account(_));
        book.asset(native.contract_id(network), Some(&native)).is_held = is_account;
        book
    }

    /// Gives the step's lines.
    pub fn add(&mut self, step: Step) -> Vec<Line> {
        match step {
            Step::Ledger(activity) => return self.add_ledger(activity),
            Step::Skipped { ledgers, reason, detail } => {
                self.enter(ledgers.first());
                self.cut();
                self.gaps.add(reason, None, ledgers, || detail);
            }
            Step::State { ledger, balances } => self.add_state(ledger, &balances),
        }
        Vec::new()
    }

    /// Whether the period has ended, and later ledgers can tell nothing more of its balances.
    pub fn is_settled(&self) -> bool {
        let is_known = |book: &AssetBook| book.tally.balance_at(book.closing).is_some();
        self.phase == Phase::After
            && match self.selection.asset {
                Some(only) => self.assets.get(&only).is_some_and(is_known),
                None => is_known(&self.unseen_classic) && self.assets.values().all(is_known),
            }
    }

    /// How many of the period's ledgers the steps have come to.
    pub fn ledgers_done(&self) -> u64 {
        let done = LedgerRange::new(self.period.first(), self.ledger.min(self.period.last()));
        done.map_or(0, LedgerRange::len)
    }

    pub fn finish(mut self) -> Statement {
        self.advance_to(Phase::After);
        if let Some(only) = self.selection.asset {
            self.asset(only, None).is_held = true;
        }
        let has_all_assets = self.unseen_classic.ends().is_some();
        Statement::new(&self.selection, self.period, self.assets, has_all_assets, self.gaps)
    }

    /// Tells the name of an asset that may never turn up, so that it can be known to be absent.
    pub fn name_asset(&mut self, name: &ClassicAsset, network: &Network) {
        self.asset(name.contract_id(network), Some(name));
    }

    fn add_ledger(&mut self, activity: Activity) -> Vec<Line> {
        let Activity { ledger, closed_at, movements, entries, unread_tokens, missing } = activity;
        let holder = self.selection.party.address;
        self.enter(ledger);
        self.is_cut = false;
        let mut changes = BTreeMap::<ContractId, Option<i128>>::new();
        for movement in &movements {
            self.asset(movement.asset, movement.classic.as_ref());
            let sum = changes.entry(movement.asset).or_insert(Some(0));
            *sum = sum.and_then(|sum| sum.checked_add(movement.change_for(holder)));
        }
        // Assets that moved with no entry to show for it.
        let mut unbacked = Vec::new();
        if let Some(entries) = &entries {
            for (asset, balance) in &entries.balances {
                let before = ledger.previous().unwrap_or(ledger);
                self.see(*asset, balance.name.as_ref(), balance.before, before);
            }
            changes.retain(|asset, sum| *sum != Some(0) && !entries.balances.contains_key(asset));
            unbacked.extend(changes.into_keys());
        }

        self.doubt(ledger, &missing, &unbacked, &unread_tokens);
        let is_listed = self.phase == Phase::Within;
        let mut lines = Vec::new();
        for movement in movements {
            let change = if is_listed { self.selection.change(&movement) } else { None };
            self.asset(movement.asset, None).add(movement.change_for(holder), change);
            lines.extend(change.map(|change| Line { movement, closed_at, change }));
            self.is_cut = false;
        }
        self.doubt(ledger, &missing, &unbacked, &unread_tokens);

        if let Some(entries) = entries {
            self.see_entries(ledger, entries);
        }
        lines
    }

    /// Puts a ledger's lines in a stretch of their own, when called before and after them.
    fn doubt(
        &mut self,
        ledger: LedgerSeq,
        missing: &[String],
        unbacked: &[ContractId],
        unread: &BTreeSet<ContractId>,
    ) {
        let ledgers = LedgerRange::single(ledger);
        if let Some(first) = missing.first() {
            self.cut();
            self.gaps.add(GapReason::NeedsMeta, None, ledgers, || first.clone());
        }
        for asset in unbacked {
            let book = self.asset(*asset, None);
            book.tally.cut();
            let reason = book.reason_for_mismatch();
            let detail = || format!("it moved in ledger {ledger}, and no entry shows a balance");
            self.gaps.add(reason, Some(*asset), ledgers, detail);
        }
        for token in unread {
            self.asset(*token, None).tally.cut();
            let detail =
                || format!("an event of ledger {ledger} moves it, but has no readable amount");
            self.gaps.add(GapReason::UnreadToken, Some(*token), ledgers, detail);
        }
    }

    fn see_entries(&mut self, ledger: LedgerSeq, entries: Entries) {
        let Entries { balances, max_trustlines } = entries;
        self.is_cut = false;
        for (asset, balance) in balances {
            self.see_entry(asset, balance.name.as_ref(), balance.after, ledger);
            if balance.has_trustline {
                self.trustlines.insert(asset);
            } else {
                self.trustlines.remove(&asset);
            }
        }
        self.max_trustlines = max_trustlines.or(self.max_trustlines);
        // Once the known trustlines are all that there can be, every other classic balance is zero.
        if self.max_trustlines.is_some_and(|max| max as usize == self.trustlines.len()) {
            let others = self.assets.iter_mut().filter(|(key, _)| !self.trustlines.contains(*key));
            let classic = others.map(|(_, book)| book).filter(|book| book.name.is_some());
            classic.chain([&mut self.unseen_classic]).for_each(|book| book.tally.infer_zero());
        }
    }

    fn add_state(&mut self, ledger: LedgerSeq, balances: &[StateBalance]) {
        self.enter(ledger);
        self.is_cut = false;
        let mut absent: BTreeSet<_> = self.assets.keys().copied().collect();
        for balance in balances {
            if let Some((asset, amount)) = asset_and_amount(balance) {
                self.see_entry(asset, balance.name.as_ref(), amount, ledger);
                absent.remove(&asset);
            }
        }
        for asset in absent {
            self.see(asset, None, 0, ledger);
        }
        for unseen in [&mut self.unseen_classic, &mut self.unseen_token] {
            unseen.tally.see(0, ledger);
        }
    }

    fn see_entry(
        &mut self,
        asset: ContractId,
        name: Option<&ClassicAsset>,
        balance: i128,
        after: LedgerSeq,
    ) {
        self.see(asset, name, balance, after);
        let is_within = self.phase == Phase::Within;
        let book = self.asset(asset, name);
        book.has_entry = true;
        book.is_held |= is_within;
    }

    fn see(
        &mut self,
        asset: ContractId,
        name: Option<&ClassicAsset>,
        balance: i128,
        after: LedgerSeq,
    ) {
        let book = self.asset(asset, name);
        let Some(mismatch) = book.tally.see(balance, after) else { return };
        let reason = book.reason_for_mismatch();
        let first = mismatch.since.and_then(LedgerSeq::next).unwrap_or(after);
        // An entry that changed between two ledgers counts against both.
        let ledgers = LedgerRange::single(first.min(after)).hull(LedgerRange::single(self.ledger));
        let expected = mismatch.expected;
        self.gaps.add(reason, Some(asset), ledgers, || {
            format!("after ledger {after} the lines give {expected}, and the entry has {balance}")
        });
    }

    fn asset(&mut self, asset: ContractId, name: Option<&ClassicAsset>) -> &mut AssetBook {
        let unseen = if name.is_some() { &self.unseen_classic } else { &self.unseen_token };
        let book = self.assets.entry(asset).or_insert_with(|| unseen.clone());
        if book.name.is_none() {
            book.name = name.cloned();
        }
        book
    }

    fn books(&mut self) -> impl Iterator<Item = &mut AssetBook> {
        self.assets.values_mut().chain([&mut self.unseen_classic, &mut self.unseen_token])
    }

    fn cut(&mut self) {
        if !self.is_cut {
            self.books().for_each(|book| book.tally.cut());
            self.trustlines.clear();
            self.max_trustlines = None;
            self.is_cut = true;
        }
    }

    fn enter(&mut self, ledger: LedgerSeq) {
        self.ledger = ledger;
        if ledger > self.period.last() {
            self.advance_to(Phase::After);
        } else if ledger >= self.period.first() {
            self.advance_to(Phase::Within);
        }
    }

    fn advance_to(&mut self, phase: Phase) {
        if self.phase == Phase::Before {
            self.books().for_each(|book| book.opening = book.tally.mark());
        }
        if self.phase < phase {
            self.books().for_each(|book| book.closing = book.tally.mark());
            self.phase = phase;
            self.is_cut = false;
        }
    }
}
