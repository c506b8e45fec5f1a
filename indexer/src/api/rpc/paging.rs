//! Where a page starts, and when it is full. As in Stellar RPC, 0 and `""` mean "not given".

use std::str::FromStr;

use ledgerproof_core::LedgerSeq;
use serde::Deserialize;
use serde_json::Value;

use super::{Result, RpcError};

/// `stellar-rpc-client` refuses a reply of over 10 MiB.
const MAX_PAGE_BYTES: usize = 8 << 20;

/// How many items a method's page has.
#[derive(Clone, Copy)]
pub(super) struct PageLimits {
    pub(super) default: usize,
    pub(super) max: usize,
}

/// The parameters of every method that pages.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Paging {
    start_ledger: Option<u32>,
    pagination: Option<Pagination>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct Pagination {
    cursor: Option<String>,
    limit: Option<usize>,
}

pub(super) enum Start<C> {
    Ledger(LedgerSeq),
    After(C),
}

pub(super) struct Page {
    items: Vec<Value>,
    limit: usize,
    bytes: usize,
}

impl Paging {
    /// Where to start, and an empty page.
    pub(super) fn open<C: FromStr>(self, limits: PageLimits) -> Result<(Start<C>, Page)> {
        let invalid = RpcError::invalid_params;
        let Pagination { cursor, limit } = self.pagination.unwrap_or_default();
        let ledger = self.start_ledger.filter(|ledger| *ledger != 0);
        let start = match (ledger, cursor.filter(|cursor| !cursor.is_empty())) {
            (Some(ledger), None) => Start::Ledger(LedgerSeq(ledger)),
            (None, Some(cursor)) => Start::After(
                cursor
                    .parse()
                    .map_err(|_| invalid("the cursor is not one that this method gave"))?,
            ),
            (Some(_), Some(_)) => {
                return Err(invalid("startLedger and a cursor cannot both be set"));
            }
            (None, None) => return Err(invalid("give a positive startLedger, or a cursor")),
        };
        let limit = limit.filter(|limit| *limit != 0).unwrap_or(limits.default);
        if limit > limits.max {
            return Err(RpcError::invalid_params(format!("limit must not exceed {}", limits.max)));
        }
        Ok((start, Page { items: Vec::new(), limit, bytes: 0 }))
    }
}

impl<C: Copy> Start<C> {
    pub(super) fn cursor(&self) -> Option<C> {
        match self {
            Self::Ledger(_) => None,
            Self::After(cursor) => Some(*cursor),
        }
    }
}

impl Page {
    /// Whether the item had room. The first always has, so that a cursor can pass it.
    pub(super) fn push(&mut self, item: Value) -> bool {
        self.bytes += json_size(&item);
        let has_room = self.is_empty() || (self.bytes <= MAX_PAGE_BYTES && self.room() > 0);
        if has_room {
            self.items.push(item);
        }
        has_room
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.room() == 0 || self.bytes >= MAX_PAGE_BYTES
    }

    /// How many more items the limit allows.
    pub(super) fn room(&self) -> usize {
        self.limit.saturating_sub(self.items.len())
    }

    /// A result with the items under `name`.
    pub(super) fn finish(self, name: &str, cursor: &impl ToString) -> Value {
        Value::from_iter([(name, Value::from(self.items)), ("cursor", cursor.to_string().into())])
    }
}

/// At least its length as text, where no string needs an escape.
fn json_size(value: &Value) -> usize {
    const OVERHEAD: usize = 24;
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(json_size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + json_size(it)).sum(),
        _ => 0,
    };
    content + OVERHEAD
}
