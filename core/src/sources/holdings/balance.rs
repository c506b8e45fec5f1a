//! What a ledger entry holds.

use stellar_xdr::{
    AccountId, Asset, ClaimableBalanceId, ContractDataDurability, ContractDataEntry,
    LedgerEntryData, LiquidityPoolEntryBody, TrustLineAsset,
};

use crate::{
    Address, Amount, ClassicAsset, ContractId,
    served::{HeldIn, UnknownBalance},
    token,
};

/// What one entry holds of one asset.
pub(crate) struct Balance {
    pub(crate) entry: HeldIn,
    pub(crate) holder: Address,
    pub(crate) token: Token,
    pub(crate) amount: Result<Amount, UnknownBalance>,
}

pub(crate) enum Token {
    Classic(ClassicAsset),
    Contract(ContractId),
    SharesOf(Address),
}

pub(crate) fn balances(entry: LedgerEntryData) -> Vec<Balance> {
    match entry {
        LedgerEntryData::Account(it) => vec![of_account(&it.account_id, it.balance)],
        LedgerEntryData::Trustline(it) => {
            of_trustline(&it.account_id, it.asset, it.balance).into_iter().collect()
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

pub(super) fn of_account(account: &AccountId, amount: i64) -> Balance {
    held(HeldIn::Account, account.into(), classic(Asset::Native), amount)
}

pub(super) fn of_trustline(
    account: &AccountId,
    asset: TrustLineAsset,
    amount: i64,
) -> Option<Balance> {
    let token = match asset {
        TrustLineAsset::CreditAlphanum4(asset) => classic(Asset::CreditAlphanum4(asset)),
        TrustLineAsset::CreditAlphanum12(asset) => classic(Asset::CreditAlphanum12(asset)),
        TrustLineAsset::PoolShare(pool) => Token::SharesOf(Address::LiquidityPool(pool.0.0)),
        TrustLineAsset::Native => return None,
    };
    Some(held(HeldIn::Trustline, account.into(), token, amount))
}

fn held(entry: HeldIn, holder: Address, token: Token, amount: i64) -> Balance {
    Balance { entry, holder, token, amount: Ok(amount.into()) }
}

fn classic(asset: Asset) -> Token {
    Token::Classic(asset.into())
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
