//! Reads a ledger as the bucket holds it.

mod effects;
mod tx_set;

use std::mem::take;

use ledgerproof_core::{
    Hash,
    lake::{ChangeStage, EventStage},
    xdr,
};
use stellar_xdr::{
    ContractEventType, LedgerCloseMeta, TransactionEventStage, TransactionResultPair, VecM,
};

use self::{effects::Effects, tx_set::TxSet};
use super::{
    Coded, DecodedLedger, DecodedTx, ReferenceDecoder, ReferenceError,
    changes::{Changes, Step},
    encode,
};

/// After this protocol, meta leaves out the changes that an internal error undid.
const UNDONE_CHANGES_KEPT_UNTIL: u32 = 12;

impl ReferenceDecoder {
    pub(crate) fn read_meta(&self, meta: &[u8]) -> Result<DecodedLedger<'_>, ReferenceError> {
        let meta: LedgerCloseMeta = xdr::decode(meta, &self.limits)?;
        let meta_version = meta.discriminant().cast_unsigned();
        let network = &self.network;
        let (entry, mut set, applied, upgrades, evicted) = match meta {
            LedgerCloseMeta::V0(v0) => {
                let set = TxSet::plain(v0.tx_set, network)?;
                let applied = effects::of_v0(v0.tx_processing);
                (v0.ledger_header, set, applied, v0.upgrades_processing, VecM::default())
            }
            LedgerCloseMeta::V1(v1) => {
                let set = TxSet::generalized(v1.tx_set, network)?;
                let applied = effects::of_v0(v1.tx_processing);
                (v1.ledger_header, set, applied, v1.upgrades_processing, v1.evicted_keys)
            }
            LedgerCloseMeta::V2(v2) => {
                let set = TxSet::generalized(v2.tx_set, network)?;
                let applied = effects::of_v1(v2.tx_processing);
                (v2.ledger_header, set, applied, v2.upgrades_processing, v2.evicted_keys)
            }
        };
        let (results, mut effects): (Vec<_>, Vec<_>) = applied.into_iter().unzip();
        let has_diagnostics = effects.iter().any(|effects| !effects.diagnostics.is_empty());
        let transactions = (results.into_iter().zip(&mut effects))
            .map(|(result, effects)| transaction(result, effects, &mut set))
            .collect::<Result<_, _>>()?;
        let mut ledger = DecodedLedger {
            decoder: self,
            header: Coded::encode(entry.header)?,
            claimed_hash: Hash(entry.hash.0),
            meta_version,
            tx_set_frame: set.finish().ok_or(ReferenceError::Unpaired)?,
            has_diagnostics,
            transactions,
            changes: Vec::new(),
        };
        let mut changes = ledger.changes_of(&effects)?;
        for upgrade in &upgrades {
            let step = Step { stage: ChangeStage::Upgrade, tx_index: None, op_index: None };
            changes.add(step, &upgrade.changes)?;
        }
        changes.evict(&evicted)?;
        ledger.changes = changes.rows;
        Ok(ledger)
    }
}

fn transaction(
    pair: TransactionResultPair,
    effects: &mut Effects,
    set: &mut TxSet,
) -> Result<DecodedTx, ReferenceError> {
    let hash = Hash(pair.transaction_hash.0);
    let (envelope, tx_set_offset) = set.take(hash).ok_or(ReferenceError::Unpaired)?;
    let coded = |events: Vec<_>| events.into_iter().map(Coded::encode).collect();
    let own_events = take(&mut effects.own_events).into_iter().map(|staged| {
        let stage = match staged.stage {
            TransactionEventStage::BeforeAllTxs => EventStage::BeforeAllTxs,
            TransactionEventStage::AfterTx => EventStage::AfterTx,
            TransactionEventStage::AfterAllTxs => EventStage::AfterAllTxs,
        };
        Coded::encode(staged.event).map(|event| (stage, event))
    });
    let mut tx = DecodedTx {
        hash,
        envelope,
        tx_set_offset,
        result: Coded::encode(pair.result)?,
        return_value: effects.return_value.as_ref().map(encode).transpose()?,
        original_events: None,
        events: take(&mut effects.events).into_iter().map(coded).collect::<Result<_, _>>()?,
        own_events: own_events.collect::<Result<_, _>>()?,
    };
    if !effects.diagnostics.is_empty() && tx.needs_originals() {
        let emitted = (take(&mut effects.diagnostics).into_iter())
            .filter(|it| it.in_successful_contract_call)
            .map(|it| it.event)
            .filter(|event| event.type_ != ContractEventType::Diagnostic);
        tx.original_events = Some(Coded::encode(emitted.collect::<Vec<_>>().try_into()?)?);
    }
    Ok(tx)
}

impl DecodedLedger<'_> {
    /// Lists every transaction's steps, each with the phase of the ledger that it falls in.
    fn changes_of(&self, effects: &[Effects]) -> Result<Changes, ReferenceError> {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Phase {
            Fees,
            OneByOne,
            Preparing,
            Running,
            Refunds,
        }
        let keeps_undone = self.applied_protocol() <= UNDONE_CHANGES_KEPT_UNTIL;
        let mut steps = Vec::new();
        for ((tx, effects), index) in self.transactions.iter().zip(effects).zip(0..) {
            let step = |stage, op_index| Step { stage, tx_index: Some(index), op_index };
            let (prepared, run) = if self.meta_version >= 2 && tx.is_soroban() {
                (Phase::Preparing, Phase::Running)
            } else {
                (Phase::OneByOne, Phase::OneByOne)
            };
            steps.push((Phase::Fees, step(ChangeStage::Fee, None), &effects.fee));
            steps.push((prepared, step(ChangeStage::BeforeOperations, None), &effects.before));
            if !(keeps_undone && tx.hit_internal_error()) {
                for (list, op_index) in effects.operations.iter().zip(0..) {
                    steps.push((run, step(ChangeStage::Operation, Some(op_index)), list));
                }
                steps.push((run, step(ChangeStage::AfterOperations, None), &effects.after));
            }
            steps.push((Phase::Refunds, step(ChangeStage::Refund, None), &effects.refund));
        }
        steps.sort_by_key(|(phase, ..)| *phase);
        let mut changes = Changes { ledger: self.sequence(), rows: Vec::new() };
        steps.into_iter().try_for_each(|(_, step, list)| changes.add(step, list))?;
        Ok(changes)
    }
}
