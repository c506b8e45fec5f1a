//! What a contract value must look like.

use std::sync::Arc;

use stellar_xdr::{ScAddress, ScMap, ScString, ScSymbol, ScVal};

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
    /// `one | other`, or `text 'word'`
    Either(Vec<Self>),
    /// `enum(Name = 1, Other = 2)`
    Enum(Vec<Case<u32>>),
    /// `error(Name = 1, Other = 2)`
    Error(Vec<Case<u32>>),
    /// `union(Name, Other(value, value))`
    Union(Vec<Case<Vec<Self>>>),
    /// `[item]`
    List(Box<Self>),
    /// `{key => value}`
    Dictionary(Box<(Self, Self)>),
    /// `(item, item, ...rest)`, or `[]`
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

/// A name, and what it stands for.
pub(crate) type Case<T> = (Arc<str>, T);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    pub(crate) fn fits(self, value: &ScVal) -> bool {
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
    pub(crate) const VOID: Self = Self::Literal(ScVal::Void);
    pub(crate) const ANY: Self = Self::Scalar(Scalar::Any);

    /// Fits a Symbol, and a String of the same text.
    pub(crate) fn text(symbol: ScSymbol) -> Self {
        let string = symbol.as_slice().try_into().map(|it| ScVal::String(ScString(it)));
        let both = [ScVal::Symbol(symbol)].into_iter().chain(string);
        Self::Either(both.map(Self::Literal).collect())
    }

    pub(crate) fn fits(&self, value: &ScVal) -> bool {
        match (self, value) {
            (Self::Skip, _)
            | (Self::Optional(_), ScVal::Void)
            | (Self::Error(_), ScVal::Error(_)) => true,
            (Self::Either(choices), _) => choices.iter().any(|choice| choice.fits(value)),
            (Self::Enum(cases), ScVal::U32(number)) => name_of(cases, *number).is_some(),
            (Self::Union(cases), _) => union_case(cases, value).is_some(),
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

    /// For the rest of a tuple, which is `_` or a named list: the pattern of that list's items.
    pub(super) fn rest_item(&self) -> Option<&Self> {
        match self.as_field()? {
            (_, Self::List(item)) => Some(item),
            _ => None,
        }
    }

    /// Whether the rest of a tuple can hold an item.
    fn takes(&self, value: &ScVal) -> bool {
        self.rest_item().is_none_or(|item| item.fits(value))
    }

    /// The pattern and those inside it, down to the fields.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Optional(inner) | Self::Each(inner) | Self::Packed(inner) => vec![inner],
            Self::Tuple(items, rest) => items.iter().chain(rest.as_deref()).collect(),
            Self::Struct(members) => members.iter().map(|(_, pattern)| pattern).collect(),
            Self::Either(choices) => choices.iter().collect(),
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::parts)).collect()
    }

    pub(crate) fn as_field(&self) -> Option<(&str, &Self)> {
        match self {
            Self::Field(name, pattern) => Some((name, pattern)),
            _ => None,
        }
    }

    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::Tuple(items, _) => items,
            _ => &[],
        }
    }

    /// The text of a symbol or string literal, or of both.
    pub(crate) fn literal(&self) -> Option<&[u8]> {
        match self {
            Self::Literal(literal) => value::text_bytes(literal),
            Self::Either(choices) => {
                let text = choices.first()?.literal()?;
                choices.iter().all(|choice| choice.literal() == Some(text)).then_some(text)
            }
            _ => None,
        }
    }

    /// Whether it fits only texts that it spells out.
    pub(crate) fn is_literal(&self) -> bool {
        match self {
            Self::Either(choices) => choices.iter().all(Self::is_literal),
            _ => self.literal().is_some(),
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

    pub(crate) fn has_literals_of(&self, topics: &ScVal) -> bool {
        let literals = self.items().iter().enumerate().filter(|(_, it)| it.is_literal());
        let mut literals = literals.peekable();
        literals.peek().is_some()
            && literals.all(|(index, literal)| {
                value::items(topics).get(index).is_some_and(|topic| literal.fits(topic))
            })
    }
}

pub(super) fn name_of(cases: &[Case<u32>], number: u32) -> Option<&str> {
    cases.iter().find(|(_, it)| *it == number).map(|(name, _)| &**name)
}

/// The case that a value is of, and the values after its name.
pub(super) fn union_case<'a>(
    cases: &'a [Case<Vec<Pattern>>],
    value: &'a ScVal,
) -> Option<(&'a Case<Vec<Pattern>>, &'a [ScVal])> {
    let [ScVal::Symbol(tag), values @ ..] = value::items(value) else { return None };
    let case = cases.iter().find(|(name, patterns)| {
        name.as_bytes() == tag.as_slice()
            && patterns.len() == values.len()
            && patterns.iter().zip(values).all(|(pattern, value)| pattern.fits(value))
    })?;
    Some((case, values))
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
