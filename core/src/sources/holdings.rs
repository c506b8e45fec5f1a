//! Balances, read from a whole ledger's entry changes.

use std::collections::BTreeMap;

use stellar_xdr::{
    Asset, ClaimableBalanceId, ContractDataDurability, ContractDataEntry, LedgerEntry,
    LedgerEntryData, LiquidityPoolEntryBody, ScVal, TrustLineAsset,
};

use super::{Gate, Source, value};
use crate::{
    Address, Amount, ClassicAsset, ContractId,
    lake::{ChangeKind, EntryChangeRow},
    project::{Decoder, Needs, Scope, WholeLedger},
    served::{HeldIn, Holding, ServedTable},
};

pub(super) const SOURCE: Source = Source {
    needs: Needs { changes: Scope::All, ..Needs::NOTHING },
    tables: &[ServedTable::Holdings],
    decoder: || Box::new(Holdings),
    ..Source::new(
        "holdings",
        1,
        Gate::Watch,
        "Each balance of a watched asset that a ledger touched, before and after that ledger, fees \
         included: accounts, trustlines, claimable balances, classic pools' reserves, and \
         contracts' balances in the layout of a classic asset's contract. Holders that lie still \
         have no row, so without history from the asset's first issue a sum is a net change and \
         not a supply. Archiving and restoring change no balance.",
    )
};

struct Holdings;

/// What one entry holds of one asset.
struct Balance {
    entry: HeldIn,
    holder: Address,
    token: Token,
    amount: Amount,
}

enum Token {
    Classic(ClassicAsset),
    Contract(ContractId),
}

impl Decoder for Holdings {
    fn ledger(&self, ledger: &mut WholeLedger) {
        // Each entry's first and last change. Evicting one archives it, balance and all.
        let mut spans = BTreeMap::<&[u8], (&EntryChangeRow, &EntryChangeRow)>::new();
        let changes = ledger.changes().filter(|row| HeldIn::named(&row.entry_type).is_some());
        for row in changes.filter(|row| row.change != ChangeKind::Evicted) {
            spans.entry(&row.key_xdr).or_insert((row, row)).1 = row;
        }
        let mut spans: Vec<_> = spans.into_values().collect();
        spans.sort_by_key(|(first, _)| first.position);
        for (first, last) in spans {
            let is_restored = first.change == ChangeKind::Restored;
            let opening = if is_restored { &first.after_xdr } else { &first.before_xdr };
            let [before, after] = [opening, &last.after_xdr].map(|entry| {
                let entry = entry.as_ref().and_then(|bytes| ledger.decode::<LedgerEntry>(bytes));
                entry.map(|entry| balances(entry.data)).unwrap_or_default()
            });
            // A removal's key may not name the asset, so then the entry before it does.
            for (side, balance) in
                if after.is_empty() { &before } else { &after }.iter().enumerate()
            {
                let Some(asset) = (match &balance.token {
                    Token::Classic(asset) => ledger.watched_asset(asset),
                    Token::Contract(token) => Some(*token).filter(|token| ledger.watches(token)),
                }) else {
                    continue;
                };
                let amount = |of: &[Balance]| of.get(side).map(|it| it.amount).unwrap_or_default();
                let holding = Holding {
                    asset,
                    entry: balance.entry,
                    holder: balance.holder,
                    balance_before: amount(&before),
                    balance_after: amount(&after),
                    removed: after.is_empty(),
                };
                ledger.push(first, side, holding);
            }
        }
    }
}

fn balances(entry: LedgerEntryData) -> Vec<Balance> {
    let classic = |entry, holder, asset: Asset, amount: i64| Balance {
        entry,
        holder,
        token: Token::Classic(asset.into()),
        amount: amount.into(),
    };
    match entry {
        LedgerEntryData::Account(it) => {
            vec![classic(HeldIn::Account, (&it.account_id).into(), Asset::Native, it.balance)]
        }
        LedgerEntryData::Trustline(it) => {
            let asset = match it.asset {
                TrustLineAsset::CreditAlphanum4(asset) => Asset::CreditAlphanum4(asset),
                TrustLineAsset::CreditAlphanum12(asset) => Asset::CreditAlphanum12(asset),
                // Pool shares are claims on reserves that are counted already.
                TrustLineAsset::Native | TrustLineAsset::PoolShare(_) => return Vec::new(),
            };
            vec![classic(HeldIn::Trustline, (&it.account_id).into(), asset, it.balance)]
        }
        LedgerEntryData::ClaimableBalance(it) => {
            let ClaimableBalanceId::ClaimableBalanceIdTypeV0(id) = it.balance_id;
            vec![classic(
                HeldIn::ClaimableBalance,
                Address::ClaimableBalance(id.0),
                it.asset,
                it.amount,
            )]
        }
        LedgerEntryData::LiquidityPool(it) => {
            let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = it.body;
            let holder = Address::LiquidityPool(it.liquidity_pool_id.0.0);
            vec![
                classic(HeldIn::LiquidityPool, holder, pool.params.asset_a, pool.reserve_a),
                classic(HeldIn::LiquidityPool, holder, pool.params.asset_b, pool.reserve_b),
            ]
        }
        LedgerEntryData::ContractData(it) => contract_balance(&it).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// A contract that copies the layout makes claims about its own token and no other.
fn contract_balance(data: &ContractDataEntry) -> Option<Balance> {
    let ([tag, holder], ScVal::Map(Some(fields))) = (value::items(&data.key), &data.val) else {
        return None;
    };
    let is_flag = |name| matches!(value::entry(fields, name), Some(ScVal::Bool(_)));
    let is_balance = data.durability == ContractDataDurability::Persistent
        && value::is_text(tag, "Balance")
        && is_flag("authorized")
        && is_flag("clawback");
    Some(Balance {
        entry: HeldIn::ContractData,
        holder: value::address(holder).filter(|_| is_balance)?,
        token: Token::Contract(Address::from(&data.contract).contract()?),
        amount: value::amount(value::entry(fields, "amount")?)?,
    })
}
