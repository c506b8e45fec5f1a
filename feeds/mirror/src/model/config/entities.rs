//! The file's `[entities.NAME]` tables.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::model::{
    entity::{Cursor, Entity},
    field::{ColumnType, Field, GraphqlType, ID},
    names::{self, RAW_TABLE},
};

/// For an entity that only rescans keep current.
const RESCAN_SECONDS: u32 = 300;
/// For one whose cursor brings most changes.
pub(crate) const BACKSTOP_SECONDS: u32 = 3600;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tier {
    BlockCursor,
    FieldCursor,
    Dual,
    FullRescan,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    tier: Tier,
    cursor: Option<String>,
    rescan_seconds: Option<u32>,
    deletable: Option<bool>,
    table: Option<String>,
    key: Option<Vec<String>>,
    #[serde(default)]
    ignore: Vec<String>,
    fields: BTreeMap<String, FieldEntry>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct FieldSettings {
    #[serde(rename = "type")]
    served: GraphqlType,
    column: Option<String>,
    store: Option<ColumnType>,
}

/// A bare type, or a table. An untagged enum would not say what is wrong with the table.
#[derive(Clone, Debug)]
struct FieldEntry(FieldSettings);

impl<'de> Deserialize<'de> for FieldEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = FieldSettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a GraphQL type such as \"Int!\", or a table with a `type`")
            }

            fn visit_str<E>(self, text: &str) -> Result<FieldSettings, E> {
                Ok(FieldSettings {
                    served: GraphqlType(text.to_owned()),
                    column: None,
                    store: None,
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<FieldSettings, A::Error> {
                FieldSettings::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(Either).map(Self)
    }
}

pub(super) fn resolve(entries: BTreeMap<String, Entry>) -> Result<Vec<Entity>, String> {
    let mut entities: Vec<Entity> = Vec::new();
    for (name, entry) in entries {
        let entity = entry.resolve(&name).map_err(|why| format!("entity \"{name}\": {why}"))?;
        let table = &entity.table;
        if table == RAW_TABLE || entities.iter().any(|other| other.table == *table) {
            return Err(format!("entity \"{name}\": the name {table} is taken. Set its `table`"));
        }
        entities.push(entity);
    }
    if entities.is_empty() {
        return Err("it lists no entities".to_owned());
    }
    Ok(entities)
}

impl Entry {
    fn resolve(mut self, name: &str) -> Result<Entity, String> {
        let table = sql_name(name, self.table.take())?;
        let FieldEntry(id) = self.fields.remove(ID).ok_or("it has no `id` field")?;
        if id.column.is_some() || id.store.is_some() {
            return Err("`id` is always text in the column `id`".to_owned());
        }
        let mut fields: Vec<Field> = Vec::new();
        for (name, FieldEntry(spelled)) in std::mem::take(&mut self.fields) {
            let field = spelled.resolve(&name).map_err(|why| format!("field \"{name}\": {why}"))?;
            if field.column == ID || fields.iter().any(|other| other.column == field.column) {
                let column = field.column;
                return Err(format!(
                    "field \"{name}\": the name {column} is taken. Set its `column`"
                ));
            }
            if self.ignore.contains(&name) {
                return Err(format!("field \"{name}\" is both listed and ignored"));
            }
            fields.push(field);
        }
        let (cursor, rescan_seconds) = self.schedule(&fields)?;
        Ok(Entity {
            name: name.to_owned(),
            table,
            cursor,
            rescan_seconds,
            deletable: self.deletable.unwrap_or(true),
            id_type: id.resolve(ID)?.served,
            key_field: self.key_field(&fields)?,
            fields,
            ignored: self.ignore,
        })
    }

    fn key_field(&self, fields: &[Field]) -> Result<Option<String>, String> {
        let fits = |name: &str| fields.iter().any(|it| it.name == name && it.served.can_be_block());
        match self.key.as_deref() {
            None => Ok(None),
            Some([id]) if id == ID => Ok(None),
            Some([id, other]) if id == ID && fits(other) => Ok(Some(other.clone())),
            Some(_) => {
                Err("its `key` must be \"id\", and then at most one non-null integer field"
                    .to_owned())
            }
        }
    }

    fn schedule(&self, fields: &[Field]) -> Result<(Cursor, Option<u32>), String> {
        let cursor = |fits: fn(&GraphqlType) -> bool, wanted: &str| {
            let name = self.cursor.as_ref().ok_or("its tier needs a `cursor`")?;
            match fields.iter().find(|field| field.name == *name) {
                Some(field) if fits(&field.served) => Ok(name.clone()),
                Some(_) => Err(format!("its cursor {name} must be {wanted}")),
                None => Err(format!("its cursor \"{name}\" is none of its fields")),
            }
        };
        let block = || cursor(GraphqlType::can_be_block, "a non-null integer").map(Cursor::Block);
        let rescan = self.rescan_seconds;
        match self.tier {
            Tier::BlockCursor if rescan.is_some() => {
                Err("block_cursor never rescans: remove rescan_seconds, or use dual".to_owned())
            }
            Tier::BlockCursor => Ok((block()?, None)),
            Tier::Dual => Ok((block()?, rescan.or(Some(BACKSTOP_SECONDS)))),
            Tier::FieldCursor => Ok((
                Cursor::Field(cursor(GraphqlType::can_be_cursor, "a number or a time")?),
                rescan,
            )),
            Tier::FullRescan if self.cursor.is_some() => {
                Err("full_rescan takes no `cursor`".to_owned())
            }
            Tier::FullRescan => Ok((Cursor::None, rescan.or(Some(RESCAN_SECONDS)))),
        }
    }
}

impl FieldSettings {
    fn resolve(self, name: &str) -> Result<Field, String> {
        if !self.served.is_well_formed() {
            return Err(format!("\"{}\" is not a GraphQL type", self.served.0));
        }
        Ok(Field {
            name: name.to_owned(),
            column: sql_name(name, self.column)?,
            storage: self.store.unwrap_or_else(|| ColumnType::of(&self.served)),
            served: self.served,
        })
    }
}

fn sql_name(name: &str, chosen: Option<String>) -> Result<String, String> {
    if !names::is_graphql(name) {
        return Err("that is not a GraphQL name".to_owned());
    }
    match chosen {
        Some(chosen) if names::is_snake_case(&chosen) => Ok(chosen),
        Some(chosen) => Err(format!("\"{chosen}\" is not a short name in snake_case")),
        None => Ok(names::snake_case(name)),
    }
}
