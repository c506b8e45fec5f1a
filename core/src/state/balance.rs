//! The balances that a checkpoint's entries hold.

use stellar_xdr::{LedgerEntryData, LedgerEntryType};

use super::StateEntry;
use crate::{
    Address, Amount, ClassicAsset, ContractId, Limits, Network,
    served::{HeldIn, UnknownBalance},
    sources::{Balance, Token, balances},
};

/// Every entry that holds a balance names its holder within this many bytes.
const HOLDER_WITHIN: usize = 128;

/// What one entry holds of one asset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateBalance {
    /// A token's contract, or the classic pool whose shares these are.
    pub asset: Address,
    /// `None` for a contract's entry, which does not name its asset.
    pub name: Option<ClassicAsset>,
    pub entry: HeldIn,
    pub holder: Address,
    pub balance: Result<Amount, UnknownBalance>,
}

impl StateBalance {
    pub fn all_in(entry: LedgerEntryData, network: &Network) -> Vec<Self> {
        let convert = |Balance { entry, holder, token, amount }| {
            let (asset, name) = match token {
                Token::Classic(asset) => (asset.contract_id(network).into(), Some(asset)),
                Token::Contract(token) => (token.into(), None),
                Token::SharesOf(pool) => (pool, None),
            };
            Self { asset, name, entry, holder, balance: amount }
        };
        balances(entry).into_iter().map(convert).collect()
    }

    /// The types of entry in which an address of this kind can have a balance.
    pub fn entry_types(holder: Address) -> &'static [LedgerEntryType] {
        use LedgerEntryType as Type;
        match holder {
            Address::Account(_) => &[Type::Account, Type::Trustline, Type::ContractData],
            Address::Contract(_) => &[Type::ContractData],
            Address::ClaimableBalance(_) => &[Type::ClaimableBalance, Type::ContractData],
            Address::LiquidityPool(_) => &[Type::LiquidityPool, Type::ContractData],
        }
    }

    /// One holder's. It decodes only an entry that names the holder.
    pub fn of_holder(
        holder: Address,
        entry: StateEntry,
        network: &Network,
        limits: &Limits,
    ) -> Result<Vec<Self>, stellar_xdr::Error> {
        let (Address::Account(key)
        | Address::Contract(ContractId(key))
        | Address::ClaimableBalance(key)
        | Address::LiquidityPool(key)) = holder;
        let start = entry.xdr.get(..HOLDER_WITHIN).unwrap_or(entry.xdr);
        if !start.windows(key.len()).step_by(4).any(|window| window == key) {
            return Ok(Vec::new());
        }
        let mut balances = Self::all_in(entry.decode(limits)?.data, network);
        balances.retain(|it| it.holder == holder);
        Ok(balances)
    }
}
