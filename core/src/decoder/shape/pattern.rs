//! What a contract value must look like.

use std::sync::Arc;

use stellar_xdr::{ScAddress, ScMap, ScVal};

use crate::{Limits, decoder::value, xdr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// `_`
    Skip,
    /// `'symbol'`, `"string"` or `()`
    Literal(ScVal),
    Scalar(Scalar),
    /// `pattern?`
    Optional(Box<Self>),
    /// `[item]`
    List(Box<Self>),
    /// `{key => value}`
    Dictionary(Box<(Self, Self)>),
    /// `(item, item, ...rest)`
    Tuple(Vec<Self>, Option<Box<Self>>),
    /// `{key: pattern, key: pattern}`
    Struct(Vec<(Arc<str>, Self)>),
    /// `name: pattern`
    Field(Arc<str>, Box<Self>),
    /// `each item`
    Each(Box<Self>),
    /// `xdr pattern`
    Packed(Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Any,
    Address,
    Contract,
    Bool,
    U32,
    I32,
    U64,
    I64,
    U128,
    I128,
    U256,
    I256,
    Bytes,
    Bytes32,
    String,
    Symbol,
}

impl Scalar {
    pub(super) const NAMED: [(&str, Self); 16] = [
        ("any", Self::Any),
        ("address", Self::Address),
        ("contract", Self::Contract),
        ("bool", Self::Bool),
        ("u32", Self::U32),
        ("i32", Self::I32),
        ("u64", Self::U64),
        ("i64", Self::I64),
        ("u128", Self::U128),
        ("i128", Self::I128),
        ("u256", Self::U256),
        ("i256", Self::I256),
        ("bytes", Self::Bytes),
        ("bytes32", Self::Bytes32),
        ("string", Self::String),
        ("symbol", Self::Symbol),
    ];

    fn fits(self, value: &ScVal) -> bool {
        match (self, value) {
            (Self::Bytes32, ScVal::Bytes(bytes)) => bytes.len() == 32,
            (Self::Any, _)
            | (Self::Address, ScVal::Address(_))
            | (Self::Contract, ScVal::Address(ScAddress::Contract(_)))
            | (Self::Bool, ScVal::Bool(_))
            | (Self::U32, ScVal::U32(_))
            | (Self::I32, ScVal::I32(_))
            | (Self::U64, ScVal::U64(_) | ScVal::Timepoint(_) | ScVal::Duration(_))
            | (Self::I64, ScVal::I64(_))
            | (Self::U128, ScVal::U128(_))
            | (Self::I128, ScVal::I128(_))
            | (Self::U256, ScVal::U256(_))
            | (Self::I256, ScVal::I256(_))
            | (Self::Bytes, ScVal::Bytes(_))
            | (Self::String, ScVal::String(_))
            | (Self::Symbol, ScVal::Symbol(_)) => true,
            _ => false,
        }
    }
}

impl Pattern {
    pub(super) fn fits(&self, value: &ScVal) -> bool {
        match (self, value) {
            (Self::Skip, _) | (Self::Optional(_), ScVal::Void) => true,
            (Self::Literal(literal), _) => literal == value,
            (Self::Scalar(scalar), _) => scalar.fits(value),
            (Self::Optional(inner) | Self::Field(_, inner), _) => inner.fits(value),
            (Self::List(item) | Self::Each(item), ScVal::Vec(Some(items))) => {
                items.iter().all(|value| item.fits(value))
            }
            (Self::Dictionary(entry), ScVal::Map(Some(map))) => {
                map.iter().all(|found| entry.0.fits(&found.key) && entry.1.fits(&found.val))
            }
            (Self::Tuple(patterns, rest), ScVal::Vec(Some(items))) => {
                items.split_at_checked(patterns.len()).is_some_and(|(head, tail)| {
                    patterns.iter().zip(head).all(|(pattern, value)| pattern.fits(value))
                        && tail.iter().all(|value| rest.as_ref().is_some_and(|it| it.takes(value)))
                })
            }
            (Self::Struct(members), ScVal::Map(Some(map))) => {
                members.iter().all(|(key, pattern)| pattern.fits(member(map, key)))
            }
            (Self::Packed(inner), _) => unpack(value).is_some_and(|value| inner.fits(&value)),
            _ => false,
        }
    }

    /// Whether the rest of a tuple, which is `_` or a named list, can hold an item.
    fn takes(&self, value: &ScVal) -> bool {
        match self.as_field() {
            Some((_, Self::List(item))) => item.fits(value),
            _ => true,
        }
    }

    /// The pattern and those inside it, down to the fields.
    pub(super) fn parts(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Optional(inner) | Self::Each(inner) | Self::Packed(inner) => vec![inner],
            Self::Tuple(items, rest) => items.iter().chain(rest.as_deref()).collect(),
            Self::Struct(members) => members.iter().map(|(_, pattern)| pattern).collect(),
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::parts)).collect()
    }

    pub(super) fn as_field(&self) -> Option<(&str, &Self)> {
        match self {
            Self::Field(name, pattern) => Some((name, pattern)),
            _ => None,
        }
    }

    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::Tuple(items, _) => items,
            _ => &[],
        }
    }

    /// The text of a symbol or string literal.
    pub(super) fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(literal) => value::text_bytes(literal),
            _ => None,
        }
    }

    pub(super) fn starts_with(&self, topic: &str) -> bool {
        self.items().first().and_then(Self::literal) == Some(topic.as_bytes())
    }

    /// The lake leaves a topic empty unless it is short and printable.
    pub(super) fn may_start_with(&self, topic: &str) -> bool {
        let first = self.items().first().and_then(Self::literal);
        topic.is_empty() || first.is_none_or(|literal| literal == topic.as_bytes())
    }

    pub(super) fn has_literals_of(&self, topics: &ScVal) -> bool {
        let literals = self.items().iter().enumerate().filter(|(_, it)| it.literal().is_some());
        let mut literals = literals.peekable();
        literals.peek().is_some()
            && literals.all(|(index, literal)| {
                value::items(topics).get(index).is_some_and(|topic| literal.fits(topic))
            })
    }
}

/// A struct's member. One that is absent reads as Void.
pub(super) fn member<'a>(map: &'a ScMap, key: &str) -> &'a ScVal {
    value::entry(map, key).unwrap_or(&ScVal::Void)
}

pub(super) fn unpack(value: &ScVal) -> Option<ScVal> {
    // No contract nests a packed value this deep, and the stack that is left is unknown.
    const DEPTH: u32 = 32;
    let ScVal::Bytes(bytes) = value else {
        return None;
    };
    xdr::decode(bytes, &Limits { xdr_depth: DEPTH, ..Limits::default() }).ok()
}
