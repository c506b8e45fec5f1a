//! What a transaction's envelope and result say.

use ledgerproof_core::{Address, Hash, Network};
use stellar_xdr::{
    ClaimAtom, FeeBumpTransactionInnerTx, InnerTransactionResultResult as Inner,
    InvokeHostFunctionResult, ManageBuyOfferResult, ManageSellOfferResult, Operation,
    OperationBody, OperationResult, OperationResultTr as Outcome, PathPaymentStrictReceiveResult,
    PathPaymentStrictSendResult, TransactionEnvelope, TransactionResultResult as Outer,
};

use super::DecodedTx;

impl DecodedTx {
    pub(super) fn operations(&self) -> &[Operation] {
        operations(&self.envelope.value)
    }

    pub(super) fn source_account(&self) -> Address {
        match &self.envelope.value {
            TransactionEnvelope::TxV0(v0) => Address::Account(v0.tx.source_account_ed25519.0),
            TransactionEnvelope::Tx(v1) => (&v1.tx.source_account).into(),
            TransactionEnvelope::TxFeeBump(bump) => {
                let FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
                (&inner.tx.source_account).into()
            }
        }
    }

    pub(super) fn fee_account(&self) -> Option<Address> {
        let TransactionEnvelope::TxFeeBump(bump) = &self.envelope.value else { return None };
        Some((&bump.tx.fee_source).into())
    }

    pub(super) fn inner_hash(&self, network: &Network) -> Result<Option<Hash>, stellar_xdr::Error> {
        let TransactionEnvelope::TxFeeBump(bump) = &self.envelope.value else { return Ok(None) };
        let FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
        Ok(Some(Hash(inner.hash(network.id().0)?)))
    }

    pub(super) fn is_soroban(&self) -> bool {
        use OperationBody::{ExtendFootprintTtl, InvokeHostFunction, RestoreFootprint};
        matches!(
            self.operations().first().map(|operation| &operation.body),
            Some(InvokeHostFunction(_) | ExtendFootprintTtl(_) | RestoreFootprint(_))
        )
    }

    pub(super) fn is_successful(&self) -> bool {
        matches!(self.result.value.result, Outer::TxSuccess(_) | Outer::TxFeeBumpInnerSuccess(_))
    }

    pub(super) fn hit_internal_error(&self) -> bool {
        match &self.result.value.result {
            Outer::TxFeeBumpInnerFailed(pair) => pair.result.result == Inner::TxInternalError,
            outer => *outer == Outer::TxInternalError,
        }
    }

    pub(super) fn operation_results(&self) -> &[OperationResult] {
        match &self.result.value.result {
            Outer::TxSuccess(results) | Outer::TxFailed(results) => results,
            Outer::TxFeeBumpInnerSuccess(pair) | Outer::TxFeeBumpInnerFailed(pair) => {
                match &pair.result.result {
                    Inner::TxSuccess(results) | Inner::TxFailed(results) => results,
                    _ => &[],
                }
            }
            _ => &[],
        }
    }

    /// What a successful contract call's result commits to.
    pub(super) fn call_hash(&self) -> Option<Hash> {
        if !self.is_successful() {
            return None;
        }
        match self.operation_results().first()? {
            OperationResult::OpInner(Outcome::InvokeHostFunction(
                InvokeHostFunctionResult::Success(hash),
            )) => Some(Hash(hash.0)),
            _ => None,
        }
    }

    pub(super) fn trade_count(&self) -> usize {
        let results = if self.is_successful() { self.operation_results() } else { &[] };
        results.iter().flat_map(claims).filter(|atom| amounts(atom) != (0, 0)).count()
    }
}

pub(super) fn operations(envelope: &TransactionEnvelope) -> &[Operation] {
    match envelope {
        TransactionEnvelope::TxV0(v0) => &v0.tx.operations,
        TransactionEnvelope::Tx(v1) => &v1.tx.operations,
        TransactionEnvelope::TxFeeBump(bump) => {
            let FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
            &inner.tx.operations
        }
    }
}

pub(super) fn claims(result: &OperationResult) -> &[ClaimAtom] {
    let OperationResult::OpInner(outcome) = result else { return &[] };
    match outcome {
        Outcome::ManageSellOffer(ManageSellOfferResult::Success(offer))
        | Outcome::CreatePassiveSellOffer(ManageSellOfferResult::Success(offer))
        | Outcome::ManageBuyOffer(ManageBuyOfferResult::Success(offer)) => &offer.offers_claimed,
        Outcome::PathPaymentStrictReceive(PathPaymentStrictReceiveResult::Success(path)) => {
            &path.offers
        }
        Outcome::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(path)) => &path.offers,
        _ => &[],
    }
}

fn amounts(atom: &ClaimAtom) -> (i64, i64) {
    match atom {
        ClaimAtom::V0(claim) => (claim.amount_sold, claim.amount_bought),
        ClaimAtom::OrderBook(claim) => (claim.amount_sold, claim.amount_bought),
        ClaimAtom::LiquidityPool(claim) => (claim.amount_sold, claim.amount_bought),
    }
}
