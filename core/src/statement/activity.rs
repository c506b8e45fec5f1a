//! What one ledger did to one holder.

use std::collections::{BTreeMap, BTreeSet};

use stellar_xdr::{LedgerEntry, LedgerEntryData};

use super::selection::sides;
use crate::{
    Address, ClassicAsset, ContractId, LedgerSeq, Limits, Network, Party, Timestamp,
    lake::{ChangeKind, EntryChangeRow, Evidence, LakeLedger, TransactionRow},
    movements::{self, Movement},
    served::HeldIn,
    state::StateBalance,
    xdr,
};

/// What one ledger did to one holder.
#[derive(Clone, Debug)]
pub struct Activity {
    pub(super) ledger: LedgerSeq,
    pub(super) closed_at: Timestamp,
    /// Those that the holder is a side of.
    pub(super) movements: Vec<Movement>,
    /// `None` where entry changes are not known, or not trusted.
    pub(super) entries: Option<Entries>,
    /// Tokens with an event that opens like a movement and names the holder, but cannot be read.
    pub(super) unread_tokens: BTreeSet<ContractId>,
    /// Why some of the holder's movements may be missing.
    pub(super) missing: Vec<String>,
}

/// The holder's entries that a ledger changed.
#[derive(Clone, Debug, Default)]
pub(super) struct Entries {
    pub(super) balances: BTreeMap<ContractId, BalanceChange>,
    /// The most trustlines that the holder can have after the ledger, if its own entry changed.
    pub(super) max_trustlines: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct BalanceChange {
    pub(super) name: Option<ClassicAsset>,
    pub(super) before: i128,
    pub(super) after: i128,
    /// Whether a trustline holds it after the ledger.
    pub(super) has_trustline: bool,
}

impl Activity {
    /// Needs [`Limits::stack_bytes`] of stack.
    pub fn of_ledger(
        ledger: &LakeLedger,
        holder: Address,
        network: &Network,
        limits: &Limits,
    ) -> Self {
        let derived = movements::of_ledger(ledger, network, limits);
        let movements = own_movements(derived.movements, holder);
        let mut entries = Entries::read(ledger, holder, network, limits);
        // A corrupt restore's entry comes back with the correction already in it.
        for correction in movements.iter().filter(|it| it.corrects_restore) {
            if let Some(balance) = entries.balances.get_mut(&correction.asset) {
                balance.before = balance.before.saturating_sub(correction.change_for(holder));
            }
        }
        let unread = derived.unreadable.iter().filter(|event| event.parties.contains(&holder));
        Self {
            ledger: ledger.sequence(),
            closed_at: ledger.head.closed_at,
            movements,
            entries: Some(entries),
            unread_tokens: unread.map(|event| event.token).collect(),
            missing: derived.gaps.iter().map(ToString::to_string).collect(),
        }
    }

    /// Whether a movement's amount is under no hash.
    pub fn has_unproven_amount(&self) -> bool {
        self.movements.iter().any(|movement| movement.evidence != Evidence::Proven)
    }

    /// Adds to each reason for which movements are missing.
    pub fn explained(mut self, why: &str) -> Self {
        self.missing.iter_mut().for_each(|missing| missing.extend(["; ", why]));
        self
    }
}

impl Entries {
    fn read(ledger: &LakeLedger, holder: Address, network: &Network, limits: &Limits) -> Self {
        let mut entries = Self::default();
        for row in changes_naming(ledger, holder) {
            let is_restored = row.change == ChangeKind::Restored;
            let before = if is_restored { &row.after_xdr } else { &row.before_xdr };
            let [before, after] = [before, &row.after_xdr]
                .map(|bytes| Some(xdr::decode::<LedgerEntry>(bytes.as_ref()?, limits).ok()?.data));
            let subentries = after.as_ref().map_or(0, subentries_beside_signers);
            let sides = [before, after].map(|entry| held(entry, holder, network));
            let [Some(before), Some(after)] = sides else { continue };
            for (asset, (balance, _)) in before.iter().chain(&after) {
                let amount = |side: &Held| side.get(asset).map_or(0, |(_, amount)| *amount);
                let change = entries.balances.entry(*asset).or_insert_with(|| BalanceChange {
                    name: balance.name.clone(),
                    before: amount(&before),
                    after: 0,
                    has_trustline: false,
                });
                change.after = amount(&after);
                change.has_trustline = balance.entry == HeldIn::Trustline && !after.is_empty();
                if !matches!(balance.entry, HeldIn::Trustline | HeldIn::ContractData) {
                    entries.max_trustlines = Some(subentries);
                }
            }
        }
        entries
    }
}

/// A holder's balances in one entry, each with its amount.
type Held = BTreeMap<ContractId, (StateBalance, i128)>;

/// `None` if it has one that is not known, which must not pass for zero.
fn held(entry: Option<LedgerEntryData>, holder: Address, network: &Network) -> Option<Held> {
    let balances = entry.into_iter().flat_map(|entry| StateBalance::all_in(entry, network));
    let readable = |balance: StateBalance| {
        let (asset, amount) = asset_and_amount(&balance)?;
        Some((asset, (balance, amount)))
    };
    balances.filter(|balance| balance.holder == holder).map(readable).collect()
}

/// `None` for pool shares, which have no movements, and for a balance that cannot be read.
pub(super) fn asset_and_amount(balance: &StateBalance) -> Option<(ContractId, i128)> {
    Some((balance.asset.contract()?, balance.balance.ok()?.to_i128()?))
}

/// Each trustline, offer and data entry is one.
fn subentries_beside_signers(entry: &LedgerEntryData) -> u32 {
    let LedgerEntryData::Account(account) = entry else { return 0 };
    account.num_sub_entries.saturating_sub(account.signers.len().try_into().unwrap_or(u32::MAX))
}

/// The changes that can be to the holder's balances. An evicted entry keeps its balance.
fn changes_naming(ledger: &LakeLedger, holder: Address) -> impl Iterator<Item = &EntryChangeRow> {
    ledger.changes.iter().filter(move |row| {
        row.change != ChangeKind::Evicted
            && HeldIn::named(&row.entry_type).is_some()
            && names(&row.key_xdr, holder)
    })
}

/// Whether some XDR has the address's key in it, which starts on a word as every field does.
pub(super) fn names(xdr: &[u8], address: Address) -> bool {
    let (Address::Account(key)
    | Address::Contract(ContractId(key))
    | Address::ClaimableBalance(key)
    | Address::LiquidityPool(key)) = address;
    xdr.windows(key.len()).step_by(4).any(|window| window == key)
}

pub(super) fn own_movements(mut movements: Vec<Movement>, holder: Address) -> Vec<Movement> {
    movements.retain(|movement| sides(movement, holder) != (false, false));
    movements.shrink_to_fit();
    movements
}

/// The transactions that an address sent, paid for or acted in, failed ones too, and those that
/// moved its money. For a contract also those in which it emitted an event or wrote to its storage.
/// For a muxed address, only those with a movement that names it.
pub fn transactions_of(
    ledger: &LakeLedger,
    party: Party,
    network: &Network,
    limits: &Limits,
) -> Vec<TransactionRow> {
    let Party { address, muxed } = party;
    let movements = own_movements(movements::of_ledger(ledger, network, limits).movements, address);
    let movements = movements.iter();
    let movements =
        movements.filter(|it| muxed.is_none() || it.from_muxed == muxed || it.to_muxed == muxed);
    let mut indexes: BTreeSet<u32> = movements.map(|movement| movement.tx_index).collect();
    if muxed.is_none() {
        let is_it = |contract: Option<ContractId>| contract.map(Address::from) == Some(address);
        let sent = ledger.transactions.iter().filter(|row| row.source_account == address);
        let acted = ledger.operations.iter().filter(|row| row.source_account == address);
        let emitted = ledger.events.iter().filter(|row| is_it(row.contract));
        let stored = ledger.changes.iter().filter(|row| is_it(row.contract));
        indexes.extend(sent.map(|row| row.tx_index).chain(acted.map(|row| row.tx_index)));
        indexes
            .extend(emitted.map(|row| row.tx_index).chain(stored.filter_map(|row| row.tx_index)));
    }
    ledger.transactions.iter().filter(|row| indexes.contains(&row.tx_index)).cloned().collect()
}
