//! What the source serves, from introspection.

use std::collections::BTreeMap;

use ledgerproof_report::Finding;
use serde::Serialize;

use super::{
    config::MirrorConfig,
    entity::{Cursor, Entity},
    field::{GraphqlType, ID},
    findings,
    introspection::{Member, Schema},
    names,
    query::{HeadRoot, Root},
};
use crate::Error;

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
pub(crate) type Fields = BTreeMap<String, GraphqlType>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Catalogue {
    /// By the name of their type.
    pub(crate) entities: BTreeMap<String, EntityListing>,
    /// The lists that cannot be mirrored, and why.
    pub(crate) unusable: BTreeMap<String, String>,
    pub(crate) head_root: Option<HeadRoot>,
    /// The operator that tests for null.
    pub(crate) is_null: &'static str,
}

/// How the source serves one entity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntityListing {
    pub(crate) root: Root,
    pub(crate) fields: Fields,
    id_type: GraphqlType,
    pub(crate) key_field: Option<String>,
}

/// A list of rows that the source serves and the mirror does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub entity: String,
    pub why: String,
}

impl EntityListing {
    /// `lists` are the roots that give a list of the type.
    fn read(schema: &Schema, name: &str, lists: &[&Member]) -> Result<Self, String> {
        let scalar = |it: &Member| Some((it.name.clone(), it.served(&["SCALAR", "ENUM"])?));
        let fields: Fields = schema.members(name).filter_map(scalar).collect();
        let id_type = fields.get(ID).ok_or("it has no `id` field")?.clone();
        let key_field = key_field(schema, name, &fields)?;
        Ok(Self { root: root(name, lists)?, fields, id_type, key_field })
    }

    /// An entity through which to ask for ids alone.
    pub(crate) fn ids_only(&self, name: &str) -> Entity {
        Entity {
            name: name.to_owned(),
            table: names::snake_case(name),
            cursor: Cursor::None,
            rescan_seconds: None,
            deletable: false,
            id_type: self.id_type.clone(),
            key_field: None,
            fields: Vec::new(),
            ignored: Vec::new(),
        }
    }
}

/// The root that lists the whole table. An SQL function's lists some of it, and looks the same.
fn root(name: &str, lists: &[&Member]) -> Result<Root, String> {
    let pageable = |list: &&Member| {
        let filter_type = list.arg("where")?.served(&["INPUT_OBJECT"])?.shape();
        let is_camel_case = list.arg("orderBy").is_some();
        let has_order = is_camel_case || list.arg("order_by").is_some();
        (has_order && list.arg("limit").is_some() && list.arg("args").is_none()).then(|| Root {
            field: list.name.clone(),
            filter_type,
            is_camel_case,
        })
    };
    let mut roots: Vec<_> = lists.iter().filter_map(pageable).collect();
    let is_namesake = |root: &Root| names::snake_case(&root.field) == names::snake_case(name);
    if roots.iter().any(is_namesake) {
        roots.retain(is_namesake);
    }
    match <[Root; 1]>::try_from(roots) {
        Ok([only]) => Ok(only),
        Err(roots) if roots.is_empty() => {
            Err("no root lists it with `where`, `order_by` and `limit`".to_owned())
        }
        Err(_) => Err("several roots list it, and none is named after it".to_owned()),
    }
}

/// The rest of the primary key, which is what the root for a single row takes as arguments.
fn key_field(schema: &Schema, name: &str, fields: &Fields) -> Result<Option<String>, String> {
    let is_look_up = |root: &&Member| {
        root.served(&["OBJECT"]).is_some_and(|it| it.shape() == name)
            && !root.args.is_empty()
            && root.args.iter().all(|arg| fields.contains_key(&arg.name))
    };
    let Some(look_up) = schema.roots().find(is_look_up) else { return Ok(None) };
    let key: Vec<_> = look_up.args.iter().map(|arg| arg.name.as_str()).collect();
    match *key {
        [ID, other] | [other, ID] if fields.get(other).is_some_and(GraphqlType::can_be_block) => {
            Ok(Some(other.to_owned()))
        }
        [_, _, ..] if key.contains(&ID) => Err(format!(
            "its key is ({}), and an id may have one integer beside it",
            key.join(", ")
        )),
        // An id beside another key is often unique too. A walk notices if it is not.
        _ => Ok(None),
    }
}

impl Catalogue {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Error> {
        let schema = Schema::parse(body)?;
        let mut lists = BTreeMap::<String, Vec<&Member>>::new();
        for root in schema.roots() {
            let shape = root.served(&["OBJECT"]).map(|it| it.shape()).unwrap_or_default();
            let item = shape.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            if let Some(item) = item.filter(|item| names::is_graphql(item)) {
                lists.entry(item.to_owned()).or_default().push(root);
            }
        }
        let has = |root: &str, field: &str| {
            lists.contains_key(root) && schema.members(root).any(|it| it.name == field)
        };
        let head_root = if has("_meta", "progressBlock") {
            Some(HeadRoot::Meta)
        } else {
            has("chain_metadata", "latest_processed_block").then_some(HeadRoot::ChainMetadata)
        };
        let mut entities = BTreeMap::new();
        let mut unusable = BTreeMap::new();
        for (name, roots) in lists.iter().filter(|(name, _)| !BOOKKEEPING.contains(&name.as_str()))
        {
            match EntityListing::read(&schema, name, roots) {
                Ok(listing) => drop(entities.insert(name.clone(), listing)),
                Err(why) => drop(unusable.insert(name.clone(), why)),
            }
        }
        let is_null = if schema.has_input_field("_isNull") { "_isNull" } else { "_is_null" };
        Ok(Self { entities, unusable, head_root, is_null })
    }

    /// What is served, and is neither in the file nor under its `ignore`.
    pub(crate) fn left_out(&self, config: &MirrorConfig) -> Vec<LeftOut> {
        let unlisted = self.entities.keys().map(|name| (name, "the mirror file does not list it"));
        let all = unlisted.chain(self.unusable.iter().map(|(name, why)| (name, why.as_str())));
        let is_known = |name: &String| {
            config.settings.ignore.contains(name)
                || config.entities.iter().any(|it| it.name == *name)
        };
        all.filter(|(name, _)| !is_known(name))
            .map(|(name, why)| LeftOut { entity: name.clone(), why: why.to_owned() })
            .collect()
    }

    /// The entity under the key that the source gives it, unless it has a key field already.
    pub(crate) fn rekey(&self, mut entity: Entity) -> Entity {
        if let Some(EntityListing { fields, key_field: Some(name), .. }) =
            self.entities.get(&entity.name)
            && let Some(served) = fields.get(name)
        {
            entity.key_by(name, served);
        }
        entity
    }

    /// Each way in which the source no longer serves the entity as the mirror knows it.
    pub(crate) fn drift(&self, entity: &Entity) -> Vec<Finding> {
        let Some(EntityListing { fields: served, .. }) = self.entities.get(&entity.name) else {
            return vec![findings::entity_gone(entity, self.unusable.get(&entity.name))];
        };
        let known = entity.fields.iter().map(|field| (&*field.name, &field.served));
        let drifted = |(name, known): (&str, &GraphqlType)| {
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
        let served = self.entities.get(&entity.name).into_iter().flat_map(|it| &it.fields);
        for (name, served) in served.filter(|(name, _)| *name != ID) {
            entity.adopt(name, served);
        }
        entity
    }
}
