//! Which contracts belong to a source, from where in the chain, and why.
//!
//! A registry has two halves. The listed half is fixed by the code and the settings. The announced
//! half is learned from the chain, and holds each contract's earliest announcement.

mod entry;
mod shipped;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::entry::{Announcement, ContractRow, Member, Reason};
pub(crate) use self::shipped::Shipped;
use crate::{
    ContractId, LedgerRange, LedgerSeq, RangeSet,
    served::{Fact, ServedRow},
    table::Record,
};

/// The contracts that belong to a source in every ledger.
pub(crate) type Listed = BTreeMap<ContractId, Member>;

/// Each contract's earliest announcement, for one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Announced(BTreeMap<ContractId, (LedgerSeq, Member)>);

impl Announced {
    /// Reads rows of `announcements`, given in chain order. An unreadable row admits nothing.
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut announced = Self::default();
        for record in records {
            if let (Some(ledger), Some(member)) = (record.ledger(), Member::from_record(record)) {
                announced.add(ledger, member);
            }
        }
        announced
    }

    /// Takes note of the announcements among freshly derived rows, given in chain order.
    pub fn learn<'a>(&mut self, rows: impl IntoIterator<Item = &'a ServedRow>) {
        for row in rows {
            if let Fact::Announcement(announcement) = &row.fact {
                self.add(row.origin.ledger, announcement.member());
            }
        }
    }

    pub(crate) fn add(&mut self, ledger: LedgerSeq, member: Member) {
        if self.0.get(&member.contract).is_none_or(|(known, _)| ledger < *known) {
            self.0.insert(member.contract, (ledger, member));
        }
    }

    pub fn get(&self, contract: &ContractId) -> Option<(LedgerSeq, &Member)> {
        self.0.get(contract).map(|(ledger, member)| (*ledger, member))
    }

    /// The contracts whose earliest announcement lies in a range.
    pub fn within(&self, range: LedgerRange) -> impl Iterator<Item = ContractId> + '_ {
        self.0.iter().filter(move |(_, (ledger, _))| range.contains(*ledger)).map(|(id, _)| *id)
    }

    /// Takes what `newer` says of these contracts, and returns those of which it says otherwise.
    pub fn update(&mut self, contracts: &[ContractId], newer: &Self) -> Vec<ContractId> {
        let differs = |contract: &&ContractId| self.0.get(contract) != newer.0.get(contract);
        let changed: Vec<_> = contracts.iter().filter(differs).copied().collect();
        for contract in &changed {
            match newer.0.get(contract) {
                Some(entry) => self.0.insert(*contract, entry.clone()),
                None => self.0.remove(contract),
            };
        }
        changed
    }
}

/// The member that sources see, given what is listed and what is announced of one contract.
pub(crate) fn in_force<'a>(
    listed: Option<&'a Member>,
    announced: Option<&'a Member>,
) -> Option<&'a Member> {
    match (listed, announced) {
        (Some(listed), Some(announced)) if announced.adds_tokens_to(listed) => Some(announced),
        _ => listed.or(announced),
    }
}

/// The ledgers whose rows can differ now that a contract's earliest announcement has changed.
pub(crate) fn made_stale(
    listed: Option<&Member>,
    before: Option<(LedgerSeq, &Member)>,
    after: Option<(LedgerSeq, &Member)>,
) -> RangeSet {
    let mut stale = decoded_otherwise(listed, before, after);
    // Even where decoding stays the same, only a contract's earliest announcement can be derived.
    if let Some((ledger, was)) = before
        && listed.is_some_and(|it| it.tokens.is_empty())
    {
        if after.is_none_or(|(earliest, _)| ledger < earliest) {
            stale.insert(LedgerRange::starting_at(ledger));
        } else if was.reason == Reason::Derived {
            stale.insert(LedgerRange::single(ledger));
        }
    }
    stale
}

fn decoded_otherwise(
    listed: Option<&Member>,
    before: Option<(LedgerSeq, &Member)>,
    after: Option<(LedgerSeq, &Member)>,
) -> RangeSet {
    let matters = |(_, member): &(_, &Member)| listed.is_none_or(|it| member.adds_tokens_to(it));
    match (before.filter(matters), after.filter(matters)) {
        (Some((one, was)), Some((other, is))) if was.decodes_like(is) => {
            LedgerRange::single(one).hull(LedgerRange::single(other)).into()
        }
        (before, after) => before
            .into_iter()
            .chain(after)
            .map(|(from, _)| LedgerRange::starting_at(from))
            .collect(),
    }
}
