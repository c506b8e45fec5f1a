//! The bounds-checked steps that the generated walk is made of.

use super::{generated::Part, outline::Span};
use crate::Limits;

/// Why and where bytes are not the XDR that they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} at byte {offset}")]
pub struct XdrError {
    pub(super) fault: Malformed,
    pub(super) offset: usize,
}

impl XdrError {
    /// Whether more bytes could have made the value whole.
    pub fn is_truncated(&self) -> bool {
        self.fault == Malformed::Truncated
    }

    /// Whether a newer protocol could have given the bytes a meaning.
    pub fn is_unknown_tag(&self) -> bool {
        matches!(self.fault, Malformed::UnknownTag(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("the data ends early")]
    Truncated,
    #[error("stray bytes follow the ledger")]
    Trailing,
    #[error("an unknown kind of {0}")]
    UnknownTag(&'static str),
    #[error("a flag that is neither 0 nor 1")]
    BadFlag,
    #[error("a length above its maximum")]
    TooLong,
    #[error("padding that is not zero")]
    BadPadding,
    #[error("nesting beyond the limit max-xdr-depth")]
    TooDeep,
    #[error("a ledger beyond the limit max-ledger-bytes")]
    TooLarge,
    #[error("a missing {0:?}")]
    Missing(Part),
}

pub(super) type Step<T = ()> = Result<T, Malformed>;

pub(super) struct Walker<'a> {
    rest: &'a [u8],
    len: usize,
    levels_left: u32,
    pub(super) spans: Vec<Span>,
}

impl<'a> Walker<'a> {
    pub(super) fn new(bytes: &'a [u8], limits: &Limits) -> Self {
        // A busy ledger has a part for about every hundred bytes.
        let spans = Vec::with_capacity((bytes.len() / 64).min(1 << 15));
        Self { rest: bytes, len: bytes.len(), levels_left: limits.xdr_depth, spans }
    }

    #[inline]
    pub(super) fn offset(&self) -> usize {
        self.len - self.rest.len()
    }

    #[inline]
    pub(super) fn skip(&mut self, size: usize) -> Step {
        self.rest = self.rest.get(size..).ok_or(Malformed::Truncated)?;
        Ok(())
    }

    #[inline]
    pub(super) fn tag(&mut self) -> Step<i32> {
        let (word, rest) = self.rest.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        Ok(i32::from_be_bytes(*word))
    }

    /// Stricter than `stellar-xdr`, which reads any boolean other than 1 as false.
    #[inline]
    pub(super) fn flag(&mut self) -> Step<bool> {
        match self.tag()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(Malformed::BadFlag),
        }
    }

    #[inline]
    pub(super) fn count(&mut self, max: u32) -> Step<u32> {
        let count = self.tag()?.cast_unsigned();
        if count <= max { Ok(count) } else { Err(Malformed::TooLong) }
    }

    #[inline]
    pub(super) fn opaque(&mut self, max: u32) -> Step {
        let len = self.count(max)? as usize;
        self.skip(len)?;
        let (padding, rest) =
            self.rest.split_at_checked(len.wrapping_neg() % 4).ok_or(Malformed::Truncated)?;
        self.rest = rest;
        if padding.iter().all(|byte| *byte == 0) { Ok(()) } else { Err(Malformed::BadPadding) }
    }

    #[inline]
    pub(super) fn descend(&mut self) -> Step {
        self.levels_left = self.levels_left.checked_sub(1).ok_or(Malformed::TooDeep)?;
        Ok(())
    }

    #[inline]
    pub(super) fn ascend(&mut self) {
        self.levels_left += 1;
    }

    #[inline]
    pub(super) fn open(&mut self, part: Part) -> usize {
        let start = narrow(self.offset());
        self.spans.push(Span { part, start, end: start, descendants: 0 });
        self.spans.len() - 1
    }

    #[inline]
    pub(super) fn close(&mut self, index: usize) {
        let end = narrow(self.offset());
        let descendants = narrow(self.spans.len() - index - 1);
        if let Some(span) = self.spans.get_mut(index) {
            (span.end, span.descendants) = (end, descendants);
        }
    }
}

#[allow(clippy::cast_possible_truncation, reason = "a walk is given at most u32::MAX bytes")]
fn narrow(value: usize) -> u32 {
    value as u32
}
