//! Layouts from the events that no spec describes.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

use stellar_xdr::{ScVal, ScValType};

use super::{
    factory,
    infer::{self, generalise, generalise_body, pattern_of, unify},
    layout::{Layout, Origin},
    names::quotable,
};
use crate::{
    ContractId, LedgerSeq,
    decoder::{shape::Pattern, value},
};

/// A second topic with more values than this is data, such as an id.
const MAX_SECOND_NAMES: usize = 32;
/// Bounds memory, whatever the contracts emit.
const MAX_GROUPS: usize = 4_096;
/// A longer topic is data.
const MAX_NAME_BYTES: usize = 64;

/// One event.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub(super) ledger: LedgerSeq,
    pub(super) topics: ScVal,
    pub(super) body: ScVal,
    /// The other contracts that its operation created.
    pub(super) created: BTreeSet<ContractId>,
}

/// The events that had one layout.
#[derive(Clone, Debug, Default)]
pub(super) struct Sightings {
    pub(super) count: u64,
    /// Those that name a contract which their operation created.
    pub(super) creating: u64,
    pub(super) first: Option<Sighting>,
}

impl Sightings {
    pub(super) fn add(&mut self, sighting: Sighting) {
        let creating = factory::names_created(&sighting).into();
        self.merge(Self { count: 1, creating, first: Some(sighting) });
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.creating += other.creating;
        self.first = self.first.take().into_iter().chain(other.first).min_by_key(|it| it.ledger);
    }
}

/// Events that are surely of one layout.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    first: Option<ScVal>,
    topics: usize,
    second: Option<ScVal>,
    /// With its length, if it is a Vec.
    body: (ScValType, usize),
}

#[derive(Clone)]
struct Group {
    topics: Vec<Pattern>,
    body: Pattern,
    sightings: Sightings,
}

pub(super) struct Seen {
    /// The specs' structs and unions.
    types: Vec<Pattern>,
    groups: BTreeMap<Key, Group>,
    /// By first topic.
    second_names: BTreeMap<ScVal, BTreeSet<ScVal>>,
    is_overfull: bool,
}

impl Seen {
    pub(super) fn new(types: Vec<Pattern>) -> Self {
        Self { types, groups: BTreeMap::new(), second_names: BTreeMap::new(), is_overfull: false }
    }

    pub(super) fn add(&mut self, sighting: Sighting) {
        if self.groups.len() >= MAX_GROUPS {
            self.is_overfull = true;
            return;
        }
        let key = self.key(&sighting);
        let topics = value::items(&sighting.topics).iter();
        let mut group = Group {
            topics: topics.map(|topic| pattern_of(topic, &self.types)).collect(),
            body: pattern_of(&sighting.body, &self.types),
            sightings: Sightings::default(),
        };
        group.sightings.add(sighting);
        let known = self.groups.remove(&key);
        self.groups.insert(key, known.into_iter().fold(group, |new, known| known.with(new)));
    }

    fn key(&mut self, Sighting { topics, body, .. }: &Sighting) -> Key {
        let topics = value::items(topics);
        let name = |index| topics.get(index).filter(|it| can_be_name(it)).cloned();
        let first = name(0);
        let second = first.clone().zip(name(1)).and_then(|(first, second)| {
            let known = self.second_names.entry(first).or_default();
            (known.contains(&second)
                || (known.len() <= MAX_SECOND_NAMES && known.insert(second.clone())))
            .then_some(second)
        });
        let length = value::items(body).len().min(infer::MAX_TUPLE_ITEMS + 1);
        Key { first, topics: topics.len(), second, body: (body.discriminant(), length) }
    }

    pub(super) fn layouts(&mut self) -> Result<Vec<Layout>, String> {
        if self.is_overfull {
            return Err(format!("its events have over {MAX_GROUPS} shapes: give a shorter range"));
        }
        let groups = take(&mut self.groups);
        let mut merged = BTreeMap::<_, Vec<Group>>::new();
        for (key, group) in &groups {
            let second = key.second.clone().filter(|_| self.has_named_seconds(key, &groups));
            let prefix: Vec<_> = key.first.clone().into_iter().chain(second).collect();
            let alike = merged.entry((prefix, key.topics)).or_default();
            let same = alike.iter().position(|it| infer::merge(&it.body, &group.body).is_some());
            match same {
                Some(index) => alike[index] = alike[index].clone().with(group.clone()),
                None => alike.push(group.clone()),
            }
        }
        let layouts = merged.into_iter().flat_map(|((prefix, _), groups)| {
            groups.into_iter().map(move |group| group.layout(&prefix))
        });
        Ok(layouts.collect())
    }

    /// Whether second topics tell events apart, as in `'POOL', 'swap'`, or are data, as in
    /// `'price', 'BTC'`. A value that was not seen fits only the latter, so doubt falls that way.
    fn has_named_seconds(&self, key: &Key, groups: &BTreeMap<Key, Group>) -> bool {
        let Some((first, seconds)) =
            key.first.as_ref().and_then(|it| self.second_names.get_key_value(it))
        else {
            return false;
        };
        if seconds.len() > MAX_SECOND_NAMES {
            return false;
        }
        let outline = |second: &ScVal| {
            let own = groups.range(Key::lowest(first)..);
            let own = own.take_while(|(it, _)| it.first == key.first);
            let own = own.filter(|(it, _)| it.second.as_ref() == Some(second));
            own.map(|(it, group)| (it.topics, outline(&group.body))).collect::<BTreeSet<_>>()
        };
        let outlines: BTreeSet<_> = seconds.iter().map(outline).collect();
        outlines.len() > 1 || (is_namespace(first) && !seconds.iter().any(is_namespace))
    }
}

impl Key {
    fn lowest(first: &ScVal) -> Self {
        Self { first: Some(first.clone()), topics: 0, second: None, body: (ScValType::Bool, 0) }
    }
}

/// What tells one body from another, and is the same for lists of any length.
fn outline(body: &Pattern) -> String {
    match generalise(body.clone()) {
        Pattern::List(_) => String::new(),
        Pattern::Tuple(items, _) if items.is_empty() => String::new(),
        Pattern::Struct(members) => members.iter().flat_map(|(key, _)| [&**key, ","]).collect(),
        other => other.to_string(),
    }
}

impl Group {
    fn with(mut self, other: Self) -> Self {
        let topics = self.topics.into_iter().zip(other.topics);
        self.sightings.merge(other.sightings);
        Self {
            topics: topics.map(|(ours, theirs)| unify(ours, theirs)).collect(),
            body: unify(self.body, other.body),
            sightings: self.sightings,
        }
    }

    fn layout(self, prefix: &[ScVal]) -> Layout {
        let words = match prefix {
            [first, second] if is_namespace(first) => vec![second],
            _ => prefix.iter().collect(),
        };
        let words: Vec<_> = words.into_iter().filter_map(value::text_bytes).collect();
        let literals = prefix.iter().cloned().map(Pattern::Literal);
        let topics = literals.chain(self.topics.into_iter().skip(prefix.len()).map(generalise));
        let body = generalise_body(self.body);
        let layout = Layout::new(&words.join(&b'_'), topics.collect(), body, Origin::Seen);
        Layout { sightings: self.sightings, ..layout }
    }
}

fn can_be_name(topic: &ScVal) -> bool {
    let quote = if matches!(topic, ScVal::Symbol(_)) { b'\'' } else { b'"' };
    let text = value::text_bytes(topic).and_then(|text| quotable(text, quote));
    text.is_some_and(|text| (1..=MAX_NAME_BYTES).contains(&text.len()))
}

/// Contracts name themselves with a capital, and their events without.
fn is_namespace(topic: &ScVal) -> bool {
    value::text_bytes(topic).and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase)
}
