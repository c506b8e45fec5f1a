//! A place between two rows. It names a key and not a count, so no write can move it.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ledgerproof_core::table::{Json, Record};
use serde::{Deserialize, Serialize};

use super::key::KeyColumn;
use crate::api::{
    params::Params,
    problem::{Problem, Result},
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::api) enum Order {
    Asc,
    Desc,
}

impl Order {
    /// The request's `order`, if it gives one.
    pub(in crate::api) fn asked(params: &Params) -> Option<Self> {
        params.text("order").map(|order| if order == "asc" { Self::Asc } else { Self::Desc })
    }

    pub(super) fn reversed(self) -> Self {
        if self == Self::Asc { Self::Desc } else { Self::Asc }
    }
}

/// Where a walk begins.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::api) struct Start {
    pub(super) key: Vec<String>,
    /// Whether the row with this key is the walk's first, or the one before its first.
    pub(super) inclusive: bool,
}

impl Start {
    pub(in crate::api) fn after(row: &Record, key: &[KeyColumn]) -> Self {
        let text = |column: &KeyColumn| match row.get(column.name) {
            Json::String(text) => text.clone(),
            Json::Null => String::new(),
            other => other.to_string(),
        };
        Self { key: key.iter().map(text).collect(), inclusive: false }
    }

    /// `None` unless Postgres can read each part as its column's type.
    pub(in crate::api) fn checked(self, key: &[KeyColumn]) -> Option<Self> {
        if self.key.len() != key.len() {
            return None;
        }
        let key = key.iter().zip(&self.key).map(|(column, text)| column.canonicalize(text));
        let key = key.collect::<Option<_>>()?;
        Some(Self { key, ..self })
    }

    /// The same place, for a walk the other way.
    pub(super) fn reversed(&self) -> Self {
        Self { key: self.key.clone(), inclusive: !self.inclusive }
    }
}

/// The order in which a page is shown, the order in which its rows are found, and from where.
#[derive(Serialize, Deserialize)]
struct Cursor(Order, Order, Start);

/// What a request's `order` and `cursor` ask for.
pub(super) struct Paging {
    shown: Order,
    pub(super) walked: Order,
    pub(super) start: Option<Start>,
}

impl Paging {
    pub(super) fn asked(params: &Params, key: &[KeyColumn]) -> Result<Self> {
        let order = Order::asked(params);
        let Some(cursor) = params.text("cursor") else {
            let order = order.unwrap_or(Order::Asc);
            return Ok(Self { shown: order, walked: order, start: None });
        };
        let Cursor(shown, walked, start) = decode(cursor).ok_or_else(foreign_cursor)?;
        if order.is_some_and(|order| order != shown) {
            return Err(Problem::parameter(
                "order",
                "the cursor is from a page in the other order",
            ));
        }
        Ok(Self { shown, walked, start: Some(start.checked(key).ok_or_else(foreign_cursor)?) })
    }

    /// Puts the walked rows in the order to show, and gives the next and the previous page's cursors.
    pub(super) fn turn(
        &self,
        rows: &mut [Record],
        rest: Option<Start>,
    ) -> (Option<String>, Option<String>) {
        let Self { shown, walked, ref start } = *self;
        let onward = rest.map(|start| encode(&Cursor(shown, walked, start)));
        let back =
            start.as_ref().map(|it| encode(&Cursor(shown, walked.reversed(), it.reversed())));
        if shown == walked {
            (onward, back)
        } else {
            rows.reverse();
            (back, onward)
        }
    }
}

pub(super) fn foreign_cursor() -> Problem {
    Problem::parameter("cursor", "it is not one that this route gave")
}

/// The cursor of a list that only pages forwards: whether it descends, and the last key given.
#[derive(Serialize, Deserialize)]
pub(in crate::api) struct ForwardCursor(bool, Vec<String>);

impl ForwardCursor {
    pub(in crate::api) fn new(order: Order, start: Start) -> Self {
        Self(order == Order::Desc, start.key)
    }

    pub(in crate::api) fn into_parts(self) -> (Order, Start) {
        let Self(descends, key) = self;
        (if descends { Order::Desc } else { Order::Asc }, Start { key, inclusive: false })
    }
}

/// Text that is safe in a URL and in a header.
pub(in crate::api) fn encode(value: &impl Serialize) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::to_vec(value).unwrap_or_default())
}

pub(in crate::api) fn decode<T: for<'de> Deserialize<'de>>(text: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}
