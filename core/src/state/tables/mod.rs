//! A checkpoint's entries as rows that people read.

mod classic;
mod contracts;

use bytes::Bytes;
use stellar_xdr::{
    LedgerEntry, LedgerEntryData, LedgerEntryExt, LedgerEntryType, LedgerKey, TrustLineAsset,
};

pub(crate) use self::classic::trusted_asset;
pub(super) use self::contracts::executable;
use super::StateEntry;
use crate::{
    Address, LedgerSeq, Limits, Network,
    decoder::value,
    table::{Record, labels},
};

labels! {
    /// What `state decode` can list.
    StateTable {
        Accounts = "accounts",
        Trustlines = "trustlines",
        Offers = "offers",
        LiquidityPools = "liquidity_pools",
        ClaimableBalances = "claimable_balances",
        AccountData = "account_data",
        ContractData = "contract_data",
        ContractCode = "contract_code",
    }
}

/// The columns that end every table.
struct Common {
    last_modified_ledger: LedgerSeq,
    sponsor: Option<Address>,
    entry_xdr: Bytes,
}

/// Declares a table's own columns with their values, and makes the record of those and the common ones.
macro_rules! record {
    ($common:ident; $($field:ident: $type:ty = $value:expr,)*) => {{
        use $crate::table::{Column, Field, Record};
        const COLUMNS: &[Column] = &[
            $(Column::of::<$type>(stringify!($field)),)*
            Column::of::<$crate::LedgerSeq>("last_modified_ledger"),
            Column::of::<Option<$crate::Address>>("sponsor"),
            Column::of::<bytes::Bytes>("entry_xdr"),
        ];
        let values = vec![
            $({ let cell: $type = $value; Field::cell(&cell).to_json() },)*
            $common.last_modified_ledger.cell().to_json(),
            $common.sponsor.cell().to_json(),
            $common.entry_xdr.cell().to_json(),
        ];
        Record::new(COLUMNS, values)
    }};
}
use record;

impl StateTable {
    pub fn entry_type(self) -> LedgerEntryType {
        match self {
            Self::Accounts => LedgerEntryType::Account,
            Self::Trustlines => LedgerEntryType::Trustline,
            Self::Offers => LedgerEntryType::Offer,
            Self::LiquidityPools => LedgerEntryType::LiquidityPool,
            Self::ClaimableBalances => LedgerEntryType::ClaimableBalance,
            Self::AccountData => LedgerEntryType::Data,
            Self::ContractData => LedgerEntryType::ContractData,
            Self::ContractCode => LedgerEntryType::ContractCode,
        }
    }
}

impl StateEntry<'_> {
    /// Its row in its table. A setting or a TTL has the common columns alone. Without a network,
    /// the keys of classic assets are null.
    pub fn record(
        self,
        network: Option<&Network>,
        limits: &Limits,
    ) -> Result<Record, stellar_xdr::Error> {
        let LedgerEntry { last_modified_ledger_seq, data, ext } = self.decode(limits)?;
        let common = Common {
            last_modified_ledger: LedgerSeq(last_modified_ledger_seq),
            sponsor: match ext {
                LedgerEntryExt::V0 => None,
                LedgerEntryExt::V1(it) => it.sponsoring_id.0.as_ref().map(Into::into),
            },
            entry_xdr: Bytes::copy_from_slice(self.xdr),
        };
        Ok(match data {
            LedgerEntryData::Account(it) => classic::account(&it, &common),
            LedgerEntryData::Trustline(it) => classic::trustline(&it, network, &common),
            LedgerEntryData::Offer(it) => classic::offer(&it, network, &common),
            LedgerEntryData::Data(it) => classic::data(&it, &common),
            LedgerEntryData::ClaimableBalance(it) => classic::claimable(&it, network, &common),
            LedgerEntryData::LiquidityPool(it) => classic::pool(&it, network, &common),
            LedgerEntryData::ContractData(it) => contracts::data(&it, self.archived, &common),
            LedgerEntryData::ContractCode(it) => contracts::code(&it, self.archived, &common),
            LedgerEntryData::ConfigSetting(_) | LedgerEntryData::Ttl(_) => record!(common;),
        })
    }
}

/// A key in words: its type as the lake names it, and then its fields.
pub fn describe_key(key: &LedgerKey) -> String {
    match key {
        LedgerKey::Account(it) => format!("account {}", it.account_id),
        LedgerKey::Trustline(it) => {
            let asset = match &it.asset {
                TrustLineAsset::PoolShare(pool) => pool.to_string(),
                other => trusted_asset(other).map(|it| it.to_string()).unwrap_or_default(),
            };
            format!("trustline {} {asset}", it.account_id)
        }
        LedgerKey::Offer(it) => format!("offer {} {}", it.seller_id, it.offer_id),
        LedgerKey::Data(it) => {
            format!("data {} {}", it.account_id, value::escape(it.data_name.as_slice()))
        }
        LedgerKey::ClaimableBalance(it) => format!("claimable_balance {}", it.balance_id),
        LedgerKey::LiquidityPool(it) => format!("liquidity_pool {}", it.liquidity_pool_id),
        LedgerKey::ContractData(it) => {
            let durability = contracts::durability(it.durability);
            format!("contract_data {} {durability} {}", it.contract, contracts::key(&it.key))
        }
        LedgerKey::ContractCode(it) => format!("contract_code {}", it.hash),
        LedgerKey::ConfigSetting(it) => format!("config_setting {}", it.config_setting_id.name()),
        LedgerKey::Ttl(it) => format!("ttl {}", it.key_hash),
    }
}
