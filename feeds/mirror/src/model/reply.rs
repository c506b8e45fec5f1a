//! Reading the source's replies. Nothing but a list of no rows is an empty page.

use ledgerproof_core::text::printable;
use serde::Deserialize;
use serde_json::Value;

use super::{
    cell,
    entity::Entity,
    observation::{Object, Observation},
    raw::RawJson,
};
use crate::Error;

/// How much of a reply an error quotes.
const QUOTED_CHARS: usize = 200;

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<T>,
    errors: Option<Vec<Failure>>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
    #[serde(default)]
    extensions: Value,
}

/// Where one chain stands at the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) chain: u64,
    /// The last block whose rows are committed.
    pub(crate) progress: u64,
    /// The chain's tip. Rows up to it may not exist yet, so only `status` uses it.
    pub(crate) tip: u64,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    rows: Option<Vec<Object<'a>>>,
    #[serde(borrow, default)]
    heads: Vec<Object<'a>>,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub(crate) rows: Vec<Observation>,
    pub(crate) heads: Vec<Head>,
}

/// The reply's data. Hasura reports failures under HTTP 200, and partial data is not trusted.
pub(crate) fn data<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    let not_graphql = || Error::NotGraphql(format!("it answered \"{}\"", excerpt(body)));
    let reply: Reply<T> = serde_json::from_slice(body).map_err(|_| not_graphql())?;
    let Some(failure) = reply.errors.unwrap_or_default().into_iter().next() else {
        return reply.data.ok_or_else(not_graphql);
    };
    let message = excerpt(failure.message.as_bytes());
    Err(match failure.extensions.get("code").and_then(Value::as_str) {
        Some("access-denied" | "invalid-jwt" | "invalid-headers") => Error::Denied(message),
        Some("unexpected" | "postgres-error" | "rate-limit-exceeded") => {
            Error::Unreachable(message)
        }
        _ => Error::Rejected(message),
    })
}

pub(crate) fn heads(body: &[u8]) -> Result<Vec<Head>, Error> {
    data::<Data<'_>>(body)?.heads.iter().map(head).collect()
}

pub(crate) fn page(entity: &Entity, body: &[u8]) -> Result<Page, Error> {
    let lacks = |what: &str| Error::Protocol(format!("a page of {} lacks {what}", entity.name));
    let Data { rows, heads } = data(body)?;
    let row = |object: &Object<'_>| match entity
        .fields
        .iter()
        .find(|field| !object.contains_key(&*field.name))
    {
        Some(absent) => Err(lacks(&format!("the field {}", absent.name))),
        None => Observation::of(entity, object),
    };
    Ok(Page {
        rows: rows.ok_or_else(|| lacks("its rows"))?.iter().map(row).collect::<Result<_, _>>()?,
        heads: heads.iter().map(head).collect::<Result<_, _>>()?,
    })
}

/// Before its first block, Envio reports null or -1.
fn head(object: &Object<'_>) -> Result<Head, Error> {
    let parse = |value: RawJson<'_>| {
        if cell::is_null(value) { Some(0) } else { cell::text(value)?.parse::<i64>().ok() }
    };
    let number = |key: &str| {
        let number = object.get(key).copied().and_then(parse).map(|it| it.max(0).unsigned_abs());
        number.ok_or_else(|| Error::Protocol(format!("its head has no {key} number")))
    };
    Ok(Head { chain: number("chain")?, progress: number("progress")?, tip: number("tip")? })
}

pub(crate) fn excerpt(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let mut words = text.trim().chars().take(QUOTED_CHARS + 1).collect::<String>();
    // Cut between words, so that a secret is quoted whole, and can be masked, or not at all.
    if words.chars().count() > QUOTED_CHARS {
        words.truncate(words.rfind([' ', '"', '<']).unwrap_or(0));
        words.push_str("...");
    }
    printable(&words)
}
