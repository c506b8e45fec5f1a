//! What a ledger entry holds.

use stellar_xdr::{
    Asset, ClaimableBalanceId, ContractDataDurability, ContractDataEntry, LedgerEntryData,
    LiquidityPoolEntryBody, TrustLineAsset,
};

use crate::{
    Address, Amount, ClassicAsset, ContractId,
    served::{HeldIn, UnknownBalance},
    token,
};

/// What one entry holds of one asset.
pub(super) struct Balance {
    pub(super) entry: HeldIn,
    pub(super) holder: Address,
    pub(super) token: Token,
    pub(super) amount: Result<Amount, UnknownBalance>,
}

pub(super) enum Token {
    Classic(ClassicAsset),
    Contract(ContractId),
    SharesOf(Address),
}

pub(super) fn balances(entry: LedgerEntryData) -> Vec<Balance> {
    let held = |entry, holder, token, amount: i64| Balance {
        entry,
        holder,
        token,
        amount: Ok(amount.into()),
    };
    let classic = |asset: Asset| Token::Classic(asset.into());
    match entry {
        LedgerEntryData::Account(it) => {
            vec![held(HeldIn::Account, (&it.account_id).into(), classic(Asset::Native), it.balance)]
        }
        LedgerEntryData::Trustline(it) => {
            let token = match it.asset {
                TrustLineAsset::CreditAlphanum4(asset) => classic(Asset::CreditAlphanum4(asset)),
                TrustLineAsset::CreditAlphanum12(asset) => classic(Asset::CreditAlphanum12(asset)),
                TrustLineAsset::PoolShare(pool) => {
                    Token::SharesOf(Address::LiquidityPool(pool.0.0))
                }
                TrustLineAsset::Native => return Vec::new(),
            };
            vec![held(HeldIn::Trustline, (&it.account_id).into(), token, it.balance)]
        }
        LedgerEntryData::ClaimableBalance(it) => {
            let ClaimableBalanceId::ClaimableBalanceIdTypeV0(id) = it.balance_id;
            let holder = Address::ClaimableBalance(id.0);
            vec![held(HeldIn::ClaimableBalance, holder, classic(it.asset), it.amount)]
        }
        LedgerEntryData::LiquidityPool(it) => {
            let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = it.body;
            let holder = Address::LiquidityPool(it.liquidity_pool_id.0.0);
            vec![
                held(HeldIn::LiquidityPool, holder, classic(pool.params.asset_a), pool.reserve_a),
                held(HeldIn::LiquidityPool, holder, classic(pool.params.asset_b), pool.reserve_b),
            ]
        }
        LedgerEntryData::ContractData(it) => contract_balance(&it).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// A contract that uses the key makes claims about its own token and no other.
fn contract_balance(data: &ContractDataEntry) -> Option<Balance> {
    Some(Balance {
        entry: HeldIn::ContractData,
        holder: token::balance_holder(&data.key)?,
        token: Token::Contract(Address::from(&data.contract).contract()?),
        amount: match data.durability {
            ContractDataDurability::Persistent => {
                token::amount(&data.val).ok_or(UnknownBalance::UnknownLayout)
            }
            ContractDataDurability::Temporary => Err(UnknownBalance::Temporary),
        },
    })
}
