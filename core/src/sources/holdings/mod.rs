//! Balances, read from a whole ledger's entry changes.

pub(super) mod balance;
mod entry;

use std::collections::{BTreeMap, BTreeSet};

use self::balance::{Balance, Token};
pub(super) use self::entry::may_hold_balance;
use self::entry::read;
use crate::{
    Address, Amount, ContractId,
    decoder::{Admission, Decoder, Needs, Scope, Source, WholeLedger},
    lake::{ChangeKind, EntryChangeRow, Evidence},
    served::{HeldIn, Holding, ServedTable, TransferKind, UnknownBalance},
    token::{self, corrupt_restores},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::All, events: Scope::All, ..Needs::NOTHING },
    tables: &[ServedTable::Holdings],
    watches_accounts: true,
    decoder: || Box::new(Holdings),
    ..Source::new(
        "holdings",
        2,
        Admission::Watch,
        "Each balance of a watched asset or account that a ledger touched, before and after, fees \
         included: accounts, trustlines, claimable balances, classic pools' reserves and shares, \
         and what a token keeps under the key `[\"Balance\", holder]`. A balance that cannot be \
         read is null, [with a reason](tables.md#holdings). Holders that lie still have no row, so \
         without history from the asset's first issue a sum is a net change and not a supply. \
         Archiving and restoring change no balance, except for the 24 that protocol 23 restored \
         with a wrong amount (CAP-76).",
    )
};

struct Holdings;

impl Decoder for Holdings {
    fn ledger(&self, ledger: &mut WholeLedger) {
        let spans = EntryHistory::all(ledger);
        let watched_pools = watched_pools(&spans, ledger);
        let mut unfound = moved_by_events(ledger);
        for span in &spans {
            for (side, balance) in span.balances().iter().enumerate() {
                let is_watched = ledger.watches_holder(balance.holder);
                let asset = match &balance.token {
                    Token::Classic(asset) if is_watched => Some(ledger.asset(asset).into()),
                    Token::Contract(token) if is_watched => Some((*token).into()),
                    Token::SharesOf(pool) if is_watched => Some(*pool),
                    Token::Classic(asset) => ledger.watched_asset(asset).map(Address::from),
                    Token::Contract(token) => ledger.watches(token).then_some((*token).into()),
                    Token::SharesOf(pool) => {
                        (ledger.watches_all() || watched_pools.contains(pool)).then_some(*pool)
                    }
                };
                if let Some(asset) = asset {
                    if let Some(token) = asset.contract() {
                        unfound.remove(&(token, balance.holder));
                    }
                    let holding = span.holding(asset, side, balance, ledger);
                    ledger.push(span.first.position, side, holding);
                }
            }
        }
        for (number, (token, holder)) in unfound.into_iter().enumerate() {
            let holding = Holding {
                asset: token.into(),
                entry: HeldIn::ContractData,
                holder,
                balance_before: None,
                balance_after: None,
                removed: false,
                restored: false,
                reason: Some(UnknownBalance::EntryNotFound),
            };
            // These have no change to take a position from, and so come last.
            ledger.push(u32::MAX, number, holding);
        }
    }
}

/// One entry, from its first change in a ledger to its last.
struct EntryHistory<'a> {
    first: &'a EntryChangeRow,
    before: Vec<Balance>,
    after: Vec<Balance>,
}

impl<'a> EntryHistory<'a> {
    /// In the order of their first changes.
    fn all(ledger: &WholeLedger<'a, '_>) -> Vec<Self> {
        let span = |(first, last): (&'a EntryChangeRow, &EntryChangeRow)| {
            let is_restored = first.change == ChangeKind::Restored;
            let opening = if is_restored { &first.after_xdr } else { &first.before_xdr };
            let [before, after] = [opening, &last.after_xdr].map(|entry| {
                entry.as_ref().and_then(|entry| read(first, entry, ledger)).unwrap_or_default()
            });
            Self { first, before, after }
        };
        ledger.changed_entries(may_hold_balance).into_iter().map(span).collect()
    }

    /// A removal's key may not name the asset, so then the entry before it does.
    fn balances(&self) -> &[Balance] {
        if self.after.is_empty() { &self.before } else { &self.after }
    }

    fn holding(&self, asset: Address, side: usize, of: &Balance, ledger: &WholeLedger) -> Holding {
        let amount = |all: &[Balance]| all.get(side).map_or(Ok(Amount::default()), |it| it.amount);
        let (mut before, after) = (amount(&self.before), amount(&self.after));
        let restored = self.first.change == ChangeKind::Restored;
        if restored {
            before = before.map(|it| self.as_archived(it, of.holder, ledger).unwrap_or(it));
        }
        Holding {
            asset,
            entry: of.entry,
            holder: of.holder,
            balance_before: before.ok(),
            balance_after: after.ok(),
            removed: self.after.is_empty(),
            restored,
            reason: after.and(before).err(),
        }
    }

    /// What the holder really had, if the restored amount is known to be corrupt.
    fn as_archived(
        &self,
        restored: Amount,
        holder: Address,
        ledger: &WholeLedger,
    ) -> Option<Amount> {
        let listed = corrupt_restores::listed(self.first, holder, ledger.network());
        let gain = listed.map(|it| it.gain).or_else(|| {
            let decode = |bytes: &[u8]| ledger.decode(bytes);
            corrupt_restores::exported_gain(self.first, holder, ledger.events(), decode)
        })?;
        Some(restored.to_i128()?.checked_sub(gain)?.into())
    }
}

/// The classic pools with a reserve of a watched asset. Whatever changes a balance of a pool's
/// shares changes the pool's own entry too.
fn watched_pools(spans: &[EntryHistory], ledger: &mut WholeLedger) -> BTreeSet<Address> {
    let reserves = spans.iter().flat_map(EntryHistory::balances);
    let reserves = reserves.filter(|it| it.entry == HeldIn::LiquidityPool);
    let watched = reserves.filter(
        |it| matches!(&it.token, Token::Classic(asset) if ledger.watched_asset(asset).is_some()),
    );
    watched.map(|it| it.holder).collect()
}

/// The watched balances that have changed by the tokens' own word. Classic assets are left
/// out, because every entry that can hold one is read.
fn moved_by_events(ledger: &WholeLedger) -> BTreeSet<(ContractId, Address)> {
    let mut moved = BTreeMap::<_, Option<i128>>::new();
    let of_calls = ledger.events().filter(|row| row.evidence != Evidence::Uncommitted);
    for row in of_calls.filter(|row| TransferKind::named(&row.topic).is_some()) {
        if let Some(token) = row.contract
            && let Some(event) = ledger.decode(&row.event_xdr)
            && !token::is_classic(&event, ledger.network())
        {
            let mut changes = token::balance_changes(&event);
            changes.retain(|(holder, _)| ledger.watches(&token) || ledger.watches_holder(*holder));
            for (holder, change) in changes {
                let sum = moved.entry((token, holder)).or_insert(Some(0));
                *sum = sum.zip(change).and_then(|(sum, change)| sum.checked_add(change));
            }
        }
    }
    moved.into_iter().filter(|(_, sum)| *sum != Some(0)).map(|(balance, _)| balance).collect()
}
