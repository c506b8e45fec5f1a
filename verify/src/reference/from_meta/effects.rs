//! One shape for what applying a transaction did, whatever the version of its meta.

use stellar_xdr::{
    ContractEvent, DiagnosticEvent, LedgerEntryChange, OperationMeta, ScVal, TransactionEvent,
    TransactionMeta, TransactionResultMeta, TransactionResultMetaV1, TransactionResultPair, VecM,
};

#[derive(Default)]
pub(super) struct Effects {
    pub(super) fee: Vec<LedgerEntryChange>,
    pub(super) before: Vec<LedgerEntryChange>,
    pub(super) operations: Vec<Vec<LedgerEntryChange>>,
    pub(super) after: Vec<LedgerEntryChange>,
    pub(super) refund: Vec<LedgerEntryChange>,
    pub(super) return_value: Option<ScVal>,
    pub(super) events: Vec<Vec<ContractEvent>>,
    pub(super) own_events: Vec<TransactionEvent>,
    pub(super) diagnostics: Vec<DiagnosticEvent>,
}

pub(super) type Applied = (TransactionResultPair, Effects);

pub(super) fn of_v0(applied: VecM<TransactionResultMeta>) -> Vec<Applied> {
    let read = |tx: TransactionResultMeta| {
        (tx.result, Effects { fee: tx.fee_processing.0.into(), ..tx.tx_apply_processing.into() })
    };
    Vec::from(applied).into_iter().map(read).collect()
}

pub(super) fn of_v1(applied: VecM<TransactionResultMetaV1>) -> Vec<Applied> {
    let read = |tx: TransactionResultMetaV1| {
        let fee = tx.fee_processing.0.into();
        let refund = tx.post_tx_apply_fee_processing.0.into();
        (tx.result, Effects { fee, refund, ..tx.tx_apply_processing.into() })
    };
    Vec::from(applied).into_iter().map(read).collect()
}

impl From<TransactionMeta> for Effects {
    fn from(meta: TransactionMeta) -> Self {
        let of = |operations: VecM<OperationMeta>| Self {
            operations: Vec::from(operations).into_iter().map(|op| op.changes.0.into()).collect(),
            ..Self::default()
        };
        match meta {
            TransactionMeta::V0(operations) => of(operations),
            TransactionMeta::V1(v1) => Self { before: v1.tx_changes.0.into(), ..of(v1.operations) },
            TransactionMeta::V2(v2) => Self {
                before: v2.tx_changes_before.0.into(),
                after: v2.tx_changes_after.0.into(),
                ..of(v2.operations)
            },
            TransactionMeta::V3(v3) => {
                let before = v3.tx_changes_before.0.into();
                let after = v3.tx_changes_after.0.into();
                let mut effects = Self { before, after, ..of(v3.operations) };
                if let Some(call) = v3.soroban_meta {
                    effects.return_value = Some(call.return_value);
                    effects.events = vec![call.events.into()];
                    effects.diagnostics = call.diagnostic_events.into();
                }
                effects
            }
            TransactionMeta::V4(v4) => {
                let (operations, events) = (Vec::from(v4.operations).into_iter())
                    .map(|operation| (operation.changes.0.into(), operation.events.into()))
                    .unzip();
                Self {
                    before: v4.tx_changes_before.0.into(),
                    operations,
                    after: v4.tx_changes_after.0.into(),
                    return_value: v4.soroban_meta.and_then(|call| call.return_value),
                    events,
                    own_events: v4.events.into(),
                    diagnostics: v4.diagnostic_events.into(),
                    ..Self::default()
                }
            }
        }
    }
}
