//! The tree of a ledger's parts, as the walk recorded it.

use std::ops::Range;

use super::{
    XdrError,
    generated::{Part, ledger_close_meta},
    walker::{Malformed, Walker},
};
use crate::Limits;

/// One part. Its descendants follow it directly in the list of spans.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) part: Part,
    pub(super) start: u32,
    pub(super) end: u32,
    pub(super) descendants: u32,
}

/// A well-formed `LedgerCloseMeta` and where its parts lie.
pub(crate) struct Outline<'a> {
    ledger: &'a [u8],
    spans: Vec<Span>,
}

impl<'a> Outline<'a> {
    /// Walks the ledger that `bytes` begins with.
    pub(crate) fn of_ledger(bytes: &'a [u8], limits: &Limits) -> Result<Self, XdrError> {
        let allowed = limits.ledger_bytes.min(u32::MAX as usize).min(bytes.len());
        let mut walker = Walker::new(&bytes[..allowed], limits);
        let outcome = ledger_close_meta(&mut walker);
        let offset = walker.offset();
        match outcome {
            Ok(()) => Ok(Self { ledger: &bytes[..offset], spans: walker.spans }),
            Err(Malformed::Truncated) if allowed < bytes.len() => {
                Err(XdrError { fault: Malformed::TooLarge, offset })
            }
            Err(fault) => Err(XdrError { fault, offset }),
        }
    }

    /// Walks `bytes`, which must be one ledger and nothing more.
    pub(crate) fn of_whole_ledger(bytes: &'a [u8], limits: &Limits) -> Result<Self, XdrError> {
        let outline = Self::of_ledger(bytes, limits)?;
        if outline.len() < bytes.len() {
            return Err(XdrError { fault: Malformed::Trailing, offset: outline.len() });
        }
        Ok(outline)
    }

    pub(crate) fn len(&self) -> usize {
        self.ledger.len()
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node { ledger: self.ledger, start: 0, end: self.len(), below: &self.spans }
    }

    pub(crate) fn child(&self, part: Part) -> Result<Node<'_>, XdrError> {
        self.root().child(part)
    }
}

/// One part of a ledger, with the parts inside it.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    ledger: &'a [u8],
    start: usize,
    end: usize,
    below: &'a [Span],
}

impl<'a> Node<'a> {
    /// Where the part lies in its ledger.
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.ledger[self.range()]
    }

    /// The parts of one kind that lie in this one and in no other part between.
    pub(crate) fn children(self, part: Part) -> impl Iterator<Item = Self> {
        let mut rest = self.below;
        std::iter::from_fn(move || {
            loop {
                let (span, following) = rest.split_first()?;
                let (below, siblings) = following.split_at_checked(span.descendants as usize)?;
                rest = siblings;
                if span.part == part {
                    let (start, end) = (span.start as usize, span.end as usize);
                    return Some(Self { ledger: self.ledger, start, end, below });
                }
            }
        })
    }

    pub(crate) fn find(self, part: Part) -> Option<Self> {
        self.children(part).next()
    }

    pub(crate) fn child(self, part: Part) -> Result<Self, XdrError> {
        self.find(part).ok_or(XdrError { fault: Malformed::Missing(part), offset: self.start })
    }

    /// The bytes from `offset` on.
    pub(crate) fn bytes_from(self, offset: usize) -> Result<&'a [u8], XdrError> {
        self.bytes().get(offset..).ok_or(self.truncated())
    }

    pub(crate) fn array_at<const N: usize>(self, offset: usize) -> Result<[u8; N], XdrError> {
        self.bytes_from(offset)?.first_chunk().copied().ok_or(self.truncated())
    }

    pub(crate) fn i32_at(self, offset: usize) -> Result<i32, XdrError> {
        self.array_at(offset).map(i32::from_be_bytes)
    }

    pub(crate) fn i64_at(self, offset: usize) -> Result<i64, XdrError> {
        self.array_at(offset).map(i64::from_be_bytes)
    }

    /// The first word: a union's arm, or an option's flag.
    pub(crate) fn tag(self) -> Result<i32, XdrError> {
        self.i32_at(0)
    }

    fn truncated(self) -> XdrError {
        XdrError { fault: Malformed::Truncated, offset: self.end }
    }
}
