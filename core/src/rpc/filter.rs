//! The `filters` of `getEvents`.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use stellar_xdr::{ContractEventType, ScVal};

use super::Event;
use crate::{ContractId, Limits, xdr};

/// Of filters, and of the contracts and the lists of topics in each. These are Stellar RPC's limits.
const MAX_ALTERNATIVES: usize = 5;
const MAX_SEGMENTS: usize = 4;

/// An event passes if it matches any of them, or if there are none.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<EventFilter>")]
pub struct EventFilters(Vec<EventFilter>);

/// An event must match every list that is not empty.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Given")]
struct EventFilter {
    kinds: Vec<ContractEventType>,
    contracts: Vec<ContractId>,
    topics: Vec<TopicPattern>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a filter")]
struct Given {
    r#type: Option<String>,
    contract_ids: Option<Vec<ContractId>>,
    topics: Option<Vec<TopicPattern>>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct TopicPattern {
    /// An `SCVal` in XDR, or `None` for `*`.
    segments: Vec<Option<Vec<u8>>>,
    /// It ended in `**`.
    allows_more: bool,
}

impl EventFilters {
    /// The only contracts whose events can pass. `None` if any contract's can.
    pub fn contracts(&self) -> Option<BTreeSet<ContractId>> {
        let is_open = self.0.is_empty() || self.0.iter().any(|it| it.contracts.is_empty());
        (!is_open).then(|| self.0.iter().flat_map(|it| &it.contracts).copied().collect())
    }

    pub(super) fn admit_contract(&self, contract: Option<ContractId>) -> bool {
        any_or_none(&self.0, |filter| filter.admits_contract(contract))
    }

    pub(super) fn admit(&self, event: &Event) -> bool {
        any_or_none(&self.0, |filter| {
            filter.admits_contract(event.contract)
                && any_or_none(&filter.kinds, |kind| *kind == event.kind)
                && any_or_none(&filter.topics, |pattern| pattern.matches(event))
        })
    }
}

impl EventFilter {
    fn admits_contract(&self, contract: Option<ContractId>) -> bool {
        any_or_none(&self.contracts, |it| Some(*it) == contract)
    }
}

impl TopicPattern {
    fn matches(&self, Event { topics, .. }: &Event) -> bool {
        let extra = topics.len().checked_sub(self.segments.len());
        let mut pairs = self.segments.iter().zip(topics);
        extra.is_some_and(|extra| extra == 0 || self.allows_more)
            && pairs.all(|(segment, topic)| segment.as_ref().is_none_or(|it| it == topic))
    }
}

fn any_or_none<T>(alternatives: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    alternatives.is_empty() || alternatives.iter().any(matches)
}

fn bounded<T>(items: Vec<T>, what: &str) -> Result<Vec<T>, String> {
    if items.len() > MAX_ALTERNATIVES {
        return Err(format!("at most {MAX_ALTERNATIVES} {what} are allowed"));
    }
    Ok(items)
}

impl TryFrom<Vec<EventFilter>> for EventFilters {
    type Error = String;

    fn try_from(filters: Vec<EventFilter>) -> Result<Self, String> {
        bounded(filters, "filters").map(Self)
    }
}

impl TryFrom<Given> for EventFilter {
    type Error = String;

    fn try_from(given: Given) -> Result<Self, String> {
        let kind = |name| match name {
            "contract" => Ok(ContractEventType::Contract),
            "system" => Ok(ContractEventType::System),
            _ => Err("type must be contract, system, or both with a comma"),
        };
        let names = given.r#type.unwrap_or_default();
        Ok(Self {
            kinds: names.split_terminator(',').map(kind).collect::<Result<_, _>>()?,
            contracts: bounded(given.contract_ids.unwrap_or_default(), "contractIds")?,
            topics: bounded(given.topics.unwrap_or_default(), "lists of topics")?,
        })
    }
}

impl TryFrom<Vec<String>> for TopicPattern {
    type Error = String;

    fn try_from(mut given: Vec<String>) -> Result<Self, String> {
        let allows_more = given.pop_if(|last| last == "**").is_some();
        if given.len() > MAX_SEGMENTS || (given.is_empty() && !allows_more) {
            return Err(format!("a list of topics has 1 to {MAX_SEGMENTS} segments"));
        }
        let segments = given.iter().map(|text| segment(text)).collect::<Result<_, _>>()?;
        Ok(Self { segments, allows_more })
    }
}

fn segment(text: &str) -> Result<Option<Vec<u8>>, &'static str> {
    /// Within any thread's stack, whatever `max-xdr-depth` is.
    const LIMITS: Limits = Limits { ledger_bytes: usize::MAX, xdr_depth: 32 };
    let is_value = |bytes: &Vec<u8>| xdr::decode::<ScVal>(bytes, &LIMITS).is_ok();
    match text {
        "*" => Ok(None),
        "**" => Err("** can only end a list of topics"),
        _ => (BASE64_STANDARD.decode(text).ok().filter(is_value).map(Some))
            .ok_or("a segment must be *, ** or an ScVal in base64"),
    }
}
