//! Operations' result codes, as Horizon spells them.

use stellar_xdr::{OperationResult, OperationResultTr as Outcome};

use crate::table::Label;

/// Most are `op_` and the XDR's name. The others are listed, Horizon's misspellings included.
pub(super) fn name(result: &OperationResult) -> Label {
    let OperationResult::OpInner(outcome) = result else {
        return match result {
            OperationResult::OpNoAccount => "op_no_source_account".into(),
            _ => snake_case(result.name()).into(),
        };
    };
    let irregular = match xdr_name(outcome) {
        "Success" => "op_success",
        "AlreadyExist" => "op_already_exists",
        "BuyNoIssuer" => "buy_no_issuer",
        "BuyNotAuthorized" => "buy_not_authorized",
        "EntryArchived" => "entry_archived",
        "InsufficientRefundableFee" => "insufficient_refundable_fee",
        "InvalidName" => "op_data_invalid_name",
        "NameNotFound" => "op_data_name_not_found",
        "NoTrustLine" => "op_no_trust",
        "NotAuthMaintainLiabilities" => "op_not_aut_maintain_liabilities",
        "NotFound" => "op_offer_not_found",
        "NotIssuer" => "op_no_issuer",
        "OfferCrossSelf" => "op_cross_self",
        "OverSendmax" => "op_over_source_max",
        "ResourceLimitExceeded" => "resource_limit_exceeded",
        "SellNotAuthorized" => "sell_not_authorized",
        "SeqnumTooFar" => "op_seq_num_too_far",
        "Trapped" => "function_trapped",
        "TrustNotRequired" => "op_not_required",
        "UnderDestmin" => "op_under_dest_min",
        regular => return format!("op_{}", snake_case(regular)).into(),
    };
    irregular.into()
}

fn xdr_name(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::CreateAccount(it) => it.name(),
        Outcome::Payment(it) => it.name(),
        Outcome::PathPaymentStrictReceive(it) => it.name(),
        Outcome::ManageSellOffer(it) | Outcome::CreatePassiveSellOffer(it) => it.name(),
        Outcome::SetOptions(it) => it.name(),
        Outcome::ChangeTrust(it) => it.name(),
        Outcome::AllowTrust(it) => it.name(),
        Outcome::AccountMerge(it) => it.name(),
        Outcome::Inflation(it) => it.name(),
        Outcome::ManageData(it) => it.name(),
        Outcome::BumpSequence(it) => it.name(),
        Outcome::ManageBuyOffer(it) => it.name(),
        Outcome::PathPaymentStrictSend(it) => it.name(),
        Outcome::CreateClaimableBalance(it) => it.name(),
        Outcome::ClaimClaimableBalance(it) => it.name(),
        Outcome::BeginSponsoringFutureReserves(it) => it.name(),
        Outcome::EndSponsoringFutureReserves(it) => it.name(),
        Outcome::RevokeSponsorship(it) => it.name(),
        Outcome::Clawback(it) => it.name(),
        Outcome::ClawbackClaimableBalance(it) => it.name(),
        Outcome::SetTrustLineFlags(it) => it.name(),
        Outcome::LiquidityPoolDeposit(it) => it.name(),
        Outcome::LiquidityPoolWithdraw(it) => it.name(),
        Outcome::InvokeHostFunction(it) => it.name(),
        Outcome::ExtendFootprintTtl(it) => it.name(),
        Outcome::RestoreFootprint(it) => it.name(),
    }
}

fn snake_case(camel_case: &str) -> String {
    let mut name = String::new();
    for letter in camel_case.chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
