use std::{borrow::Cow, fmt, ops::Deref};

use bytes::Bytes;
use serde_json::Value;

use super::{Cell, Kind};
use crate::{Address, Amount, ContractId, Hash, LedgerSeq, Timestamp};

/// A type that a column can have.
pub trait Field: Sized {
    const KIND: Kind;
    const NULLABLE: bool = false;

    fn cell(&self) -> Cell<'_>;

    fn from_cell(cell: &Cell) -> Option<Self>;
}

/// Text with few distinct values, such as the name of an operation's type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label(Cow<'static, str>);

impl From<&'static str> for Label {
    fn from(text: &'static str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Label {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Deref for Label {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

macro_rules! fields {
    ($($type:ty: $kind:ident, |$this:ident| $to:expr, $from:pat => $value:expr;)*) => {$(
        impl Field for $type {
            const KIND: Kind = Kind::$kind;

            #[inline]
            fn cell(&self) -> Cell<'_> {
                let $this = self;
                $to
            }

            #[inline]
            fn from_cell(cell: &Cell) -> Option<Self> {
                if let $from = cell { Some($value) } else { None }
            }
        }
    )*};
}

fields! {
    bool: Bool, |it| Cell::Bool(*it), Cell::Bool(it) => *it;
    u32: Number, |it| Cell::Number(*it), Cell::Number(it) => *it;
    LedgerSeq: Number, |it| Cell::Number(it.0), Cell::Number(it) => LedgerSeq(*it);
    i64: Fee, |it| Cell::Fee(*it), Cell::Fee(it) => *it;
    Amount: Amount, |it| Cell::Amount(*it), Cell::Amount(it) => *it;
    Timestamp: Time, |it| Cell::Time(*it), Cell::Time(it) => *it;
    Hash: Hash, |it| Cell::Hash(*it), Cell::Hash(it) => *it;
    Bytes: Xdr, |it| Cell::Xdr(Cow::Borrowed(it)), Cell::Xdr(it) => Bytes::clone(it);
    Address: Address, |it| Cell::Address(*it), Cell::Address(it) => *it;
    ContractId: Address, |it| Cell::Address((*it).into()), Cell::Address(it) => it.contract()?;
    String: Text, |it| Cell::Text(it), Cell::Text(it) => (*it).to_owned();
    Label: Label, |it| Cell::Text(it), Cell::Text(it) => (*it).to_owned().into();
    Value: Json, |it| Cell::Json(it), Cell::Json(it) => (*it).clone();
}

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;
    const NULLABLE: bool = true;

    #[inline]
    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }

    #[inline]
    fn from_cell(cell: &Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            _ => T::from_cell(cell).map(Some),
        }
    }
}
