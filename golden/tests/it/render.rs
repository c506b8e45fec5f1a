//! A source's rows, short enough to read: the first of each kind, and an oracle's every time.

use std::collections::{BTreeMap, BTreeSet};

use ledgerproof_core::{
    Address, Hash,
    project::{Projection, Projector},
    served::Fact,
    table::Record,
};

use crate::guard::Golden;

/// The heading or the `id` says these.
const IMPLIED: [&str; 9] = [
    "source",
    "id",
    "ledger",
    "closed_at",
    "evidence",
    "tx_hash",
    "tx_index",
    "op_index",
    "event_index",
];

pub(crate) fn golden(projector: &Projector, projection: &Projection) -> Golden {
    let records: Vec<_> = projection.rows.iter().map(|row| (row.table(), row.record())).collect();
    let in_full = records.iter().map(|it| serde_json::to_string(it).unwrap());
    let assets = projection.assets.iter().map(|(key, name)| format!("{key} {name}"));
    let digest = Hash::of(in_full.chain(assets));

    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (table, record) in &records {
        let labels = ["role", "kind", "reason", "evidence"].map(|column| record.text(column));
        let heading: Vec<_> =
            [table.name()].into_iter().chain(labels.into_iter().flatten()).collect();
        kinds.entry(heading.join(" ")).or_default().push(record);
    }
    let source = projector.name().to_string();
    let version = projector.version();
    let rows = records.len();
    let mut blocks = vec![format!("{source}, version {version}: {rows} rows\ndigest {digest}")];
    blocks
        .extend(kinds.iter().map(|(kind, all)| format!("{kind} ({})\n{}", all.len(), row(all[0]))));
    blocks.extend(times(projection));
    Golden { source, version, rows, digest, text: blocks.join("\n\n") }
}

fn row(record: &Record) -> String {
    let [id, closed_at] = ["id", "closed_at"].map(|column| record.text(column).unwrap());
    let shown = |name: &&str| !IMPLIED.contains(name) && !["role", "kind", "reason"].contains(name);
    let cells: Vec<_> = (record.fields().filter(|(name, value)| shown(name) && !value.is_null()))
        .map(|(name, value)| format!("{name}={}", shortened(&value.to_string())))
        .collect();
    format!("  {id} at {closed_at}\n  {}", cells.join(" "))
}

/// JSON without its quotes, and with each address cut to its ends.
fn shortened(json: &str) -> String {
    let short = |text: &str| match text.parse::<Address>() {
        Ok(_) => format!("{}..{}", &text[..4], &text[text.len() - 4..]),
        Err(_) => text.to_owned(),
    };
    json.split('"').map(short).collect()
}

fn times(projection: &Projection) -> Option<String> {
    let times: BTreeSet<_> = (projection.rows.iter())
        .filter_map(|row| match &row.fact {
            Fact::OracleUpdate(it) => {
                Some((row.origin.ledger, row.origin.closed_at, it.published_at))
            }
            _ => None,
        })
        .collect();
    let line = |(ledger, closed, published)| {
        format!("\n  ledger {ledger} closed {closed}, published {published}")
    };
    (!times.is_empty())
        .then(|| times.into_iter().map(line).fold("times".to_owned(), |all, it| all + &it))
}
