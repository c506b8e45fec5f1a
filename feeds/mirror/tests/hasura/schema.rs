//! Envio's own tables, and the introspection result.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Table, World};

const META: &[&str] = &["chainId", "progressBlock", "bufferBlock", "sourceBlock"];
const CHAIN_METADATA: &[&str] =
    &["chain_id", "latest_processed_block", "latest_fetched_block_number", "block_height"];

/// What differs between Hasura's naming conventions.
pub(super) struct Naming {
    pub(super) filter_suffix: &'static str,
    pub(super) order_by: &'static str,
    is_null: &'static str,
    /// The other convention's words.
    pub(super) foreign: [&'static str; 3],
}

impl Naming {
    pub(super) fn of(world: &World) -> Self {
        if world.is_camel_case {
            let foreign = ["_is_null", "asc", "desc"];
            Self { filter_suffix: "BoolExp", order_by: "orderBy", is_null: "_isNull", foreign }
        } else {
            let foreign = ["_isNull", "ASC", "DESC"];
            Self { filter_suffix: "_bool_exp", order_by: "order_by", is_null: "_is_null", foreign }
        }
    }
}

fn head_roots(world: &World) -> Vec<(&'static str, &'static [&'static str])> {
    let meta = world.has_meta.then_some(("_meta", META));
    let roots = meta.into_iter().chain([("chain_metadata", CHAIN_METADATA)]);
    if world.chains.is_empty() { Vec::new() } else { roots.collect() }
}

/// The rows of `_meta` or `chain_metadata`.
pub(super) fn heads(world: &World, root: &str) -> Option<Value> {
    let (_, fields) = head_roots(world).into_iter().find(|(name, _)| *name == root)?;
    let row = |chain: &u64| {
        let values = [*chain, world.progress, world.tip, world.tip];
        fields.iter().copied().zip(values).collect::<Value>()
    };
    Some(world.chains.iter().map(row).collect())
}

pub(super) fn introspection(world: &World) -> Value {
    let naming = Naming::of(world);
    let mut tables: BTreeMap<_, _> =
        world.tables.iter().map(|(name, it)| (name.as_str(), it)).collect();
    let mut own = vec![("raw_events", Table::new(&[("block_number", "Int!")]))];
    for (root, fields) in head_roots(world) {
        own.push((
            root,
            Table::new(&fields.iter().map(|field| (*field, "Int")).collect::<Vec<_>>()),
        ));
    }
    tables.extend(own.iter().map(|(name, table)| (*name, table)));
    let kind = |name: &str| match name {
        _ if tables.contains_key(name) => "OBJECT",
        _ if name.ends_with(naming.filter_suffix) => "INPUT_OBJECT",
        _ => "SCALAR",
    };
    let field = |name: &str, of: &str, args: &[Value]| json!({ "name": name, "type": reference(of, &kind), "args": args });
    let object = |name: &str, fields: &[Value]| json!({ "name": name, "fields": fields, "inputFields": null });
    let comparison = json!({ "name": "Comparison", "fields": null, "inputFields": [{ "name": naming.is_null }] });
    let mut types = vec![comparison];
    let mut roots = Vec::new();
    for (name, table) in &tables {
        let fields: Vec<_> = table.fields.iter().map(|(name, of)| field(name, of, &[])).collect();
        types.push(object(name, &fields));
        let filter = format!("{name}{}", naming.filter_suffix);
        let paging = [("where", &*filter), (naming.order_by, "Order"), ("limit", "Int")];
        let paging = paging.map(|(name, of)| field(name, of, &[]));
        roots.push(field(table.root.as_deref().unwrap_or(name), &format!("[{name}!]!"), &paging));
        let key: Vec<_> = table.primary_key.iter().map(|name| field(name, "Key!", &[])).collect();
        roots.extend((!key.is_empty()).then(|| field(&format!("{name}_by_pk"), name, &key)));
    }
    types.push(object("query_root", &roots));
    json!({ "queryType": { "name": "query_root" }, "types": types })
}

fn reference(of: &str, kind: &dyn Fn(&str) -> &'static str) -> Value {
    let wrap =
        |wrapper, inner| json!({ "kind": wrapper, "name": null, "ofType": reference(inner, kind) });
    match (of.strip_suffix('!'), of.strip_prefix('[').and_then(|it| it.strip_suffix(']'))) {
        (Some(inner), _) => wrap("NON_NULL", inner),
        (_, Some(item)) => wrap("LIST", item),
        _ => json!({ "kind": kind(of), "name": of, "ofType": null }),
    }
}
