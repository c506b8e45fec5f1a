//! The XDR definitions, as `xdr.json` describes them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Definition {
    Const,
    Typedef { r#type: Type },
    Enum { members: Vec<Member> },
    Struct { fields: Vec<Field> },
    Union { arms: Vec<Arm> },
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Type {
    Bool,
    #[serde(alias = "unsigned_int")]
    Int,
    #[serde(alias = "unsigned_hyper")]
    Hyper,
    OpaqueFixed {
        size: usize,
    },
    #[serde(alias = "string")]
    OpaqueVar {
        max_size: Option<u32>,
    },
    Ref {
        name: String,
    },
    Optional {
        element: Box<Type>,
    },
    Array {
        element: Box<Type>,
        count: usize,
    },
    VarArray {
        element: Box<Type>,
        max_count: Option<u32>,
    },
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) value: i32,
}

#[derive(Deserialize)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) r#type: Type,
}

#[derive(Deserialize)]
pub(super) struct Arm {
    pub(super) cases: Vec<Case>,
    pub(super) r#type: Option<Type>,
}

#[derive(Deserialize)]
pub(super) struct Case {
    pub(super) value: i32,
}

pub(super) struct Definitions(BTreeMap<String, Definition>);

impl Definitions {
    pub(super) fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            definitions: Vec<Named>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
            #[serde(flatten)]
            definition: Definition,
        }
        let file: File = serde_json::from_slice(json).context("parsing xdr.json")?;
        Ok(Self(file.definitions.into_iter().map(|named| (named.name, named.definition)).collect()))
    }

    pub(super) fn get(&self, name: &str) -> Result<&Definition> {
        self.0.get(name).with_context(|| format!("xdr.json does not define {name}"))
    }

    /// Every type that a value of `name` can contain, at any depth.
    pub(super) fn contained_in(&self, name: &str) -> Result<BTreeSet<&str>> {
        let mut found = BTreeSet::new();
        let mut pending = self.get(name)?.references();
        while let Some(next) = pending.pop() {
            if found.insert(next) {
                pending.extend(self.get(next)?.references());
            }
        }
        Ok(found)
    }
}

impl Definition {
    fn references(&self) -> Vec<&str> {
        let types: Vec<&Type> = match self {
            Self::Const | Self::Enum { .. } => Vec::new(),
            Self::Typedef { r#type } => vec![r#type],
            Self::Struct { fields } => fields.iter().map(|field| &field.r#type).collect(),
            Self::Union { arms } => arms.iter().filter_map(|arm| arm.r#type.as_ref()).collect(),
        };
        types.into_iter().filter_map(Type::reference).collect()
    }
}

impl Type {
    fn reference(&self) -> Option<&str> {
        match self {
            Self::Ref { name } => Some(name),
            Self::Optional { element }
            | Self::Array { element, .. }
            | Self::VarArray { element, .. } => element.reference(),
            _ => None,
        }
    }
}
