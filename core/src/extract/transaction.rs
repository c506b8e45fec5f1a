//! The rows of `transactions` and `operations`.

use stellar_xdr::{
    CryptoKeyType, EnvelopeType, LedgerEntryChange, LedgerEntryData, OperationType,
    TransactionResultCode as Code,
};

use super::{
    Extraction,
    call_proof::ProvenCall,
    count,
    error::{Check, CheckFailure},
    tx_set::CheckedTxSet,
};
use crate::{
    Address, Hash,
    lake::{OperationRow, TransactionRow},
    xdr::{self, Node, Part, XdrError},
};

/// A result pair is a hash, the fee charged and then the result's code.
const FEE_AT: usize = 32;
const CODE_AT: usize = 40;

/// A transaction with everything that applying it gave.
pub(super) struct AppliedTx<'a> {
    pub(super) index: u32,
    pub(super) hash: Hash,
    pub(super) successful: bool,
    pub(super) processing: Node<'a>,
    pub(super) meta: Node<'a>,
    envelope: Node<'a>,
    pair: Node<'a>,
    /// Under a fee bump these two are the inner transaction's.
    body: Node<'a>,
    outcome: Node<'a>,
}

impl<'a> AppliedTx<'a> {
    pub(super) fn new(
        index: u32,
        hash: Hash,
        envelope: Node<'a>,
        processing: Node<'a>,
    ) -> Result<Self, XdrError> {
        let outer = envelope.child(Part::Tx)?;
        let pair = processing.child(Part::ResultPair)?;
        let code = pair.i32_at(CODE_AT)?;
        Ok(Self {
            index,
            hash,
            successful: code == Code::TxSuccess as i32
                || code == Code::TxFeeBumpInnerSuccess as i32,
            processing,
            meta: processing.child(Part::TxMeta)?,
            envelope,
            pair,
            body: outer.find(Part::Tx).unwrap_or(outer),
            outcome: pair.find(Part::ResultPair).unwrap_or(pair),
        })
    }

    pub(super) fn operation_count(&self) -> usize {
        self.body.children(Part::Operation).count()
    }

    pub(super) fn operation_results(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.outcome.children(Part::OperationResult)
    }

    pub(super) fn hit_internal_error(&self) -> bool {
        self.outcome.i32_at(CODE_AT) == Ok(Code::TxInternalError as i32)
    }

    /// A Soroban transaction has exactly one operation, of one of these types.
    pub(super) fn is_soroban(&self) -> bool {
        use OperationType::{ExtendFootprintTtl, InvokeHostFunction, RestoreFootprint};
        let tag = self.body.find(Part::Operation).and_then(|op| op.i32_at(body_at(op).ok()?).ok());
        [InvokeHostFunction, ExtendFootprintTtl, RestoreFootprint]
            .into_iter()
            .any(|soroban| tag == Some(soroban as i32))
    }

    /// Nothing commits to meta, so it could bring events and changes for an operation that never was.
    pub(super) fn check_meta_fits(&self) -> Result<(), CheckFailure> {
        if self.meta.children(Part::OperationMeta).count() <= self.operation_count() {
            return Ok(());
        }
        let detail = format!("transaction {}: its meta has more operations than it has", self.hash);
        Err(Check::Events.failed(detail))
    }

    /// Atoms of a failed transaction were rolled back, and an atom of zeros only removed an offer.
    pub(super) fn trade_count(&self) -> u32 {
        if !self.successful {
            return 0;
        }
        let atoms = self.operation_results().flat_map(|result| result.children(Part::Atom));
        let moved = |atom: &Node| atom.children(Part::AtomAmount).any(|n| n.bytes() != [0; 8]);
        count(atoms.filter(moved).count())
    }

    fn source_account(&self) -> Result<Address, XdrError> {
        if self.envelope.tag()? == EnvelopeType::TxV0 as i32 {
            return self.body.array_at(0).map(Address::Account);
        }
        Ok(muxed_account(self.body, 0)?.0)
    }

    fn fee_account(&self) -> Result<Option<Address>, XdrError> {
        if self.envelope.tag()? != EnvelopeType::TxFeeBump as i32 {
            return Ok(None);
        }
        Ok(Some(muxed_account(self.envelope, 4)?.0))
    }
}

/// The account that a `MuxedAccount` stands for, and where the value ends.
fn muxed_account(node: Node, at: usize) -> Result<(Address, usize), XdrError> {
    let is_muxed = node.i32_at(at)? == CryptoKeyType::MuxedEd25519 as i32;
    let key_at = at + if is_muxed { 12 } else { 4 };
    Ok((Address::Account(node.array_at(key_at)?), key_at + 32))
}

/// An operation's own source, if it has one, and where it ends.
fn own_source(operation: Node) -> Result<Option<(Address, usize)>, XdrError> {
    (operation.tag()? == 1).then(|| muxed_account(operation, 4)).transpose()
}

fn body_at(operation: Node) -> Result<usize, XdrError> {
    Ok(own_source(operation)?.map_or(4, |(_, end)| end))
}

impl<'a> Extraction<'a> {
    pub(super) fn transaction_row(
        &self,
        tx: &AppliedTx<'a>,
        set: &CheckedTxSet,
        call: Option<ProvenCall<'a>>,
    ) -> Result<TransactionRow, CheckFailure> {
        let fee_account = tx.fee_account()?;
        let refund = fee_account.map(|payer| self.unreported_refund(tx, payer)).transpose()?;
        let code = xdr::transaction_result_code_name(tx.pair.i32_at(CODE_AT)?);
        Ok(TransactionRow {
            ledger: self.header.sequence,
            tx_index: tx.index,
            tx_hash: tx.hash,
            inner_tx_hash: fee_account.map(|_| self.inner_hash(tx)),
            source_account: tx.source_account()?,
            fee_account,
            successful: tx.successful,
            result_code: code.unwrap_or_default().into(),
            fee_charged: tx.pair.i64_at(FEE_AT)?.saturating_sub(refund.unwrap_or(0)),
            op_count: count(tx.operation_count()),
            tx_set_offset: set.offset_of(tx.envelope),
            envelope_xdr: self.share(tx.envelope),
            result_xdr: self.meta.slice_ref(tx.pair.bytes_from(FEE_AT)?),
            return_value_xdr: call.as_ref().map(|call| self.share(call.return_value)),
            original_events_xdr: call.and_then(|call| call.original_events),
        })
    }

    pub(super) fn add_operations(
        &self,
        tx: &AppliedTx<'a>,
        rows: &mut Vec<OperationRow>,
    ) -> Result<(), CheckFailure> {
        let tx_source = tx.source_account()?;
        let mut results = tx.operation_results();
        for (operation, op_index) in tx.body.children(Part::Operation).zip(0..) {
            let body_at = body_at(operation)?;
            let op_type = xdr::operation_type_name(operation.i32_at(body_at)?);
            rows.push(OperationRow {
                ledger: self.header.sequence,
                tx_index: tx.index,
                op_index,
                op_type: op_type.unwrap_or_default().into(),
                source_account: own_source(operation)?.map_or(tx_source, |(source, _)| source),
                successful: tx.successful,
                body_xdr: self.meta.slice_ref(operation.bytes_from(body_at)?),
                result_xdr: results.next().map(|result| self.share(result)),
            });
        }
        Ok(())
    }

    /// Computed, because a fee bump that fails early has no inner result to read it from.
    fn inner_hash(&self, tx: &AppliedTx) -> Hash {
        let tag = (EnvelopeType::Tx as i32).to_be_bytes();
        Hash::of([&self.network.id().0, &tag[..], tx.body.bytes()])
    }

    /// Protocol 20 left a Soroban fee bump's refund out of `feeCharged`.
    fn unreported_refund(&self, tx: &AppliedTx, payer: Address) -> Result<i64, CheckFailure> {
        if self.header.applied_protocol != 20 || !tx.is_soroban() {
            return Ok(0);
        }
        let mut refund = 0_i64;
        for change in tx.meta.children(Part::ChangesAfter).flat_map(|c| c.children(Part::Change)) {
            let (entry, sign) = match xdr::decode(change.bytes(), self.limits)? {
                LedgerEntryChange::State(entry) => (entry, -1),
                LedgerEntryChange::Updated(entry) => (entry, 1),
                _ => continue,
            };
            if let LedgerEntryData::Account(account) = entry.data
                && Address::from(&account.account_id) == payer
            {
                refund = refund.saturating_add(account.balance.saturating_mul(sign));
            }
        }
        Ok(refund)
    }
}
