//! Envio's own tables, and the introspection result.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Table, World};

const META: &[&str] = &["chainId", "progressBlock", "bufferBlock", "sourceBlock"];
const CHAIN_METADATA: &[&str] =
    &["chain_id", "latest_processed_block", "latest_fetched_block_number", "block_height"];

fn head_roots(world: &World) -> Vec<(&'static str, &'static [&'static str])> {
    let meta = world.has_meta.then_some(("_meta", META));
    let roots = meta.into_iter().chain([("chain_metadata", CHAIN_METADATA)]);
    roots.filter(|_| !world.chains.is_empty()).collect()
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
    let mut tables: BTreeMap<_, _> =
        world.tables.iter().map(|(name, it)| (name.clone(), it.fields.clone())).collect();
    tables.insert("raw_events".to_owned(), Table::new(&[("block_number", "Int!")]).fields);
    for (root, fields) in head_roots(world) {
        let fields: Vec<_> = fields.iter().map(|field| (*field, "Int")).collect();
        tables.insert(root.to_owned(), Table::new(&fields).fields);
    }
    let field = |name: &str, of: &str| {
        let kind = |name: &str| if tables.contains_key(name) { "OBJECT" } else { "SCALAR" };
        json!({ "name": name, "type": reference(of, &kind) })
    };
    let (mut types, mut roots) = (vec![json!({ "name": "String", "fields": null })], Vec::new());
    for (name, fields) in &tables {
        let fields: Vec<_> = fields.iter().map(|(name, of)| field(name, of)).collect();
        types.push(json!({ "name": name, "fields": fields }));
        roots.extend([field(name, &format!("[{name}!]!")), field(&format!("{name}_by_pk"), name)]);
    }
    types.push(json!({ "name": "query_root", "fields": roots }));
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
