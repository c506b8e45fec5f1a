//! Why an event fits none of its source's patterns, and the one that it would fit.

use std::fmt;

use stellar_xdr::{ScMapEntry, ScVal};

use super::{
    infer::{self, generalise_body, of_one, pattern_of},
    kinds::Kinds,
    layout::{Layout, Origin},
    names::word,
    seen::{Seen, Sighting},
    topics_and_body,
};
use crate::{
    Limits,
    decoder::{
        shape::{Case, Handling, Pattern, Shape, Via},
        value,
    },
    lake::EventRow,
    project::{DeclaredEvent, Projector, ShapeDescription},
    table::Json,
    text::counted,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    pub topics: Json,
    pub body: Json,
    /// Of the patterns with the event's literal topics, the one that differs least, and where.
    pub nearest: Option<(ShapeDescription, Vec<Difference>)>,
    /// What a declared source can add after its last event.
    pub addition: Option<DeclaredEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// A field's name, or else `topics` or `body`.
    pub place: String,
    pub expected: String,
    pub found: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "for {} it has {}, and the event {}", self.place, self.expected, self.found)
    }
}

impl Misfit {
    /// `None` if the event fits a pattern. Needs [`Limits::stack_bytes`] of stack.
    pub fn of(source: &Projector, role: &str, event: &EventRow, limits: &Limits) -> Option<Self> {
        let (topics, body) = topics_and_body(event, limits)?;
        let shapes =
            || source.shapes().of(role, Via::Event).filter(|it| it.handling != Handling::Unnamed);
        if shapes().any(|shape| shape.fits(&topics, &body)) {
            return None;
        }
        let alike = shapes().filter(|shape| shape.topics.has_literals_of(&topics));
        let nearest = alike.map(|shape| Adapted::new(shape, &topics, &body));
        let nearest = nearest.min_by_key(|it| it.differences.len());
        let diagnosis = nearest.as_ref().map(|it| (it.shape.into(), it.differences.clone()));
        let json = [&topics, &body].map(value::json);
        let event = Sighting { ledger: event.ledger, topics, body, created: [].into() };
        let addition = if source.is_declared() { addition(source, nearest, event) } else { None };
        let [topics, body] = json;
        Some(Self { topics, body, nearest: diagnosis, addition })
    }
}

/// The nearest pattern as it must be for the event, or else a pattern of the event's own.
fn addition(
    source: &Projector,
    nearest: Option<Adapted>,
    event: Sighting,
) -> Option<DeclaredEvent> {
    let kinds = || Kinds::new(source.name(), &[].into()).beside(source.shapes());
    let fits = |it: &DeclaredEvent| it.shape().is_ok_and(|it| it.fits(&event.topics, &event.body));
    nearest.map(|it| it.declare(&mut kinds())).filter(fits).or_else(|| {
        let mut seen = Seen::new(Vec::new());
        seen.add(event);
        let layout = seen.layouts().ok()?.pop()?;
        Some(layout.declare(&kinds().assign(&layout)))
    })
}

/// A shape, changed only where an event does not fit it.
struct Adapted<'a> {
    shape: &'a Shape,
    topics: Pattern,
    body: Pattern,
    differences: Vec<Difference>,
}

impl<'a> Adapted<'a> {
    fn new(shape: &'a Shape, topics: &ScVal, body: &ScVal) -> Self {
        let mut adapter = Adapter::default();
        let topics = adapter.adapt(&shape.topics, topics, "topics");
        let body = adapter.adapt(&shape.body, body, "body");
        Self { shape, topics, body, differences: adapter.differences }
    }

    fn declare(self, kinds: &mut Kinds) -> DeclaredEvent {
        let Self { shape, topics, body, .. } = self;
        let mut layout =
            Layout::new(shape.kind.as_bytes(), topics.items().to_vec(), body, Origin::Seen);
        if let (Pattern::Tuple(_, rest), Pattern::Tuple(_, kept)) = (&mut layout.topics, topics) {
            *rest = kept;
        }
        let plain = layout.declare(&kinds.assign(&layout));
        let announcing = DeclaredEvent {
            announces: shape.admits.as_ref().map(|it| it.contract.clone()),
            recursive: shape.admits.is_some() && shape.roles.len() > 1,
            ..plain.clone()
        };
        if announcing.shape().is_ok() { announcing } else { plain }
    }
}

#[derive(Default)]
struct Adapter {
    differences: Vec<Difference>,
}

impl Adapter {
    fn adapt(&mut self, pattern: &Pattern, value: &ScVal, place: &str) -> Pattern {
        match (pattern, value) {
            _ if pattern.fits(value) => pattern.clone(),
            (Pattern::Field(name, inner), _) => {
                Pattern::Field(name.clone(), self.adapt(inner, value, name).into())
            }
            (Pattern::Optional(inner), _) => infer::optional(self.adapt(inner, value, place)),
            (Pattern::Tuple(patterns, _), ScVal::Vec(Some(values))) => {
                let pairs = patterns.iter().zip(values.iter());
                let mut items: Vec<_> =
                    pairs.map(|(it, value)| self.adapt(it, value, place)).collect();
                if patterns.len() != values.len() {
                    self.differ(place, counted(patterns.len() as u64, "item"), values.len());
                }
                items.extend(values.iter().skip(patterns.len()).map(of_one));
                Pattern::Tuple(items, None)
            }
            (Pattern::Struct(members), ScVal::Map(Some(entries))) => {
                Pattern::Struct(self.members(members, entries))
            }
            (Pattern::Enum(cases), ScVal::U32(number)) => {
                self.differ(place, "other cases", number);
                Pattern::Enum(
                    [cases.clone(), vec![(format!("Case{number}").into(), *number)]].concat(),
                )
            }
            (Pattern::Union(cases), ScVal::Vec(Some(items)))
                if let [ScVal::Symbol(tag), values @ ..] = items.as_slice() =>
            {
                let case = (word(tag).into(), values.iter().map(of_one).collect());
                self.differ(place, "other cases", Pattern::Union(vec![case.clone()]));
                Pattern::Union([cases.clone(), vec![case]].concat())
            }
            _ => {
                let found = match place {
                    "body" => generalise_body(pattern_of(value, &[]), &[]),
                    _ => of_one(value),
                };
                self.differ(place, pattern, &found);
                found
            }
        }
    }

    fn members(&mut self, known: &[Case<Pattern>], entries: &[ScMapEntry]) -> Vec<Case<Pattern>> {
        let mut members = Vec::new();
        for (key, pattern) in known {
            match value::entry(entries, key) {
                Some(value) => members.push((key.clone(), self.adapt(pattern, value, key))),
                None if pattern.fits(&ScVal::Void) => members.push((key.clone(), pattern.clone())),
                None => {
                    self.differ(key, pattern.as_field().map_or(pattern, |it| it.1), "no such key");
                }
            }
        }
        for (key, value) in infer::members(entries).unwrap_or_default() {
            if known.iter().all(|(known, _)| **known != *key) {
                members.push((key.into(), of_one(value)));
            }
        }
        members
    }

    fn differ(&mut self, place: &str, expected: impl fmt::Display, found: impl fmt::Display) {
        let (expected, found) = (expected.to_string(), found.to_string());
        self.differences.push(Difference { place: place.to_owned(), expected, found });
    }
}
