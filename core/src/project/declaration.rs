//! Users' own sources: a `[sources.NAME]` table of `ledgerproof.toml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde::{Deserialize, Serialize};

use super::{ShapeError, View};
use crate::{
    ContractId, Hash,
    decoder::shape::{Admits, Handling, MAX_SQL_NAME, Shape, Shapes, UNNAMED},
    registry::{Member, Reason},
    served::ServedTable,
};

const FACTORY: &str = "factory";
const CONTRACT: &str = "contract";

/// Far below the 1,600 columns of a Postgres view.
pub(crate) const MAX_FIELDS: usize = 200;
/// Every event of a source's contracts is tried against each of its patterns.
pub(crate) const MAX_EVENTS: usize = 256;
const MAX_PATTERN_BYTES: usize = 64 << 10;
/// Postgres's prefix, and the served tier's other tables, whose names begin those of their
/// partitions and indexes.
const RESERVED: &[&str] = &[
    "assets",
    "candles",
    "changes",
    "contracts",
    "coverage",
    "dirty_candles",
    "dirty_prices",
    "exchange_candles",
    "exchange_conflicts",
    "exchange_gaps",
    "exchange_markets",
    "exchange_spans",
    "exchange_trades",
    "facts",
    "fee_bumps",
    "followed_buckets",
    "fx_rates",
    "latest_prices",
    "ledgers",
    "pg",
    "sources",
    "state_assets",
    "state_balances",
    "state_code",
    "state_contracts",
    "state_loads",
    "state_pools",
    "trusted_hashes",
    "unannotated",
    "undecoded",
    "verdict",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declaration {
    pub contracts: BTreeSet<ContractId>,
    /// Contracts whose creation events admit others.
    pub factories: BTreeSet<ContractId>,
    pub events: Vec<DeclaredEvent>,
    /// Whether it also reads what an asset's contract emits for classic operations.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub classic_events: bool,
    /// The hashes of the code that its contracts may run. With none it needs no audit.
    pub audited: BTreeSet<Hash>,
}

/// One shape. Several may have one name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredEvent {
    pub name: String,
    pub topics: String,
    pub body: String,
    /// For a factory's creation event: the field that holds the new contract.
    #[serde(default)]
    pub announces: Option<String>,
    /// Whether the source's other contracts are believed too when they emit this creation event.
    #[serde(default)]
    pub recursive: bool,
}

/// Why a declaration cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("[sources.{name}]: {why}", name = .name.escape_debug())]
pub struct DeclarationError {
    name: String,
    why: String,
}

impl DeclarationError {
    pub(crate) fn new(name: &str, why: impl Display) -> Self {
        Self { name: name.to_owned(), why: why.to_string() }
    }
}

impl Declaration {
    /// A contract that a later declaration leaves out, or an event that it changes or moves. The
    /// first shape that fits names an event, so only one added at the end can take no row's kind.
    pub fn dropped_by(&self, later: &Self) -> Option<String> {
        let contracts = self.contracts.difference(&later.contracts);
        if let Some(contract) = contracts.chain(self.factories.difference(&later.factories)).next()
        {
            return Some(format!("the contract {contract}"));
        }
        if self.classic_events && !later.classic_events {
            return Some("the classic events".to_owned());
        }
        let mut events = self.events.iter().enumerate();
        let (_, event) = events.find(|(place, event)| later.events.get(*place) != Some(event))?;
        Some(format!("the event {:?} as and where it was", event.name))
    }

    pub(crate) fn role_of(&self, contract: &ContractId) -> &'static str {
        if self.factories.contains(contract) { FACTORY } else { CONTRACT }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = Member> + '_ {
        let roles = [(CONTRACT, &self.contracts), (FACTORY, &self.factories)].into_iter();
        roles.flat_map(|(role, contracts)| {
            contracts.iter().map(move |contract| Member {
                contract: *contract,
                role: role.to_owned(),
                tokens: Vec::new(),
                reason: Reason::Added,
                parent: None,
            })
        })
    }

    pub(crate) fn shapes(&self, name: &str) -> Result<Shapes, DeclarationError> {
        self.checked_shapes(name).map_err(|why| DeclarationError::new(name, why))
    }

    fn checked_shapes(&self, name: &str) -> Result<Shapes, ShapeError> {
        check_name(name)?;
        self.check_size()?;
        let announcing = || self.events.iter().filter(|event| event.announces.is_some());
        if self.contracts.is_empty() && self.factories.is_empty() {
            return Err(ShapeError::new("it names no `contracts` and no `factories`"));
        } else if !self.factories.is_empty() && announcing().next().is_none() {
            return Err(ShapeError::new("it has `factories`, but no event `announces` a contract"));
        } else if self.factories.is_empty() && announcing().any(|event| !event.recursive) {
            return Err(ShapeError::new(
                "an event `announces` a contract, but it has no `factories`",
            ));
        }
        let in_event = |event: &DeclaredEvent| {
            event.shape().map_err(|why| ShapeError::new(format!("event {:?}: {why}", event.name)))
        };
        let mut shapes = Shapes(self.events.iter().map(in_event).collect::<Result<_, _>>()?);
        let mut unnamed = Shape::new(UNNAMED, &[FACTORY, CONTRACT], "...topics: any", "data: any")?;
        unnamed.handling = Handling::Unnamed;
        shapes.0.push(unnamed);
        check_field_counts(name, &shapes)?;
        View::all(name, &shapes).iter().try_for_each(check_view)?;
        Ok(shapes)
    }

    fn check_size(&self) -> Result<(), ShapeError> {
        let bytes: usize = self.events.iter().map(|it| it.topics.len() + it.body.len()).sum();
        if self.events.len() > MAX_EVENTS {
            return Err(ShapeError::new(format!("a source has at most {MAX_EVENTS} events")));
        } else if bytes > MAX_PATTERN_BYTES {
            return Err(ShapeError::new(format!(
                "a source's patterns take at most {MAX_PATTERN_BYTES} bytes, and these take {bytes}"
            )));
        }
        Ok(())
    }
}

impl DeclaredEvent {
    /// Its table of the settings file, ending with a line feed.
    pub fn to_toml(&self, source: &str) -> String {
        let texts = [("name", &self.name), ("topics", &self.topics), ("body", &self.body)];
        let texts = texts.into_iter().chain(self.announces.iter().map(|it| ("announces", it)));
        let values = texts.map(|(key, text)| (key, toml::Value::from(text.as_str())));
        let recursive = self.recursive.then_some(("recursive", toml::Value::Boolean(true)));
        let lines = values.chain(recursive).map(|(key, value)| format!("{key} = {value}\n"));
        [format!("[[sources.{source}.events]]\n")].into_iter().chain(lines).collect()
    }

    pub(crate) fn shape(&self) -> Result<Shape, ShapeError> {
        check_name(&self.name)?;
        if self.name == UNNAMED {
            return Err(ShapeError::new("that name is for the events that have no other"));
        } else if self.recursive && self.announces.is_none() {
            return Err(ShapeError::new("`recursive` needs `announces`"));
        }
        let is_for_factories = self.announces.is_some() && !self.recursive;
        let roles: &[_] = if is_for_factories { &[FACTORY] } else { &[FACTORY, CONTRACT] };
        let shape = Shape::new(&self.name, roles, &self.topics, &self.body)?;
        let Some(contract) = self.announces.clone() else { return Ok(shape) };
        shape.admitting(Admits { role: CONTRACT.to_owned(), contract, tokens: Vec::new() })
    }
}

fn check_name(name: &str) -> Result<(), ShapeError> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase());
    if starts_well && name.chars().all(is_plain) && name.len() <= MAX_SQL_NAME {
        return Ok(());
    }
    Err(ShapeError::new(
        "a name is a lower-case letter and then up to 62 such letters, digits or `_`",
    ))
}

fn check_view(view: &View) -> Result<(), ShapeError> {
    let name = &view.name;
    let begins_with = |prefix: &str| format!("{name}_").starts_with(&format!("{prefix}_"));
    let mut tables =
        ServedTable::ALL.iter().map(|table| table.name()).chain(RESERVED.iter().copied());
    if let Some(table) = tables.find(|table| begins_with(table)) {
        return Err(ShapeError::new(format!(
            "its view {name} would clash with the names of {table}"
        )));
    }
    let mut names = view.fields.iter().map(|field| &field.column).chain([name]);
    if let Some(long) = names.find(|name| name.len() > MAX_SQL_NAME) {
        return Err(ShapeError::new(format!("{long} is longer than {MAX_SQL_NAME} characters")));
    }
    Ok(())
}

/// Before the views are built, which takes long with many fields.
fn check_field_counts(source: &str, shapes: &Shapes) -> Result<(), ShapeError> {
    let mut by_kind = BTreeMap::<_, BTreeSet<_>>::new();
    for shape in &shapes.0 {
        let fields = by_kind.entry(&shape.kind).or_default();
        fields.extend(shape.fields().into_iter().map(|(name, _)| name));
        if fields.len() > MAX_FIELDS {
            let kind = &shape.kind;
            return Err(ShapeError::new(format!(
                "its view {source}_{kind} has more than {MAX_FIELDS} fields"
            )));
        }
    }
    Ok(())
}
