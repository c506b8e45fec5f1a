//! One event of a draft, before it has its view.

use std::{cmp::Reverse, collections::BTreeSet};

use stellar_xdr::ScVal;

use super::{
    infer::{self, member},
    names::{Names, mend},
    seen::{Sighting, Sightings},
};
use crate::{
    Hash,
    decoder::{
        shape::{Case, Pattern, Shape},
        value,
    },
    project::DeclaredEvent,
};

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// As the spec or the topics have it.
    pub(super) name: Vec<u8>,
    /// A tuple.
    pub(super) topics: Pattern,
    pub(super) body: Pattern,
    pub(super) origin: Origin,
    pub(super) sightings: Sightings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Spec {
        builds: Vec<Hash>,
        doc: String,
        flaws: Vec<String>,
    },
    TokenStandard,
    Seen,
    /// Seen under the topics of one of the spec's events, which it does not fit.
    Stray,
    Declared,
}

/// How much an event must have to fit a layout.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Strictness {
    literals: usize,
    required_keys: usize,
    keys: usize,
    untyped_fields: Reverse<usize>,
}

impl From<&Shape> for Layout {
    fn from(shape: &Shape) -> Self {
        Self {
            name: shape.kind.as_bytes().to_vec(),
            topics: shape.topics.clone(),
            body: shape.body.clone(),
            origin: Origin::Declared,
            sightings: Sightings::default(),
        }
    }
}

impl Layout {
    /// Makes a field of each topic, and of each part of the body, that is not one yet.
    pub(super) fn new(name: &[u8], topics: Vec<Pattern>, body: Pattern, origin: Origin) -> Self {
        let parts = topics.iter().chain([&body]).flat_map(Pattern::parts);
        let mut names: Names = parts.filter_map(|part| Some(part.as_field()?.0)).collect();
        let mut field = |wanted: &str, pattern: Pattern| {
            let is_named = pattern.parts().iter().any(|part| part.as_field().is_some());
            if is_named || pattern.is_literal() || pattern == Pattern::Skip {
                return pattern;
            }
            Pattern::Field(names.take(wanted).into(), pattern.into())
        };
        let mut numbered = |prefix: &str, items: Vec<Pattern>| {
            let items = items.into_iter().enumerate();
            let items = items.map(|(index, item)| field(&format!("{prefix}_{index}"), item));
            Pattern::Tuple(items.collect(), None)
        };
        let topics = numbered("topic", topics);
        let body = match body {
            Pattern::Literal(ScVal::Void) => body,
            Pattern::Tuple(items, None) => numbered("data", items),
            Pattern::Struct(members) => {
                let member = |(key, pattern): Case<Pattern>| {
                    let pattern = field(&mend(key.as_bytes(), "field"), pattern);
                    (key, pattern)
                };
                Pattern::Struct(members.into_iter().map(member).collect())
            }
            _ => field("data", body),
        };
        Self { name: name.to_vec(), topics, body, origin, sightings: Sightings::default() }
    }

    pub(super) fn declare(&self, kind: &str) -> DeclaredEvent {
        DeclaredEvent {
            name: kind.to_owned(),
            topics: self.topics.items_text(),
            body: self.body.to_string(),
            announces: None,
            recursive: false,
        }
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &Pattern)> {
        [&self.topics, &self.body]
            .into_iter()
            .flat_map(Pattern::parts)
            .filter_map(Pattern::as_field)
    }

    /// The texts that its topics start with.
    pub(super) fn prefix(&self) -> Vec<&[u8]> {
        prefix(&self.topics)
    }

    /// Whether the event fits, and each key of its body is a field.
    pub(super) fn has_all_of(&self, Sighting { topics, body, .. }: &Sighting) -> bool {
        let has_all_keys = match (&self.body, body) {
            (Pattern::Struct(members), ScVal::Map(Some(entries))) => entries
                .iter()
                .all(|entry| members.iter().any(|(key, _)| value::is_text(&entry.key, key))),
            _ => true,
        };
        self.topics.fits(topics) && self.body.fits(body) && has_all_keys
    }

    /// Takes in another build's version of this event, if they differ at most in a Map's keys. Apart,
    /// the first would fit the other's events too, and leave their further keys out of the view.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        if (&self.name, &self.topics) != (&other.name, &other.topics) {
            return false;
        }
        let body = match (&self.body, &other.body) {
            (Pattern::Struct(ours), Pattern::Struct(theirs)) => with_keys_of(ours, theirs),
            (ours, theirs) => (ours == theirs).then(|| ours.clone()),
        };
        let Some(body) = body else { return false };
        self.body = body;
        if let (Origin::Spec { builds, .. }, Origin::Spec { builds: more, .. }) =
            (&mut self.origin, &other.origin)
        {
            builds.extend(more);
            builds.dedup();
        }
        true
    }

    /// An event that strays from its description keeps the names there, and so shares that view.
    pub(super) fn named_like(mut self, described: &[Self]) -> Self {
        let is_alike = |it: &&Self| !it.prefix().is_empty() && it.prefix() == self.prefix();
        let Some(like) = described.iter().find(is_alike) else { return self };
        self.name.clone_from(&like.name);
        if matches!(like.origin, Origin::Spec { .. }) {
            self.origin = Origin::Stray;
        }
        let taken: Vec<_> = self.fields().map(|(name, _)| name.to_owned()).collect();
        if let Pattern::Tuple(topics, _) = &mut self.topics {
            for (ours, theirs) in topics.iter_mut().zip(like.topics.items()) {
                if let (Pattern::Field(name, _), Pattern::Field(theirs, _)) = (ours, theirs)
                    && !taken.iter().any(|it| **it == **theirs)
                {
                    name.clone_from(theirs);
                }
            }
        }
        self
    }

    /// Whether each event of the other fits this one too, as far as that is plain to see.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let covers_body = match (unnamed(&self.body), unnamed(&other.body)) {
            (Pattern::Struct(wide), Pattern::Struct(narrow)) => {
                wide.iter().all(|(key, pattern)| {
                    let given = member(&narrow, key).cloned().unwrap_or(Pattern::VOID);
                    infer::choices(given)
                        .iter()
                        .all(|it| infer::choices(pattern.clone()).contains(it))
                })
            }
            (wide, narrow) => wide == narrow,
        };
        covers_body && unnamed(&self.topics) == unnamed(&other.topics)
    }

    pub(super) fn strictness(&self) -> Strictness {
        let members: &[_] = if let Pattern::Struct(members) = &self.body { members } else { &[] };
        Strictness {
            literals: self.prefix().len(),
            required_keys: members.iter().filter(|(_, it)| !it.fits(&ScVal::Void)).count(),
            keys: members.len(),
            untyped_fields: Reverse(self.fields().filter(|(_, it)| **it == Pattern::ANY).count()),
        }
    }
}

pub(super) fn prefix(topics: &Pattern) -> Vec<&[u8]> {
    topics.items().iter().map_while(Pattern::literal).collect()
}

/// The first layout that fits takes an event, so of those with one first topic the strictest comes
/// first, and those with none come last.
pub(super) fn sort(events: &mut [(String, Layout)]) {
    let first = |layout: &Layout| layout.prefix().first().map(|it| it.to_vec());
    let order: Vec<_> = events.iter().filter_map(|(_, layout)| first(layout)).collect();
    events.sort_by_cached_key(|(_, layout)| {
        let first = first(layout);
        let group = order.iter().position(|it| Some(it) == first.as_ref());
        (group.unwrap_or(usize::MAX), Reverse(layout.strictness()))
    });
}

/// `None` if a key has two types, or two keys have one name.
fn with_keys_of(ours: &[Case<Pattern>], theirs: &[Case<Pattern>]) -> Option<Pattern> {
    let added = theirs.iter().filter(|(key, _)| member(ours, key).is_none());
    let mut names = BTreeSet::new();
    let mut merged = Vec::new();
    for (key, field) in ours.iter().chain(added) {
        let (name, pattern) = field.as_field().filter(|(name, _)| names.insert(*name))?;
        let in_each = [ours, theirs].map(|members| member(members, key).map(unnamed));
        let optional = infer::optional(pattern.clone());
        if in_each.iter().flatten().any(|it| infer::optional(it.clone()) != optional) {
            return None;
        }
        let pattern = if in_each[0] == in_each[1] { pattern.clone() } else { optional };
        merged.push((key.clone(), Pattern::Field(name.into(), pattern.into())));
    }
    Some(Pattern::Struct(merged))
}

fn unnamed(pattern: &Pattern) -> Pattern {
    match pattern {
        Pattern::Field(_, inner) => Pattern::clone(inner),
        Pattern::Tuple(items, rest) => {
            Pattern::Tuple(items.iter().map(unnamed).collect(), rest.clone())
        }
        Pattern::Struct(members) => {
            Pattern::Struct(members.iter().map(|(key, it)| (key.clone(), unnamed(it))).collect())
        }
        _ => pattern.clone(),
    }
}
