//! One mirrored entity.

use super::{
    field::{Field, GraphqlType},
    key,
};

/// How new and changed rows are found between full walks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cursor {
    /// `block_cursor` and `dual`: the field holds the row's block.
    Block(String),
    /// `field_cursor`: the field rises whenever the row changes.
    Field(String),
    /// `full_rescan`.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entity {
    pub(crate) name: String,
    pub(crate) table: String,
    pub(crate) cursor: Cursor,
    pub(crate) rescan_seconds: Option<u32>,
    pub(crate) deletable: bool,
    pub(crate) id_type: GraphqlType,
    /// The field that tells rows with one id apart, such as Envio's `chainId`.
    pub(crate) key_field: Option<String>,
    /// All but the id, sorted by name.
    pub(crate) fields: Vec<Field>,
    pub(crate) ignored: Vec<String>,
}

impl Entity {
    pub(crate) fn tier(&self) -> &'static str {
        match (&self.cursor, self.rescan_seconds) {
            (Cursor::Block(_), None) => "block_cursor",
            (Cursor::Block(_), Some(_)) => "dual",
            (Cursor::Field(_), _) => "field_cursor",
            (Cursor::None, _) => "full_rescan",
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub(crate) fn block_field(&self) -> Option<&Field> {
        let Cursor::Block(name) = &self.cursor else { return None };
        self.field(name)
    }

    /// Adds a field that the file neither lists nor ignores.
    pub(crate) fn adopt(&mut self, name: &str, served: &GraphqlType) {
        if self.field(name).is_none() && !self.ignored.iter().any(|ignored| ignored == name) {
            self.fields.push(Field::with_unused_column(&self.fields, name, served));
            self.fields.sort_by(|one, other| one.name.cmp(&other.name));
        }
    }

    /// Takes a key field, unless it has one. Rows cannot be told apart without it, so it is never ignored.
    pub(crate) fn key_by(&mut self, name: &str, served: &GraphqlType) {
        if self.key_field.is_none() {
            self.key_field = Some(name.to_owned());
            self.ignored.retain(|ignored| ignored != name);
            self.adopt(name, served);
        }
    }

    /// The id in one of its rows' keys.
    pub(crate) fn id_in<'a>(&self, key: &'a str) -> &'a str {
        if self.key_field.is_some() { key::split(key).1 } else { key }
    }

    /// Adds the fields that earlier runs adopted, in their old columns if those are still free.
    pub(crate) fn restore_adopted(&mut self, stored: &[Field]) {
        for field in stored {
            let is_clear = |other: &Field| other.name != field.name && other.column != field.column;
            if self.fields.iter().all(is_clear) && !self.ignored.contains(&field.name) {
                self.fields.push(field.clone());
            }
            self.adopt(&field.name, &field.served);
        }
        self.fields.sort_by(|one, other| one.name.cmp(&other.name));
    }
}
