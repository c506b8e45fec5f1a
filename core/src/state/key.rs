//! The order of a bucket's records, read in place.
//!
//! stellar-core compares keys field by field, which is not the order of their XDR: numbers may be
//! signed, and a string's or a list's length comes last. So each key is rewritten as bytes that
//! compare as its fields do.

use stellar_xdr::{LedgerEntryType, ScValType};

use super::RecordError;
use crate::Limits;

type Step<T = ()> = Result<T, RecordError>;

const HASH: usize = 32;
/// With its type.
const ACCOUNT: usize = 36;
/// `ContractCodeEntryV1`: two extension points and ten counts.
const CODE_COSTS: usize = 48;

/// Compares as stellar-core compares the `LedgerKey` that it was read from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SortKey(pub(super) Vec<u8>);

/// What a key is read from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// `LedgerKey`.
    Key,
    /// `LedgerEntry`.
    Entry,
}

impl SortKey {
    /// Reuses this one's memory. It reads nothing beyond the key's fields.
    pub(super) fn read(
        &mut self,
        holder: Holder,
        xdr: &[u8],
        limits: &Limits,
    ) -> Step<LedgerEntryType> {
        self.0.clear();
        KeyReader { rest: xdr, out: &mut self.0, levels_left: limits.xdr_depth }.key(holder)
    }
}

struct KeyReader<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    levels_left: u32,
}

impl<'a> KeyReader<'a> {
    fn key(&mut self, holder: Holder) -> Step<LedgerEntryType> {
        use LedgerEntryType as Type;
        let is_entry = holder == Holder::Entry;
        if is_entry {
            self.take(4)?;
        }
        let entry_type = Type::try_from(self.tag()?).map_err(|_| RecordError::UnknownKind)?;
        match entry_type {
            Type::Account | Type::ClaimableBalance => self.copy(ACCOUNT)?,
            Type::Trustline => {
                self.copy(ACCOUNT)?;
                self.arm(&[0, 4 + ACCOUNT, 12 + ACCOUNT, HASH])?;
            }
            Type::Offer => {
                self.copy(ACCOUNT)?;
                self.signed(8)?;
            }
            Type::Data => {
                self.copy(ACCOUNT)?;
                self.string()?;
            }
            Type::LiquidityPool | Type::Ttl => self.copy(HASH)?,
            Type::ContractData => {
                if is_entry {
                    self.take(4)?;
                }
                self.address()?;
                self.value()?;
                self.copy(4)?;
            }
            Type::ContractCode => {
                if is_entry && self.word()? != 0 {
                    self.take(CODE_COSTS)?;
                }
                self.copy(HASH)?;
            }
            Type::ConfigSetting => self.copy(4)?,
        }
        Ok(entry_type)
    }

    fn value(&mut self) -> Step {
        use ScValType as Type;
        self.levels_left = self.levels_left.checked_sub(1).ok_or(RecordError::TooDeep)?;
        match Type::try_from(self.tag()?).map_err(|_| RecordError::UnknownKind)? {
            Type::Void | Type::LedgerKeyContractInstance => {}
            Type::Bool | Type::U32 => self.copy(4)?,
            Type::Error | Type::U64 | Type::Timepoint | Type::Duration => self.copy(8)?,
            Type::U128 => self.copy(16)?,
            Type::U256 => self.copy(32)?,
            Type::I32 => self.signed(4)?,
            Type::I64 | Type::LedgerKeyNonce => self.signed(8)?,
            Type::I128 => self.signed(16)?,
            Type::I256 => self.signed(32)?,
            Type::Bytes | Type::String | Type::Symbol | Type::ExecutableTag => self.string()?,
            Type::Vec => self.optional_list(1)?,
            Type::Map => self.optional_list(2)?,
            Type::Address => self.address()?,
            Type::ContractInstance => {
                self.executable()?;
                self.optional_list(2)?;
            }
        }
        self.levels_left += 1;
        Ok(())
    }

    fn address(&mut self) -> Step {
        self.arm(&[ACCOUNT, HASH, 8 + HASH, 4 + HASH, HASH, 8 + HASH])
    }

    fn executable(&mut self) -> Step {
        match self.tag()? {
            0 => self.copy(HASH),
            1 => Ok(()),
            2 => self.address().and_then(|()| self.string()),
            _ => Err(RecordError::UnknownKind),
        }
    }

    /// A list that goes on sorts after one that ends.
    fn optional_list(&mut self, values_per_item: u32) -> Step {
        if self.tag()? == 0 {
            return Ok(());
        }
        for _ in 0..self.word()? {
            self.out.push(1);
            (0..values_per_item).try_for_each(|_| self.value())?;
        }
        self.out.push(0);
        Ok(())
    }

    /// Two zeros end it, so a zero within it is followed by a one.
    fn string(&mut self) -> Step {
        let len = self.word()? as usize;
        let bytes = self.take(len)?;
        self.take(len.wrapping_neg() % 4)?;
        for piece in bytes.split_inclusive(|byte| *byte == 0) {
            self.out.extend_from_slice(piece);
            if piece.ends_with(&[0]) {
                self.out.push(1);
            }
        }
        self.out.extend_from_slice(&[0, 0]);
        Ok(())
    }

    /// A union whose arms have these sizes, and are in the order of their bytes.
    fn arm(&mut self, sizes: &[usize]) -> Step {
        let size = usize::try_from(self.tag()?).ok().and_then(|tag| sizes.get(tag));
        self.copy(*size.ok_or(RecordError::UnknownKind)?)
    }

    fn tag(&mut self) -> Step<i32> {
        let tag = u8::try_from(self.word()?).map_err(|_| RecordError::UnknownKind)?;
        self.out.push(tag);
        Ok(tag.into())
    }

    fn signed(&mut self, size: usize) -> Step {
        let sign = self.out.len();
        self.copy(size)?;
        self.out[sign] ^= 0x80;
        Ok(())
    }

    fn copy(&mut self, size: usize) -> Step {
        let bytes = self.take(size)?;
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn word(&mut self) -> Step<u32> {
        let (word, rest) = self.rest.split_first_chunk().ok_or(RecordError::Truncated)?;
        self.rest = rest;
        Ok(u32::from_be_bytes(*word))
    }

    fn take(&mut self, size: usize) -> Step<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(size).ok_or(RecordError::Truncated)?;
        self.rest = rest;
        Ok(taken)
    }
}
