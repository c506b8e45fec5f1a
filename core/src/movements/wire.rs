//! Reads an envelope and its result side by side, and only as far as movements need.
//!
//! Signatures, footprints, a call's arguments and a failed transaction's operations are most of the
//! bytes, and are never decoded.

use stellar_xdr::{
    self as wire, EnvelopeType, Error, Limited, MuxedAccount, OperationBody, OperationResult,
    OperationResultTr, OperationType, Preconditions, ReadXdr, TimeBounds,
    TransactionResultCode as Code, Uint256,
};

use super::{Memo, Transaction};
use crate::{Limits, Party, xdr};

type Reader<'a> = Limited<&'a [u8]>;

/// What concerns a transaction as a whole. Under a fee bump, only the payer and the fee are the
/// outer one's.
pub(super) struct Applied {
    pub(super) source: MuxedAccount,
    pub(super) sequence: i64,
    pub(super) memo: Option<Memo>,
    pub(super) payer: Party,
    pub(super) fee_charged: i64,
    pub(super) is_soroban_fee_bump: bool,
}

/// The operations of a successful transaction. A failed one has none.
pub(super) struct Operations<'a> {
    envelope: Reader<'a>,
    results: Reader<'a>,
    left: u32,
}

pub(super) struct Operation {
    pub(super) source: Option<MuxedAccount>,
    pub(super) kind: OperationType,
    /// `None` for a call.
    pub(super) body: Option<OperationBody>,
    pub(super) result: OperationResultTr,
}

impl Applied {
    pub(super) fn read<'a>(
        tx: &Transaction<'a>,
        limits: &Limits,
    ) -> Result<(Self, Operations<'a>), Error> {
        let mut envelope = xdr::reader(tx.envelope, limits);
        let mut version: EnvelopeType = read(&mut envelope)?;
        let mut fee_source = None;
        if version == EnvelopeType::TxFeeBump {
            let (payer, _bid): (MuxedAccount, i64) = (read(&mut envelope)?, read(&mut envelope)?);
            fee_source = Some(payer);
            version = read(&mut envelope)?;
        }
        let source = match version {
            EnvelopeType::TxV0 => MuxedAccount::Ed25519(read::<Uint256>(&mut envelope)?),
            EnvelopeType::Tx => read(&mut envelope)?,
            _ => return Err(Error::Invalid),
        };
        let (_bid, sequence): (u32, i64) = (read(&mut envelope)?, read(&mut envelope)?);
        if version == EnvelopeType::TxV0 {
            read::<Option<TimeBounds>>(&mut envelope)?;
        } else {
            read::<Preconditions>(&mut envelope)?;
        }
        let memo = Memo::of_transaction(&read(&mut envelope)?);
        let count: u32 = read(&mut envelope)?;

        let mut results = xdr::reader(tx.result, limits);
        let fee_charged = read(&mut results)?;
        let successful = is_success(&mut results)?;
        if successful && read::<u32>(&mut results)? != count {
            return Err(Error::Invalid);
        }
        let applied = Self {
            payer: fee_source.as_ref().unwrap_or(&source).into(),
            is_soroban_fee_bump: fee_source.is_some()
                && starts_with_soroban(envelope.inner, limits),
            source,
            sequence,
            memo,
            fee_charged,
        };
        Ok((applied, Operations { envelope, results, left: if successful { count } else { 0 } }))
    }
}

impl Iterator for Operations<'_> {
    type Item = Result<Operation, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(self.operation())
    }
}

impl Operations<'_> {
    fn operation(&mut self) -> Result<Operation, Error> {
        let source = read(&mut self.envelope)?;
        let tag = self.envelope.inner.first_chunk().ok_or(Error::Invalid)?;
        let kind = OperationType::try_from(i32::from_be_bytes(*tag))?;
        let is_call = kind == OperationType::InvokeHostFunction;
        // On a real network a call is alone in its transaction, so nothing lies behind its body.
        let body = if is_call && self.left == 0 { None } else { Some(read(&mut self.envelope)?) };
        let OperationResult::OpInner(result) = read(&mut self.results)? else {
            return Err(Error::Invalid);
        };
        Ok(Operation { source, kind, body: body.filter(|_| !is_call), result })
    }
}

/// Reads up to the list of operations' results.
fn is_success(results: &mut Reader) -> Result<bool, Error> {
    let mut code: Code = read(results)?;
    if code == Code::TxFeeBumpInnerSuccess {
        let (_hash, _inner_fee): (wire::Hash, i64) = (read(results)?, read(results)?);
        code = read(results)?;
    }
    Ok(code == Code::TxSuccess)
}

fn starts_with_soroban(operations: &[u8], limits: &Limits) -> bool {
    use OperationType::{ExtendFootprintTtl, InvokeHostFunction, RestoreFootprint};
    let mut reader = xdr::reader(operations, limits);
    let kind = read::<Option<MuxedAccount>>(&mut reader).and_then(|_| read(&mut reader));
    matches!(kind, Ok(InvokeHostFunction | ExtendFootprintTtl | RestoreFootprint))
}

fn read<T: ReadXdr>(reader: &mut Reader) -> Result<T, Error> {
    T::read_xdr(reader)
}
