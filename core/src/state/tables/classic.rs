//! The rows of the classic ledger's entries.

use bytes::Bytes;
use serde_json::json;
use stellar_xdr::{
    AccountEntry, AccountEntryExt, Asset, ClaimPredicate, ClaimableBalanceEntry,
    ClaimableBalanceId, Claimant, DataEntry, Liabilities, LiquidityPoolEntry,
    LiquidityPoolEntryBody, OfferEntry, TrustLineAsset, TrustLineEntry, TrustLineEntryExt,
};

use super::{Common, record};
use crate::{
    Address, Amount, ClassicAsset, Network,
    decoder::value,
    table::{Json, Record},
};

pub(super) fn account(it: &AccountEntry, common: &Common) -> Record {
    let liabilities = match &it.ext {
        AccountEntryExt::V0 => Liabilities::default(),
        AccountEntryExt::V1(extension) => extension.liabilities.clone(),
    };
    let [master_weight, low, medium, high] = it.thresholds.0;
    let signers =
        it.signers.iter().map(|it| json!({"key": it.key.to_string(), "weight": it.weight}));
    let signers: Json = signers.collect();
    record! { common;
        account: Address = (&it.account_id).into(),
        balance: Amount = it.balance.into(),
        buying_liabilities: Amount = liabilities.buying.into(),
        selling_liabilities: Amount = liabilities.selling.into(),
        sequence: i64 = it.seq_num.0,
        subentries: u32 = it.num_sub_entries,
        flags: u32 = it.flags,
        home_domain: String = value::escape(it.home_domain.as_slice()),
        master_weight: u32 = master_weight.into(),
        thresholds: Json = json!({"low": low, "medium": medium, "high": high}),
        signers: Json = signers,
    }
}

pub(super) fn trustline(it: &TrustLineEntry, network: Option<&Network>, common: &Common) -> Record {
    let liabilities = match &it.ext {
        TrustLineEntryExt::V0 => Liabilities::default(),
        TrustLineEntryExt::V1(extension) => extension.liabilities.clone(),
    };
    let classic = trusted_asset(&it.asset);
    let asset = match &it.asset {
        TrustLineAsset::PoolShare(pool) => Some(Address::LiquidityPool(pool.0.0)),
        _ => classic.as_ref().zip(network).map(|(it, network)| it.contract_id(network).into()),
    };
    record! { common;
        account: Address = (&it.account_id).into(),
        asset: Option<Address> = asset,
        asset_name: Option<String> = classic.map(|it| it.to_string()),
        balance: Amount = it.balance.into(),
        limit: Amount = it.limit.into(),
        buying_liabilities: Amount = liabilities.buying.into(),
        selling_liabilities: Amount = liabilities.selling.into(),
        flags: u32 = it.flags,
    }
}

pub(super) fn offer(it: &OfferEntry, network: Option<&Network>, common: &Common) -> Record {
    record! { common;
        seller: Address = (&it.seller_id).into(),
        offer_id: i64 = it.offer_id,
        selling: Option<Address> = key(&it.selling, network),
        selling_name: String = name(&it.selling),
        buying: Option<Address> = key(&it.buying, network),
        buying_name: String = name(&it.buying),
        amount: Amount = it.amount.into(),
        price_n: Amount = it.price.n.into(),
        price_d: Amount = it.price.d.into(),
        flags: u32 = it.flags,
    }
}

pub(super) fn data(it: &DataEntry, common: &Common) -> Record {
    record! { common;
        account: Address = (&it.account_id).into(),
        name: String = value::escape(it.data_name.as_slice()),
        value: Bytes = Bytes::copy_from_slice(it.data_value.as_slice()),
    }
}

pub(super) fn claimable(
    it: &ClaimableBalanceEntry,
    network: Option<&Network>,
    common: &Common,
) -> Record {
    let ClaimableBalanceId::ClaimableBalanceIdTypeV0(id) = &it.balance_id;
    let claimants = it.claimants.iter().map(|Claimant::ClaimantTypeV0(it)| {
        json!({"account": it.destination.to_string(), "predicate": predicate(&it.predicate)})
    });
    let claimants: Json = claimants.collect();
    record! { common;
        balance_id: Address = Address::ClaimableBalance(id.0),
        asset: Option<Address> = key(&it.asset, network),
        asset_name: String = name(&it.asset),
        amount: Amount = it.amount.into(),
        claimants: Json = claimants,
    }
}

pub(super) fn pool(it: &LiquidityPoolEntry, network: Option<&Network>, common: &Common) -> Record {
    let LiquidityPoolEntryBody::LiquidityPoolConstantProduct(pool) = &it.body;
    record! { common;
        pool: Address = Address::LiquidityPool(it.liquidity_pool_id.0.0),
        asset_a: Option<Address> = key(&pool.params.asset_a, network),
        asset_a_name: String = name(&pool.params.asset_a),
        reserve_a: Amount = pool.reserve_a.into(),
        asset_b: Option<Address> = key(&pool.params.asset_b, network),
        asset_b_name: String = name(&pool.params.asset_b),
        reserve_b: Amount = pool.reserve_b.into(),
        shares: Amount = pool.total_pool_shares.into(),
        trustlines: i64 = pool.pool_shares_trust_line_count,
        fee_bps: u32 = pool.params.fee.cast_unsigned(),
    }
}

/// `None` for a pool's shares.
pub(crate) fn trusted_asset(asset: &TrustLineAsset) -> Option<ClassicAsset> {
    let asset = match asset.clone() {
        TrustLineAsset::Native => Asset::Native,
        TrustLineAsset::CreditAlphanum4(asset) => Asset::CreditAlphanum4(asset),
        TrustLineAsset::CreditAlphanum12(asset) => Asset::CreditAlphanum12(asset),
        TrustLineAsset::PoolShare(_) => return None,
    };
    Some(asset.into())
}

fn key(asset: &Asset, network: Option<&Network>) -> Option<Address> {
    Some(ClassicAsset::from(asset.clone()).contract_id(network?).into())
}

fn name(asset: &Asset) -> String {
    ClassicAsset::from(asset.clone()).to_string()
}

/// Times are seconds, as strings.
fn predicate(it: &ClaimPredicate) -> Json {
    let all = |parts: &[ClaimPredicate]| parts.iter().map(predicate).collect::<Json>();
    match it {
        ClaimPredicate::Unconditional => json!({"unconditional": true}),
        ClaimPredicate::And(parts) => json!({"and": all(parts)}),
        ClaimPredicate::Or(parts) => json!({"or": all(parts)}),
        ClaimPredicate::Not(part) => json!({"not": part.as_deref().map(predicate)}),
        ClaimPredicate::BeforeAbsoluteTime(time) => json!({"before": time.to_string()}),
        ClaimPredicate::BeforeRelativeTime(time) => json!({"within": time.to_string()}),
    }
}
