//! Layouts from the events that no spec describes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use stellar_xdr::{ScSymbol, ScVal, ScValType};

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
    /// The specs' structs.
    types: Vec<Pattern>,
    groups: BTreeMap<Key, Group>,
    /// By first topic.
    second_names: BTreeMap<ScVal, BTreeSet<ScVal>>,
    /// The first topics that are known to be followed by a name.
    pub(super) namespaces: BTreeSet<Vec<u8>>,
    is_overfull: bool,
}

/// What tells one event's layout from another's, whatever its lists' lengths.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Outline {
    Vec,
    Keys(Vec<Arc<str>>),
    Other(String),
}

impl Seen {
    pub(super) fn new(types: Vec<Pattern>) -> Self {
        Self {
            types,
            groups: BTreeMap::new(),
            second_names: BTreeMap::new(),
            namespaces: BTreeSet::new(),
            is_overfull: false,
        }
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
            // One too many shows that they are data, and further ones need no groups of their own.
            if known.len() <= MAX_SECOND_NAMES {
                known.insert(second.clone());
            }
            known.contains(&second).then_some(second)
        });
        let length = value::items(body).len().min(infer::MAX_TUPLE_ITEMS + 1);
        Key { first, topics: topics.len(), second, body: (body.discriminant(), length) }
    }

    pub(super) fn layouts(&self) -> Result<Vec<Layout>, String> {
        if self.is_overfull {
            return Err(format!("its events have over {MAX_GROUPS} shapes: give a shorter range"));
        }
        let mut namespaces = self.second_names.iter().collect::<BTreeMap<_, _>>();
        namespaces.retain(|first, seconds| self.are_names(first, seconds));
        let mut merged = BTreeMap::<_, Vec<Group>>::new();
        for (key, group) in &self.groups {
            let is_named = key.first.as_ref().is_some_and(|first| namespaces.contains_key(first));
            let second = if is_named { key.second.clone() } else { None };
            let prefix: Vec<_> = key.first.clone().into_iter().chain(second).collect();
            let alike = merged.entry((prefix, key.topics)).or_default();
            let same = alike.iter().position(|it| infer::merge(&it.body, &group.body).is_some());
            match same {
                Some(index) => alike[index] = alike[index].clone().with(group.clone()),
                None => alike.push(group.clone()),
            }
        }
        let layouts = merged.into_iter().flat_map(|((prefix, _), groups)| {
            groups.into_iter().map(move |group| group.layout(&prefix, &self.types))
        });
        Ok(layouts.collect())
    }

    /// Whether second topics tell events apart, as in `'POOL', 'swap'`, or are data, as in
    /// `'price', 'BTC'`. A value that was not seen fits only the latter, so doubt falls that way.
    fn are_names(&self, first: &ScVal, seconds: &BTreeSet<ScVal>) -> bool {
        if self.namespaces.contains(text(first)) {
            return true;
        } else if seconds.len() > MAX_SECOND_NAMES || seconds.iter().any(is_like_an_id) {
            return false;
        }
        let mut outlines = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, group) in self.groups.iter().filter(|(key, _)| key.first.as_ref() == Some(first))
        {
            if let Some((second, outline)) = key.second.as_ref().zip(Outline::of(&group.body)) {
                outlines.entry(second).or_default().insert((key.topics, outline));
            }
        }
        let differ = outlines.values().collect::<BTreeSet<_>>().len() > 1;
        differ || (has_capital(first) && !seconds.iter().any(has_capital))
    }
}

impl Outline {
    /// `None` for Void, which any layout's optional body can be.
    fn of(body: &Pattern) -> Option<Self> {
        Some(match generalise(body.clone(), &[]) {
            Pattern::Literal(ScVal::Void) => return None,
            Pattern::List(_) => Self::Vec,
            Pattern::Struct(members) => {
                Self::Keys(members.into_iter().map(|(key, _)| key).collect())
            }
            other => Self::Other(other.to_string()),
        })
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

    fn layout(self, prefix: &[ScVal], types: &[Pattern]) -> Layout {
        let words: Vec<_> = prefix.iter().map(text).collect();
        let others = self.topics.into_iter().skip(prefix.len()).map(|it| generalise(it, types));
        let topics = prefix.iter().map(literal).chain(others);
        let body = generalise_body(self.body, types);
        let layout = Layout::new(&words.join(&b'_'), topics.collect(), body, Origin::Seen);
        Layout { sightings: self.sightings, ..layout }
    }
}

fn can_be_name(topic: &ScVal) -> bool {
    let quote = if matches!(topic, ScVal::Symbol(_)) { b'\'' } else { b'"' };
    let text = value::text_bytes(topic).and_then(|text| quotable(text, quote));
    text.is_some_and(|text| (1..=MAX_NAME_BYTES).contains(&text.len()))
}

/// A String is written as `text`, where it can be, since TOML has its own use for double quotes.
fn literal(name: &ScVal) -> Pattern {
    let as_symbol = quotable(text(name), b'\'').and_then(|text| text.try_into().ok());
    match (name, as_symbol) {
        (ScVal::String(_), Some(symbol)) => Pattern::text(ScSymbol(symbol)),
        _ => Pattern::Literal(name.clone()),
    }
}

fn text(name: &ScVal) -> &[u8] {
    value::text_bytes(name).unwrap_or_default()
}

/// Contracts name themselves with a capital, and their events without.
fn has_capital(name: &ScVal) -> bool {
    text(name).first().is_some_and(u8::is_ascii_uppercase)
}

/// A name starts with a letter, and has at most a digit, as in `token0`.
fn is_like_an_id(name: &ScVal) -> bool {
    let digits = text(name).iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 1 || !text(name).first().is_some_and(u8::is_ascii_alphabetic)
}
