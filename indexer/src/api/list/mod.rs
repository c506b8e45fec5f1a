//! Routes that give rows a page at a time. A [`List`] is all that one needs to be declared.

mod by_ledger;
mod cursor;
mod key;
mod walk;

use std::sync::Arc;

use axum::Json;
use ledgerproof_core::{
    Hash,
    rollup::Period,
    table::{Column, Record},
};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Serialize, de::DeserializeOwned};

use self::cursor::{Paging, foreign_cursor};
pub(super) use self::{
    by_ledger::LedgerPager,
    cursor::{ForwardCursor, Order, Start, decode, encode},
    key::{KeyColumn, KeyType},
    walk::{Found, Predicate, Relation, Walk},
};
use super::{
    coverage::{Basis, Coverage, Question},
    locate::locate,
    openapi,
    params::{Accepts, Param, Params},
    problem::Result,
    route::{Call, Route},
    span::{Span, Times},
};

const DEFAULT_PAGE_ROWS: u32 = 100;

pub(super) struct List {
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) relation: Relation,
    /// The most selective first: a request walks the index of the first that it uses.
    pub(super) filters: Vec<Filter>,
    pub(super) extent: Extent,
    pub(super) basis: Basis,
}

/// A parameter, and how it narrows the rows.
pub(super) enum Filter {
    /// One of these columns has the value. Each leads an index that goes on with `ledger`.
    Indexed(Param, &'static [&'static str]),
    /// The same, tested row by row.
    Scanned(Param, &'static [&'static str]),
    /// The next argument of the relation, which is a function.
    Argument(Param),
}

impl Filter {
    pub(super) fn param(&self) -> &Param {
        match self {
            Self::Indexed(it, _) | Self::Scanned(it, _) | Self::Argument(it) => it,
        }
    }

    /// Adds the request's value to a walk. Rows carry a transaction's `outer` hash.
    pub(super) fn narrow<'a>(&self, walk: &mut Walk<'a>, params: &'a Params, outer: Option<Hash>) {
        let (param, columns) = match self {
            Self::Argument(param) => return walk.arguments.push(params.text(param.name)),
            Self::Indexed(param, columns) | Self::Scanned(param, columns) => (param, *columns),
        };
        let Some(value) = params.text(param.name) else { return };
        let values = match (outer, &param.accepts) {
            (Some(outer), _) if param.name == "tx_hash" => vec![outer.to_string()],
            (_, Accepts::Addresses) => value.split(',').map(str::to_owned).collect(),
            _ => vec![value.to_owned()],
        };
        if walk.along.is_none() && matches!(self, Self::Indexed(..)) {
            walk.along = Some(Predicate { columns, values });
        } else {
            walk.others.push(Predicate { columns, values });
        }
    }
}

/// How a request can narrow the rows in time.
pub(super) enum Extent {
    /// By their `ledger`.
    Ledgers,
    /// By the time that their key begins with. Each row lasts for the request's `period`, if any.
    Times,
    /// Not at all: the rows are current state.
    Present,
}

#[derive(Serialize)]
pub(super) struct Page<Row = Record> {
    pub(super) data: Vec<Row>,
    next: Option<String>,
    previous: Option<String>,
    coverage: Coverage,
}

impl Page {
    pub(super) fn map<Row>(self, row: impl Fn(&Record) -> Row) -> Page<Row> {
        let Self { data, next, previous, coverage } = self;
        Page { data: data.iter().map(row).collect(), next, previous, coverage }
    }
}

/// The most rows that a request's page may have.
pub(super) fn page_rows(call: &Call) -> Result<u32> {
    let default = DEFAULT_PAGE_ROWS.min(call.api.settings.max_page_rows);
    Ok(call.params.get("limit")?.unwrap_or(default))
}

pub(super) fn paging_params() -> [Param; 3] {
    [
        Accepts::OneOf(vec!["asc", "desc"]).named("order", "`asc` unless a cursor says otherwise."),
        Accepts::Limit.named("limit", "The most rows on the page: 100 by default."),
        Accepts::Text.named("cursor", "A page's `next` or `previous`. Repeat its filters."),
    ]
}

/// For a list that is in one order, and only pages forwards.
pub(super) fn forward_params() -> [Param; 2] {
    let [_, limit, cursor] = paging_params();
    [limit, Param { about: "A page's `next`. Repeat its filters.", ..cursor }]
}

/// What such a list's `next` was made from.
pub(super) fn page_start<T: DeserializeOwned>(params: &Params) -> Result<Option<T>> {
    params.text("cursor").map(|it| decode(it).ok_or_else(foreign_cursor)).transpose()
}

pub(super) fn page_schema(
    generator: &mut SchemaGenerator,
    name: &str,
    columns: &[Column],
) -> Schema {
    let row = openapi::row(generator, name, columns);
    page_of(generator, &row)
}

pub(super) fn page_of(generator: &mut SchemaGenerator, row: &Schema) -> Schema {
    let cursor = |about| json_schema!({"type": ["string", "null"], "description": about});
    json_schema!({
        "type": "object",
        "required": ["data", "next", "previous", "coverage"],
        "properties": {
            "data": {"type": "array", "items": row},
            "next": cursor("Null at the end. A short or empty page is not the end."),
            "previous": cursor("Null at the beginning."),
            "coverage": generator.subschema_for::<Coverage>(),
        },
    })
}

impl From<List> for Route {
    fn from(list: List) -> Self {
        let params = list.params();
        let list = Arc::new(list);
        let Relation { name, columns, .. } = list.relation;
        let reply = move |generator: &mut _| page_schema(generator, name, columns);
        Self::described(list.path, list.summary, params, reply, move |call| {
            let list = list.clone();
            async move { list.page(&call, page_rows(&call)?).await.map(Json) }
        })
    }
}

impl List {
    pub(super) fn params(&self) -> Vec<Param> {
        let filters = self.filters.iter().map(|filter| filter.param().clone());
        let extent = match self.extent {
            Extent::Ledgers => Span::params(),
            Extent::Times => Times::params().into(),
            Extent::Present => Vec::new(),
        };
        filters.chain(extent).chain(paging_params()).collect()
    }

    pub(super) async fn page(&self, call: &Call, limit: u32) -> Result<Page> {
        self.page_with_fields(call, limit, Vec::new()).await
    }

    /// Only the rows whose `fields` have these texts under these keys.
    pub(super) async fn page_with_fields(
        &self,
        call: &Call,
        limit: u32,
        fields: Vec<(String, String)>,
    ) -> Result<Page> {
        self.basis.require_watched(call)?;
        let transaction = match call.params.get("tx_hash")? {
            Some(hash) => Some(locate(call, hash).await?),
            None => None,
        };
        let (paging, mut walk) = self.walk(call, limit, transaction.as_ref().map(|it| it.outer))?;
        walk.fields = fields;
        let span = match self.extent {
            Extent::Ledgers => Span::asked(call).await?,
            Extent::Times => {
                walk.times = Times::asked(&call.params)?;
                let period = call.params.text("period").and_then(Period::named);
                let spanned = period.map_or(walk.times, |it| walk.times.of_periods_starting(it));
                Span::of_times(call, spanned).await?
            }
            Extent::Present => Span::default(),
        };
        let is_by_ledger = matches!(self.extent, Extent::Ledgers);
        if is_by_ledger {
            walk.ledgers = span.searched();
        }
        let read = async {
            if is_by_ledger && walk.ledgers.is_none() {
                return Ok(Found::default());
            }
            walk.run(&call.api.database).await
        };
        let question =
            Question { transaction: transaction.as_ref(), ..Question::new(self.basis, span) };
        let (Found { mut rows, rest }, coverage) = Coverage::around(call, question, read).await?;
        let (next, previous) = paging.turn(&mut rows, rest);
        Ok(Page { data: rows, next, previous, coverage })
    }

    /// The paging, and the walk that the filters and the cursor ask for. Rows carry a
    /// transaction's outer hash.
    fn walk<'a>(
        &'a self,
        call: &'a Call,
        limit: u32,
        tx_hash: Option<Hash>,
    ) -> Result<(Paging, Walk<'a>)> {
        let params = &call.params;
        let mut walk = Walk::new(&self.relation, limit);
        for filter in &self.filters {
            filter.narrow(&mut walk, params, tx_hash);
        }
        let paging = Paging::asked(params, &self.relation.key)?;
        walk.start.clone_from(&paging.start);
        walk.order = paging.walked;
        Ok((paging, walk))
    }
}
