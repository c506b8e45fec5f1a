//! What the source serves, from introspection.

use std::collections::BTreeMap;

use ledgerproof_verify::Finding;
use serde::Deserialize;

use super::{
    entity::Entity,
    field::{ID, Served},
    findings, names,
    query::HeadRoot,
    reply,
};
use crate::Error;

pub(crate) const INTROSPECTION: &str = "__schema { queryType { name } types { name fields { name \
    type { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name \
    ofType { kind name } } } } } } } } }";

/// Envio's own tables, in any version.
const BOOKKEEPING: &[&str] = &[
    "_meta",
    "chain_metadata",
    "dynamic_contract_registry",
    "end_of_block_range_scanned_data",
    "entity_history",
    "entity_history_filter",
    "event_sync_state",
    "persisted_state",
    "raw_events",
];

/// An entity's scalar fields by name, the id among them.
pub(crate) type Fields = BTreeMap<String, Served>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Catalogue {
    pub(crate) entities: BTreeMap<String, Fields>,
    pub(crate) head_root: Option<HeadRoot>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "__schema")]
    schema: Schema,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    query_type: Type,
    types: Vec<Type>,
}

#[derive(Deserialize)]
struct Type {
    name: String,
    fields: Option<Vec<Member>>,
}

#[derive(Deserialize)]
struct Member {
    name: String,
    #[serde(rename = "type")]
    of: Reference,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    kind: String,
    name: Option<String>,
    of_type: Option<Box<Reference>>,
}

impl Reference {
    /// How GraphQL spells the type, if what it wraps is of one of these kinds.
    fn spelled(&self, kinds: &[&str]) -> Option<String> {
        let inner = || self.of_type.as_ref()?.spelled(kinds);
        match self.kind.as_str() {
            "NON_NULL" => Some(format!("{}!", inner()?)),
            "LIST" => Some(format!("[{}]", inner()?)),
            kind => self.name.clone().filter(|_| kinds.contains(&kind)),
        }
    }
}

impl Catalogue {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Error> {
        let Schema { query_type, types } = reply::data::<Data>(body)?.schema;
        let types: BTreeMap<_, _> = types.into_iter().map(|it| (it.name, it.fields)).collect();
        let members = |name: &str| {
            let members = types.get(name).and_then(Option::as_ref).into_iter().flatten();
            members.filter(|member| names::is_graphql(&member.name))
        };
        let scalar = |member: &Member| {
            let served = Served(member.of.spelled(&["SCALAR", "ENUM"])?);
            served.is_well_formed().then(|| (member.name.clone(), served))
        };
        let lists_itself = |root: &&Member| {
            let listed = root.of.spelled(&["OBJECT"]).map(Served);
            listed.is_some_and(|it| it.shape() == format!("[{}]", root.name))
        };
        let mut entities: BTreeMap<String, Fields> = members(&query_type.name)
            .filter(lists_itself)
            .map(|root| (root.name.clone(), members(&root.name).filter_map(scalar).collect()))
            .collect();

        let has = |root: &str, field| entities.get(root).is_some_and(|it| it.contains_key(field));
        let head_root = if has("_meta", "progressBlock") {
            Some(HeadRoot::Meta)
        } else {
            has("chain_metadata", "latest_processed_block").then_some(HeadRoot::ChainMetadata)
        };
        entities.retain(|name, fields| fields.contains_key(ID) && !BOOKKEEPING.contains(&&**name));
        Ok(Self { entities, head_root })
    }

    /// Each way in which the source no longer serves the entity as the mirror knows it.
    pub(crate) fn drift(&self, entity: &Entity) -> Vec<Finding> {
        let Some(served) = self.entities.get(&entity.name) else {
            return vec![findings::entity_gone(entity)];
        };
        let known = entity.fields.iter().map(|field| (&*field.name, &field.served));
        let drifted = |(name, known): (&str, &Served)| {
            let Some(now) = served.get(name) else {
                return Some(findings::field_gone(entity, name));
            };
            let is_block = entity.block_field().is_some_and(|field| field.name == name);
            let has_changed = now.shape() != known.shape() || (is_block && !now.can_be_block());
            has_changed.then(|| findings::type_changed(entity, name, known, now))
        };
        known.chain([(ID, &entity.id_type)]).filter_map(drifted).collect()
    }

    /// The entity with every field that is served and not ignored.
    pub(crate) fn widen(&self, mut entity: Entity) -> Entity {
        let served = self.entities.get(&entity.name).into_iter().flatten();
        for (name, served) in served.filter(|(name, _)| *name != ID) {
            entity.adopt(name, served);
        }
        entity
    }
}
