//! Declared shapes: how every source, built-in or a user's, turns events and calls into fields.
//!
//! `docs/declared-sources.md` describes the patterns, and [`table`] the built-in sources' files.

mod display;
mod fields;
pub(crate) mod parse;
mod pattern;
mod spell;
mod table;

use std::collections::BTreeSet;

use stellar_xdr::ScVal;

pub use self::{fields::EXTRA, parse::ShapeError};
pub(crate) use self::{
    fields::Fields,
    pattern::{Case, Pattern, Scalar},
};
use super::DecodeError;
use crate::{
    served::ServedTable,
    table::{Label, labels},
};

/// The kind of a declared source's events that none of its shapes names.
pub(crate) const UNNAMED: &str = "unnamed";
/// A kind becomes part of a view's name, and Postgres cuts a longer name short without an error.
pub(crate) const MAX_SQL_NAME: usize = 63;

/// One layout of an event or a call.
#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// The roles of the contracts that it can come from.
    pub(crate) roles: Vec<String>,
    pub(crate) via: Via,
    pub(crate) kind: Label,
    pub(crate) checked: CheckedAgainst,
    pub(crate) handling: Handling,
    pub(crate) admits: Option<Admits>,
    /// The topics and the body, as they were written.
    pub(crate) text: (String, String),
    pub(crate) topics: Pattern,
    pub(crate) body: Pattern,
    /// Fields that the source's decoder works out.
    adds: Pattern,
}

/// A call is read like an event: its function is the one topic, and its arguments are the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Via {
    Event,
    Call,
}

/// What becomes of an event that has a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handling {
    /// A row of `protocol_events`.
    Recorded,
    /// Some fields of a row that several events make together.
    Piece,
    /// Rows of another table only.
    Fills(ServedTable),
    /// A row of `protocol_events` with no view: whatever a declared source did not name.
    Unnamed,
    Ignored,
}

/// The contract that a creation event announces.
#[derive(Clone, Debug)]
pub(crate) struct Admits {
    pub(crate) role: String,
    pub(crate) contract: String,
    /// The fields that hold its tokens, singly or as lists.
    pub(crate) tokens: Vec<String>,
}

impl Shape {
    /// An event that is recorded and admits no one.
    pub(crate) fn new(
        kind: &str,
        roles: &[&str],
        topics: &str,
        body: &str,
    ) -> Result<Self, ShapeError> {
        let shape = Self {
            roles: roles.iter().map(ToString::to_string).collect(),
            via: Via::Event,
            kind: kind.to_owned().into(),
            checked: CheckedAgainst::Specification,
            handling: Handling::Recorded,
            admits: None,
            text: (topics.to_owned(), body.to_owned()),
            topics: parse::items(topics)?,
            body: parse::pattern(body)?,
            adds: Pattern::Skip,
        };
        let mut names = BTreeSet::new();
        if let Some((name, _)) = shape.fields().into_iter().find(|(name, _)| !names.insert(*name)) {
            return Err(ShapeError::new(format!("the field {name} is named twice")));
        }
        if shape.repeats() > 1 {
            return Err(ShapeError::new("`each` can be used once in an event"));
        }
        Ok(shape)
    }

    pub(crate) fn admitting(self, admits: Admits) -> Result<Self, ShapeError> {
        let name = admits.contract.as_str();
        let has = |scalar| self.fields().contains(&(name, &Pattern::Scalar(scalar)));
        if !has(Scalar::Contract) && !has(Scalar::Address) {
            return Err(ShapeError::new(format!(
                "there is no field `{name}: contract` or `{name}: address`"
            )));
        }
        if self.repeats() > 0 {
            return Err(ShapeError::new("an event that announces a contract cannot use `each`"));
        }
        Ok(Self { admits: Some(admits), ..self })
    }

    /// Each field's name and type.
    pub(crate) fn fields(&self) -> Vec<(&str, &Pattern)> {
        let parts = [&self.topics, &self.body, &self.adds].into_iter().flat_map(Pattern::parts);
        parts.filter_map(Pattern::as_field).collect()
    }

    fn repeats(&self) -> usize {
        let parts = [&self.topics, &self.body].into_iter().flat_map(Pattern::parts);
        parts.filter(|part| matches!(part, Pattern::Each(_))).count()
    }

    /// The fields of each row, if the event has this shape.
    fn read(&self, topics: &ScVal, body: &ScVal) -> Option<Result<Vec<Fields>, DecodeError>> {
        self.fits(topics, body).then(|| Fields::rows([(&self.topics, topics), (&self.body, body)]))
    }

    pub(crate) fn fits(&self, topics: &ScVal, body: &ScVal) -> bool {
        self.topics.fits(topics) && self.body.fits(body)
    }

    /// Whether an event with this first topic could have this shape.
    pub(crate) fn may_start_with(&self, topic: &str) -> bool {
        self.via == Via::Event && self.topics.may_start_with(topic)
    }

    /// Whether fitting this shape suggests that an emitter belongs to the protocol. A token's
    /// `transfer` does not, nor does a body of any type.
    fn is_distinctive(&self) -> bool {
        let of_tokens =
            ["transfer", "mint", "burn"].iter().any(|name| self.topics.starts_with(name));
        matches!(self.handling, Handling::Recorded | Handling::Piece | Handling::Fills(_))
            && !(of_tokens && self.topics.items().len() > 1)
            && self.body.as_field().is_none_or(|(_, body)| *body != Pattern::ANY)
    }
}

/// All the shapes of one source. The first that fits is taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shapes(pub(crate) Vec<Shape>);

impl Shapes {
    pub(crate) fn read(
        &self,
        (role, via): (&str, Via),
        topics: &ScVal,
        body: &ScVal,
    ) -> Option<(&Shape, Result<Vec<Fields>, DecodeError>)> {
        self.of(role, via)
            .filter(|shape| {
                shape.handling != Handling::Unnamed || !self.declares(role, via, topics)
            })
            .find_map(|shape| Some((shape, shape.read(topics, body)?)))
    }

    pub(crate) fn roles(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|shape| shape.roles.clone()).collect()
    }

    /// The roles whose events announce contracts.
    pub(crate) fn announcing_roles(&self) -> BTreeSet<&String> {
        self.0.iter().filter(|shape| shape.admits.is_some()).flat_map(|it| &it.roles).collect()
    }

    /// The shapes that give rows of contracts that a factory announces.
    pub(crate) fn of_announced(&self) -> Vec<&Shape> {
        let announced = self.0.iter().filter_map(|shape| Some(&shape.admits.as_ref()?.role));
        let announced: BTreeSet<_> = announced.collect();
        let gives_rows = self.0.iter().filter(|shape| shape.handling != Handling::Ignored);
        gives_rows.filter(|shape| shape.roles.iter().any(|it| announced.contains(it))).collect()
    }

    /// Whether some shape has the same literal topics, even if its other parts do not fit.
    pub(crate) fn declares(&self, role: &str, via: Via, topics: &ScVal) -> bool {
        self.of(role, via).any(|shape| shape.topics.has_literals_of(topics))
    }

    /// Whether an event with this first topic is worth decoding.
    pub(crate) fn may_start_with(&self, topic: &str) -> bool {
        self.0.iter().any(|shape| shape.may_start_with(topic))
    }

    /// Whether a role has an event with this first topic.
    pub(crate) fn starts_with(&self, role: &str, topic: &str) -> bool {
        self.of(role, Via::Event).any(|shape| shape.topics.starts_with(topic))
    }

    /// The distinctive shapes that an event fits, whoever emitted it.
    pub(crate) fn distinctive_matches<'a>(
        &'a self,
        topics: &'a ScVal,
        body: &'a ScVal,
    ) -> impl Iterator<Item = &'a Shape> {
        let fits = |shape: &&Shape| shape.fits(topics, body);
        self.0.iter().filter(fits).filter(|shape| shape.via == Via::Event && shape.is_distinctive())
    }

    pub(crate) fn of<'a>(&'a self, role: &str, via: Via) -> impl Iterator<Item = &'a Shape> {
        self.0.iter().filter(move |shape| shape.via == via && shape.roles.iter().any(|r| r == role))
    }
}

labels! {
    /// What a shape was checked against.
    CheckedAgainst {
        Mainnet = "mainnet",
        /// A specification, a contract's source or a description, and no real bytes.
        Specification = "spec",
    }
}
