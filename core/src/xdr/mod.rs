//! Reading XDR in place.
//!
//! One generated walk checks a whole ledger and records where its parts lie. Everything after that
//! reads the recorded outline, and decodes with `stellar-xdr` only the parts that it needs.

#[rustfmt::skip]
mod generated;
mod outline;
mod walker;

use stellar_xdr::{Limited, ReadXdr};

pub use self::walker::XdrError;
pub(crate) use self::{
    generated::{Part, ledger_entry_type_name, operation_type_name, transaction_result_code_name},
    outline::{Node, Outline},
};
use crate::{LedgerSeq, Limits};

/// Which ledger some bytes begin with, and where it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measured {
    pub ledger: LedgerSeq,
    pub len: usize,
}

/// Walks the `LedgerCloseMeta` at the start of `bytes`. Needs [`Limits::stack_bytes`] of stack.
pub fn measure_ledger(bytes: &[u8], limits: &Limits) -> Result<Measured, XdrError> {
    let outline = Outline::of_ledger(bytes, limits)?;
    let sequence = outline.child(Part::Header)?.child(Part::Sequence)?;
    Ok(Measured { ledger: LedgerSeq(sequence.tag()?.cast_unsigned()), len: outline.len() })
}

/// Decodes all of `bytes` with the full decoder, bounded so that it takes whatever the walker
/// takes and needs no more than [`Limits::stack_bytes`] of stack.
pub fn decode<T: ReadXdr>(bytes: &[u8], limits: &Limits) -> Result<T, stellar_xdr::Error> {
    let mut reader = reader(bytes, limits);
    let value = T::read_xdr(&mut reader)?;
    if reader.inner.is_empty() { Ok(value) } else { Err(stellar_xdr::Error::Invalid) }
}

/// For decoding one value after another from the start of `bytes`, within [`decode`]'s bounds.
pub(crate) fn reader<'a>(bytes: &'a [u8], limits: &Limits) -> Limited<&'a [u8]> {
    // The full decoder counts each option, list and wrapper on the way to a nested value.
    const STEPS_PER_LEVEL: u32 = 6;
    const STEPS_AROUND: u32 = 64;
    let depth = limits.xdr_depth.saturating_mul(STEPS_PER_LEVEL).saturating_add(STEPS_AROUND);
    Limited::new(bytes, stellar_xdr::Limits { depth, len: bytes.len() })
}
