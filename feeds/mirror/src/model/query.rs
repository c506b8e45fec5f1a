//! The queries that the mirror sends. Names are checked before they get here, and values travel
//! as a variable, so neither can be read as GraphQL.

use std::{fmt, str::FromStr};

use serde_json::Value;

use super::{
    entity::Entity,
    field::{Field, GraphqlType, ID},
    key,
};

/// A range of blocks, with both ends included. An open end has no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocks {
    pub(crate) first: Option<u64>,
    pub(crate) last: Option<u64>,
}

impl FromStr for Blocks {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let ends = text.split_once(':').and_then(|(lo, hi)| Some((number(lo)?, number(hi)?)));
        match ends {
            Some((first, last)) if first <= last => {
                Ok(Self { first: Some(first), last: Some(last) })
            }
            Some(_) => Err("LO is above HI".to_owned()),
            None => Err("expected two block numbers as LO:HI, such as 100:199".to_owned()),
        }
    }
}

impl fmt::Display for Blocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", self.first.unwrap_or(0))?;
        self.last.map_or(Ok(()), |last| write!(f, "{last}"))
    }
}

/// Conditions that must all hold, each as JSON.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter(Vec<String>);

impl Filter {
    pub(crate) fn and(mut self, field: &str, operator: &str, json: &str) -> Self {
        self.0.push(format!(r#"{{"{field}":{{"{operator}":{json}}}}}"#));
        self
    }

    /// Without a field to go by, all rows are in any range.
    pub(crate) fn blocks(by: Option<&Field>, blocks: Blocks) -> Self {
        let mut filter = Self::default();
        let Some(field) = by else { return filter };
        // Hasura refuses to compare an `Int` with a number beyond 32 bits.
        let most = if field.served.shape() == "Int" { i32::MAX.into() } else { i64::MAX };
        let most = most.unsigned_abs();
        if let Some(first) = blocks.first {
            let operator = if first > most { "_gt" } else { "_gte" };
            filter = filter.and(&field.name, operator, &first.min(most).to_string());
        }
        match blocks.last {
            Some(last) => filter.and(&field.name, "_lte", &last.min(most).to_string()),
            None => filter,
        }
    }

    /// The rows with a later id than that of `key`.
    pub(crate) fn after(self, entity: &Entity, key: Option<&str>) -> Self {
        match key {
            Some(key) => self.and(ID, "_gt", &id_json(entity, key).to_string()),
            None => self,
        }
    }

    /// The rows with the id of `key` that follow it, where an id can have several.
    pub(crate) fn rest_of_id(self, entity: &Entity, key: &str) -> Option<Self> {
        let field = entity.field(entity.key_field.as_ref()?)?;
        let number = literal(&field.served, key::split(key).0).to_string();
        Some(self.and(ID, "_eq", &id_json(entity, key).to_string()).and(
            &field.name,
            "_gt",
            &number,
        ))
    }

    /// The rows with the ids of these keys.
    pub(crate) fn among<'a>(entity: &Entity, keys: impl Iterator<Item = &'a String>) -> Self {
        let ids: Value = keys.map(|key| id_json(entity, key)).collect();
        Self::default().and(ID, "_in", &ids.to_string())
    }
}

fn id_json(entity: &Entity, key: &str) -> Value {
    literal(&entity.id_type, entity.id_in(key))
}

fn literal(served: &GraphqlType, text: &str) -> Value {
    match text.parse::<i32>() {
        Ok(number) if served.shape() == "Int" => number.into(),
        _ => text.into(),
    }
}

/// Where and how an entity's rows are asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Root {
    pub(crate) field: String,
    pub(crate) filter_type: String,
    /// Hasura's `graphql-default` naming: `orderBy`, and `ASC` for `asc`.
    pub(crate) is_camel_case: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Order<'a> {
    Id,
    /// By a field, then by id.
    Rising(&'a str),
    /// Only the row with the field's highest value.
    Highest(&'a str),
}

/// Where the source reports how far it has indexed one chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HeadRoot {
    Meta,
    ChainMetadata,
}

impl HeadRoot {
    /// Every chain's head. The progress is the last block whose rows are committed.
    pub(crate) fn selection(self) -> &'static str {
        match self {
            Self::Meta => {
                "heads: _meta { chain: chainId progress: progressBlock tip: sourceBlock }"
            }
            Self::ChainMetadata => {
                "heads: chain_metadata \
                 { chain: chain_id progress: latest_processed_block tip: block_height }"
            }
        }
    }
}

/// The body of a request that has no variables.
pub(crate) fn plain(selection: &str) -> String {
    format!(r#"{{"query":{}}}"#, Value::from(format!("{{ {selection} }}")))
}

/// The body of a request for one page, and for the head as it stands when the page is read.
pub(crate) fn page(
    entity: &Entity,
    root: &Root,
    filter: &Filter,
    order: Order<'_>,
    limit: u32,
    head: Option<HeadRoot>,
) -> String {
    let (order_by, asc, desc) =
        if root.is_camel_case { ("orderBy", "ASC", "DESC") } else { ("order_by", "asc", "desc") };
    let by_key = match &entity.key_field {
        Some(field) => format!("{{id: {asc}}}, {{{field}: {asc}}}"),
        None => format!("{{id: {asc}}}"),
    };
    // Hasura does not apply the keys of a single object in their written order.
    let (order, limit) = match order {
        Order::Id => (format!("[{by_key}]"), limit),
        Order::Rising(field) => (format!("[{{{field}: {asc}}}, {by_key}]"), limit),
        Order::Highest(field) => (format!("[{{{field}: {desc}}}]"), 1),
    };
    let fields: Vec<_> = entity.fields.iter().map(|field| &*field.name).collect();
    let query = format!(
        "query($where: {filter_type}!) {{ \
         rows: {name}(where: $where, {order_by}: {order}, limit: {limit}) {{ id {fields} }} {head} }}",
        filter_type = root.filter_type,
        name = root.field,
        fields = fields.join(" "),
        head = head.map_or("", HeadRoot::selection),
    );
    let query = Value::from(query);
    let conditions = filter.0.join(",");
    format!(r#"{{"query":{query},"variables":{{"where":{{"_and":[{conditions}]}}}}}}"#)
}
