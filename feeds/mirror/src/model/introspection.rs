//! The source's answer to an introspection query.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{field::GraphqlType, names, reply};
use crate::Error;

pub(crate) const INTROSPECTION: &str = "__schema { queryType { name } types { name \
    inputFields { name } fields { name args { name type { kind name ofType { kind name } } } \
    type { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name \
    ofType { kind name } } } } } } } } }";

pub(super) struct Schema {
    query_type: String,
    types: BTreeMap<String, Type>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "__schema")]
    schema: Listed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    query_type: Named,
    types: Vec<Type>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    name: String,
    fields: Option<Vec<Member>>,
    input_fields: Option<Vec<Named>>,
}

/// A field, or an argument of one.
#[derive(Deserialize)]
pub(super) struct Member {
    pub(super) name: String,
    #[serde(rename = "type")]
    of: Reference,
    #[serde(default)]
    pub(super) args: Vec<Member>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    kind: String,
    name: Option<String>,
    of_type: Option<Box<Reference>>,
}

impl Reference {
    fn spelled(&self, kinds: &[&str]) -> Option<String> {
        let inner = || self.of_type.as_ref()?.spelled(kinds);
        match self.kind.as_str() {
            "NON_NULL" => Some(format!("{}!", inner()?)),
            "LIST" => Some(format!("[{}]", inner()?)),
            kind if kinds.contains(&kind) => self.name.clone(),
            _ => None,
        }
    }
}

impl Member {
    /// How GraphQL spells its type, if what that wraps is of one of these kinds.
    pub(super) fn served(&self, kinds: &[&str]) -> Option<GraphqlType> {
        self.of.spelled(kinds).map(GraphqlType).filter(GraphqlType::is_well_formed)
    }

    pub(super) fn arg(&self, name: &str) -> Option<&Self> {
        self.args.iter().find(|arg| arg.name == name)
    }
}

impl Schema {
    pub(super) fn parse(body: &[u8]) -> Result<Self, Error> {
        let Listed { query_type, types } = reply::data::<Data>(body)?.schema;
        let types = types.into_iter().map(|it| (it.name.clone(), it)).collect();
        Ok(Self { query_type: query_type.name, types })
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &Member> {
        self.members(&self.query_type)
    }

    /// Only those whose names are safe in a query.
    pub(super) fn members(&self, of: &str) -> impl Iterator<Item = &Member> + use<'_> {
        let members = self.types.get(of).and_then(|it| it.fields.as_ref()).into_iter().flatten();
        members.filter(|member| names::is_graphql(&member.name))
    }

    pub(super) fn has_input_field(&self, name: &str) -> bool {
        let mut fields = self.types.values().flat_map(|it| it.input_fields.iter().flatten());
        fields.any(|field| field.name == name)
    }
}
