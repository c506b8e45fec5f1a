//! What a ledger's entry changes do to balances.

use std::collections::HashMap;

use bytes::Bytes;
use ledgerproof_core::{
    Address, ContractId,
    lake::{ChangeKind, EntryChangeRow, LakeTable},
    xdr,
};
use ledgerproof_report::{Fault, Finding};
use stellar_xdr::{
    Asset, ClaimableBalanceId, ContractDataDurability, ContractDataEntry, LedgerEntry,
    LedgerEntryData, LiquidityPoolEntryBody, ScMap, ScVal, TrustLineAsset,
};

use super::{Audit, Step};
use crate::rows::TableRef;

/// One balance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Holding {
    Asset {
        holder: Address,
        asset: ContractId,
    },
    /// A pool's own entry counts its shares as negative, so those of all holders add up to nothing.
    Shares {
        holder: Address,
        pool: Address,
    },
}

pub(super) struct Change {
    pub(super) step: Step,
    pub(super) holding: Holding,
    pub(super) gain: i128,
    pub(super) is_restore: bool,
}

/// What an entry holds.
type Amounts = Vec<(Holding, i128)>;

impl Audit<'_> {
    pub(super) fn read_changes(&mut self) -> Vec<Change> {
        const CLASSIC: [&str; 4] = ["account", "trustline", "claimable_balance", "liquidity_pool"];
        // An evicted entry keeps its balance in the archive.
        let rows = self.ledger.changes.iter().filter(|row| row.change != ChangeKind::Evicted);
        let mut changes = Vec::new();
        let mut latest = HashMap::new();
        for row in rows.clone().filter(|row| CLASSIC.contains(&&*row.entry_type)) {
            self.read_change(row, &mut latest, &mut changes);
        }
        // By now every asset is known that the ledger names.
        for row in rows {
            if row.contract.is_some_and(|contract| self.assets.knows(contract)) {
                self.read_change(row, &mut latest, &mut changes);
            }
        }
        changes
    }

    fn read_change(
        &mut self,
        row: &EntryChangeRow,
        latest: &mut HashMap<Holding, i128>,
        changes: &mut Vec<Change>,
    ) {
        let (before, after) = match self.states(row) {
            Ok(states) => states,
            Err(why) => return self.findings.push(self.about(row, Fault::Unreadable, why)),
        };
        let step = row.tx_index.map_or(Step::Upgrades, |tx| Step::new(tx, row.op_index));
        let is_restore = row.change == ChangeKind::Restored;
        let amount = |amounts: &Amounts, holding| {
            amounts.iter().find(|(it, _)| *it == holding).map(|(_, amount)| *amount)
        };
        let added = after.iter().filter(|(holding, _)| amount(&before, *holding).is_none());
        for &(holding, _) in before.iter().chain(added) {
            let [was, is] = [&before, &after].map(|it| amount(it, holding).unwrap_or(0));
            if let Some(left) = latest.insert(holding, is).filter(|left| *left != was) {
                let what = format!("{} is not as its last change left it", self.describe(holding));
                let finding = self.about(row, Fault::Different, what);
                self.findings.push(finding.column("balance", left.to_string(), was.to_string()));
            }
            changes.push(Change { step, holding, gain: is.wrapping_sub(was), is_restore });
        }
    }

    fn states(&mut self, row: &EntryChangeRow) -> Result<(Amounts, Amounts), String> {
        let mut read = |entry: Option<&Bytes>, column| {
            let entry = entry.ok_or_else(|| format!("{column} is null"))?;
            let entry: LedgerEntry = xdr::decode(entry, &self.decoder.limits)
                .map_err(|error| format!("{column} cannot be decoded: {error}"))?;
            self.amounts(entry.data).ok_or_else(|| format!("{column} has no amount"))
        };
        let before = match row.change {
            ChangeKind::Created => Vec::new(),
            // A restored entry is its own earlier state.
            ChangeKind::Restored => read(row.after_xdr.as_ref(), "after_xdr")?,
            _ => read(row.before_xdr.as_ref(), "before_xdr")?,
        };
        let is_removed = row.change == ChangeKind::Removed;
        Ok((
            before,
            if is_removed { Vec::new() } else { read(row.after_xdr.as_ref(), "after_xdr")? },
        ))
    }

    /// `None` for an asset contract's balance that is not laid out as one.
    fn amounts(&mut self, entry: LedgerEntryData) -> Option<Amounts> {
        let lumens = self.assets.lumens;
        let mut held = |holder, asset: Asset, amount: i64| {
            (Holding::Asset { holder, asset: self.assets.key(asset.into()) }, i128::from(amount))
        };
        Some(match entry {
            LedgerEntryData::Account(account) => {
                let holder = (&account.account_id).into();
                vec![(Holding::Asset { holder, asset: lumens }, account.balance.into())]
            }
            LedgerEntryData::Trustline(line) => {
                let holder = (&line.account_id).into();
                let asset = match line.asset {
                    TrustLineAsset::Native => Asset::Native,
                    TrustLineAsset::CreditAlphanum4(asset) => Asset::CreditAlphanum4(asset),
                    TrustLineAsset::CreditAlphanum12(asset) => Asset::CreditAlphanum12(asset),
                    TrustLineAsset::PoolShare(pool) => {
                        let pool = Address::LiquidityPool(pool.0.0);
                        return Some(vec![(Holding::Shares { holder, pool }, line.balance.into())]);
                    }
                };
                vec![held(holder, asset, line.balance)]
            }
            LedgerEntryData::ClaimableBalance(balance) => {
                let ClaimableBalanceId::ClaimableBalanceIdTypeV0(id) = balance.balance_id;
                vec![held(Address::ClaimableBalance(id.0), balance.asset, balance.amount)]
            }
            LedgerEntryData::LiquidityPool(entry) => {
                let pool = Address::LiquidityPool(entry.liquidity_pool_id.0.0);
                let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(body) = entry.body;
                vec![
                    held(pool, body.params.asset_a, body.reserve_a),
                    held(pool, body.params.asset_b, body.reserve_b),
                    (Holding::Shares { holder: pool, pool }, -i128::from(body.total_pool_shares)),
                ]
            }
            LedgerEntryData::ContractData(data) => match contract_holding(&data) {
                Some(holding) => vec![(holding, amount_of(&data.val)?)],
                None => Vec::new(),
            },
            _ => Vec::new(),
        })
    }

    pub(super) fn describe(&self, holding: Holding) -> String {
        match holding {
            Holding::Asset { holder, asset } => {
                format!("the balance of {holder} in {}", self.assets.name(asset))
            }
            Holding::Shares { holder, pool } if holder == pool => {
                format!("the count of shares in {pool}")
            }
            Holding::Shares { holder, pool } => format!("the share of {holder} in {pool}"),
        }
    }

    fn about(&self, row: &EntryChangeRow, fault: Fault, what: String) -> Finding {
        let finding =
            TableRef::from(LakeTable::EntryChanges).at(self.ledger.sequence(), fault, what);
        finding.in_row(format!("position={}", row.position))
    }
}

/// An asset's contract keeps what other contracts hold under `["Balance", holder]`.
fn contract_holding(data: &ContractDataEntry) -> Option<Holding> {
    let ScVal::Vec(Some(key)) = &data.key else { return None };
    let [ScVal::Symbol(name), ScVal::Address(holder)] = key.as_slice() else { return None };
    let asset = Address::from(&data.contract).contract()?;
    (name.as_slice() == b"Balance" && data.durability == ContractDataDurability::Persistent)
        .then(|| Holding::Asset { holder: holder.into(), asset })
}

/// An amount stands alone, or in a map.
pub(super) fn amount_of(value: &ScVal) -> Option<i128> {
    let is_amount = |key: &ScVal| matches!(key, ScVal::Symbol(it) if it.as_slice() == b"amount");
    let value = match value {
        ScVal::Map(Some(ScMap(fields))) => &fields.iter().find(|it| is_amount(&it.key))?.val,
        alone => alone,
    };
    match value {
        ScVal::I128(amount) => Some(amount.into()),
        _ => None,
    }
}
