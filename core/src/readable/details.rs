//! The fields of each type of operation. All come from the envelope and the result, which the header
//! commits to. Amounts are in stroops.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use stellar_xdr::{
    AccountId, AllowTrustOp, AlphaNum4, AlphaNum12, Asset, AssetCode, ChangeTrustAsset,
    ChangeTrustOp, ClaimAtom, Claimant, CreateClaimableBalanceOp, CreateClaimableBalanceResult,
    LedgerKey, OperationBody as Body, OperationResultTr as Outcome, PathPaymentStrictReceiveResult,
    PathPaymentStrictSendResult, PoolId, Price, PublicKey, RevokeSponsorshipOp, SetOptionsOp,
    TrustLineAsset,
};

use super::{
    applied::AppliedOp,
    calls::Target,
    fields::{Fields, predicate},
};
use crate::{
    Address, ClassicAsset, Hash, Party, decoder::value, state::trusted_asset, table::Json,
};

const ACCOUNT_FLAGS: &[&str] =
    &["auth_required", "auth_revocable", "auth_immutable", "auth_clawback_enabled"];
const TRUSTLINE_FLAGS: &[&str] =
    &["authorized", "authorized_to_maintain_liabilities", "clawback_enabled"];

pub(super) fn of(op: AppliedOp) -> Json {
    let mut fields = Fields::new(op.tx.network);
    fields.operation(op);
    fields.finish()
}

impl Fields<'_> {
    fn operation(&mut self, op: AppliedOp) -> &mut Self {
        let source = op.source;
        match op.body {
            Body::CreateAccount(it) => (self.account("funder", source))
                .account("account", &it.destination)
                .text("starting_balance", it.starting_balance),
            Body::Payment(it) => {
                self.payment(source, (&it.destination).into(), &it.asset).text("amount", it.amount)
            }
            Body::PathPaymentStrictReceive(it) => {
                (self.payment(source, (&it.destination).into(), &it.dest_asset))
                    .text("amount", it.dest_amount)
                    .asset("source_asset", &it.send_asset)
                    .text("source_max", it.send_max)
                    .put("source_amount", amount_sent(op).map(|it| it.to_string()))
                    .path(&it.path)
            }
            Body::PathPaymentStrictSend(it) => {
                (self.payment(source, (&it.destination).into(), &it.dest_asset))
                    .put("amount", amount_received(op).map(|it| it.to_string()))
                    .text("destination_min", it.dest_min)
                    .asset("source_asset", &it.send_asset)
                    .text("source_amount", it.send_amount)
                    .path(&it.path)
            }
            Body::ManageSellOffer(it) => (self.text("offer_id", it.offer_id)).offer(
                &it.selling,
                &it.buying,
                it.amount,
                &it.price,
            ),
            Body::ManageBuyOffer(it) => (self.text("offer_id", it.offer_id)).offer(
                &it.selling,
                &it.buying,
                it.buy_amount,
                &it.price,
            ),
            Body::CreatePassiveSellOffer(it) => {
                self.offer(&it.selling, &it.buying, it.amount, &it.price)
            }
            Body::SetOptions(it) => self.set_options(it),
            Body::ChangeTrust(it) => self.account("trustor", source).change_trust(it),
            Body::AllowTrust(it) => self.allow_trust(source, it),
            Body::AccountMerge(into) => self.account("account", source).account("into", into),
            Body::ManageData(it) => (self.put("name", value::escape(it.data_name.as_slice())))
                .put("value", it.data_value.as_ref().map(|it| STANDARD.encode(it.as_slice()))),
            Body::BumpSequence(it) => self.text("bump_to", it.bump_to.0),
            Body::CreateClaimableBalance(it) => self.create_balance(it, op.outcome()),
            Body::ClaimClaimableBalance(it) => {
                self.balance("balance_id", &it.balance_id).account("claimant", source)
            }
            Body::BeginSponsoringFutureReserves(it) => {
                self.account("sponsored_id", &it.sponsored_id)
            }
            Body::EndSponsoringFutureReserves => match begin_sponsor(op) {
                Some(sponsor) => self.account("begin_sponsor", sponsor),
                None => self,
            },
            Body::RevokeSponsorship(RevokeSponsorshipOp::LedgerEntry(key)) => self.entry(key),
            Body::RevokeSponsorship(RevokeSponsorshipOp::Signer(it)) => {
                self.account("signer_account_id", &it.account_id).text("signer_key", &it.signer_key)
            }
            Body::Clawback(it) => {
                self.asset("asset", &it.asset).account("from", &it.from).text("amount", it.amount)
            }
            Body::ClawbackClaimableBalance(it) => self.balance("balance_id", &it.balance_id),
            Body::SetTrustLineFlags(it) => (self.account("trustor", &it.trustor))
                .asset("asset", &it.asset)
                .flags("set_flags", it.set_flags, TRUSTLINE_FLAGS)
                .flags("clear_flags", it.clear_flags, TRUSTLINE_FLAGS),
            Body::LiquidityPoolDeposit(it) => (self
                .pool("liquidity_pool_id", &it.liquidity_pool_id))
            .text("reserve_a_max_amount", it.max_amount_a)
            .text("reserve_b_max_amount", it.max_amount_b)
            .price("min_price", &it.min_price)
            .price("max_price", &it.max_price),
            Body::LiquidityPoolWithdraw(it) => (self
                .pool("liquidity_pool_id", &it.liquidity_pool_id))
            .text("reserve_a_min_amount", it.min_amount_a)
            .text("reserve_b_min_amount", it.min_amount_b)
            .text("shares", it.amount),
            Body::InvokeHostFunction(it) => self.call(Target::of(&it.host_function, op.tx.network)),
            Body::ExtendFootprintTtl(it) => self.put("extend_to", it.extend_to),
            Body::Inflation | Body::RestoreFootprint(_) => self,
        }
    }

    fn payment(&mut self, from: Party, to: Party, asset: &Asset) -> &mut Self {
        self.account("from", from).account("to", to).asset("asset", asset)
    }

    fn offer(&mut self, selling: &Asset, buying: &Asset, amount: i64, price: &Price) -> &mut Self {
        self.asset("selling_asset", selling).asset("buying_asset", buying);
        self.text("amount", amount).price("price", price)
    }

    fn set_options(&mut self, it: &SetOptionsOp) -> &mut Self {
        self.put_some("inflation_dest", it.inflation_dest.as_ref().map(ToString::to_string))
            .flags("set_flags", it.set_flags.unwrap_or(0), ACCOUNT_FLAGS)
            .flags("clear_flags", it.clear_flags.unwrap_or(0), ACCOUNT_FLAGS)
            .put_some("master_key_weight", it.master_weight)
            .put_some("low_threshold", it.low_threshold)
            .put_some("med_threshold", it.med_threshold)
            .put_some("high_threshold", it.high_threshold)
            .put_some("home_domain", it.home_domain.as_ref().map(|it| value::escape(it.as_slice())))
            .put_some("signer_key", it.signer.as_ref().map(|it| it.key.to_string()))
            .put_some("signer_weight", it.signer.as_ref().map(|it| it.weight))
    }

    fn change_trust(&mut self, it: &ChangeTrustOp) -> &mut Self {
        self.text("limit", it.limit);
        let asset = match it.line.clone() {
            ChangeTrustAsset::Native => Asset::Native,
            ChangeTrustAsset::CreditAlphanum4(asset) => Asset::CreditAlphanum4(asset),
            ChangeTrustAsset::CreditAlphanum12(asset) => Asset::CreditAlphanum12(asset),
            ChangeTrustAsset::PoolShare(parameters) => {
                let pool = PoolId(Hash::of([value::encode(&parameters)]).0.into());
                self.put("asset_type", "liquidity_pool_shares");
                return self.pool("liquidity_pool_id", &pool);
            }
        };
        self.asset("asset", &asset);
        self.put_some("trustee", ClassicAsset::from(asset).issuer().map(|it| it.to_string()))
    }

    /// The operation names only the asset's code. Its source is the issuer.
    fn allow_trust(&mut self, source: Party, it: &AllowTrustOp) -> &mut Self {
        if let Address::Account(key) = source.address {
            let issuer = AccountId(PublicKey::PublicKeyTypeEd25519(key.into()));
            let asset = match it.asset.clone() {
                AssetCode::CreditAlphanum4(asset_code) => {
                    Asset::CreditAlphanum4(AlphaNum4 { asset_code, issuer })
                }
                AssetCode::CreditAlphanum12(asset_code) => {
                    Asset::CreditAlphanum12(AlphaNum12 { asset_code, issuer })
                }
            };
            self.asset("asset", &asset);
        }
        self.account("trustee", source).account("trustor", &it.trustor);
        self.put("authorize", it.authorize & 1 != 0)
            .put("authorize_to_maintain_liabilities", it.authorize & 2 != 0)
    }

    fn create_balance(
        &mut self,
        it: &CreateClaimableBalanceOp,
        outcome: Option<&Outcome>,
    ) -> &mut Self {
        if let Some(Outcome::CreateClaimableBalance(CreateClaimableBalanceResult::Success(id))) =
            outcome
        {
            self.balance("balance_id", id);
        }
        let claimants = it.claimants.iter().map(|Claimant::ClaimantTypeV0(it)| {
            json!({"destination": it.destination.to_string(), "predicate": predicate(&it.predicate)})
        });
        self.text("asset", ClassicAsset::from(it.asset.clone())).asset("asset", &it.asset);
        self.text("amount", it.amount).put("claimants", claimants.collect::<Json>())
    }

    /// The entry whose sponsorship is revoked.
    fn entry(&mut self, key: &LedgerKey) -> &mut Self {
        match key {
            LedgerKey::Account(it) => self.account("account_id", &it.account_id),
            LedgerKey::Trustline(it) => {
                if let TrustLineAsset::PoolShare(pool) = &it.asset {
                    self.pool("trustline_liquidity_pool_id", pool);
                }
                self.put_some("trustline_asset", trusted_asset(&it.asset).map(|it| it.to_string()))
                    .account("trustline_account_id", &it.account_id)
            }
            LedgerKey::Offer(it) => self.text("offer_id", it.offer_id),
            LedgerKey::Data(it) => (self.account("data_account_id", &it.account_id))
                .put("data_name", value::escape(it.data_name.as_slice())),
            LedgerKey::ClaimableBalance(it) => self.balance("claimable_balance_id", &it.balance_id),
            LedgerKey::LiquidityPool(it) => self.pool("liquidity_pool_id", &it.liquidity_pool_id),
            // These cannot be sponsored.
            LedgerKey::ContractData(_)
            | LedgerKey::ContractCode(_)
            | LedgerKey::ConfigSetting(_)
            | LedgerKey::Ttl(_) => self,
        }
    }

    fn call(&mut self, target: Target) -> &mut Self {
        self.put("type", target.kind)
            .put_some("contract_id", target.contract.map(|it| it.to_string()))
            .put_some("function_name", target.function)
            .put_some("contract_code_hash", target.wasm_hash.map(|it| it.to_string()))
    }
}

/// What a strict-receive payment took from its sender: what the makers of its first hop bought.
fn amount_sent(op: AppliedOp) -> Option<i128> {
    let Outcome::PathPaymentStrictReceive(PathPaymentStrictReceiveResult::Success(path)) =
        op.outcome()?
    else {
        return None;
    };
    let fills = path.offers.iter().map(|fill| match fill {
        ClaimAtom::V0(it) => (&it.asset_bought, it.amount_bought),
        ClaimAtom::OrderBook(it) => (&it.asset_bought, it.amount_bought),
        ClaimAtom::LiquidityPool(it) => (&it.asset_bought, it.amount_bought),
    });
    let Some((sent, _)) = fills.clone().next() else { return Some(path.last.amount.into()) };
    Some(fills.take_while(|(asset, _)| *asset == sent).map(|(_, amount)| i128::from(amount)).sum())
}

fn amount_received(op: AppliedOp) -> Option<i64> {
    match op.outcome()? {
        Outcome::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(path)) => {
            Some(path.last.amount)
        }
        _ => None,
    }
}

/// Who began the sponsorship that an operation ends. In a failed transaction there may be no one.
fn begin_sponsor(end: AppliedOp) -> Option<Party> {
    end.outcome()?;
    let begins = end.tx.operations().take(end.index as usize).filter(|op| {
        matches!(op.body, Body::BeginSponsoringFutureReserves(it)
            if Address::from(&it.sponsored_id) == end.source.address)
    });
    begins.last().map(|begin| begin.source)
}
