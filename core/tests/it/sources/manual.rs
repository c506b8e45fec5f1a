//! Writes `docs/sources.md` from the one list.

use std::{env, fs, path::Path};

use ledgerproof_core::{
    project::{CheckedAgainst, Description, ShapeDescription},
    served::ServedTable,
    sources,
};

use super::harness::Bench;

const INTRODUCTION: &str = "\
# Sources

<!-- Generated from the list of sources. Do not edit. -->

Look up here which protocols ledgerproof decodes, and which rows each gives. To index only some of them:

```sh
ledgerproof ingest pubnet --last 200 --source sdex,soroswap
```

A **source** turns one protocol's events, calls or entry changes into rows. It reads only the contracts that it has **admitted**, and it
admits a contract for its address, never for what its events look like. A **trust root** is a contract that ships with ledgerproof and
from which others are admitted, such as a factory. A **shape** is the layout of one kind of event.

Every event of an admitted contract becomes a row, is declared to need none, or fails `verify`'s `recognition` gate. The exception is the
event that the host emits when a contract is upgraded: it gives no row, and [tells which code ran](verification.md#code).

- Shapes are written as in [Declared sources](declared-sources.md), which also says how values become JSON and how to add your own.
- Each kind in `protocol_events` has a typed view named `SOURCE_KIND`, such as `blend_supply`. A swap has a row there and, if it has
  a price, one in `trades`.
- A shape is checked on `mainnet` if the tests decode real bytes of it. `spec` means only against a specification, a contract's source
  or a description.
- The trust roots and known contracts are pubnet's. On another network, give a source its roots with `ledgerproof registry add`.
";

#[test]
fn the_manual_lists_every_source_as_it_is() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/sources.md");
    let all: Vec<_> =
        sources::names().iter().map(|it| Bench::of(it).projector().describe()).collect();
    let mut lines = vec![INTRODUCTION.to_owned()];
    lines.extend(table(
        "Source | Admission | Tables | Shapes checked on mainnet",
        all.iter().map(overview),
    ));
    lines.extend(all.iter().flat_map(section));
    let manual = lines.join("\n").trim_end().to_owned() + "\n";
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &manual).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap_or_default().lines().eq(manual.lines()),
        "docs/sources.md is out of date: run `UPDATE_DOCS=1 cargo test -p ledgerproof-core sources::manual`",
    );
}

fn table(header: &str, rows: impl Iterator<Item = String>) -> Vec<String> {
    let rule = format!("|{}", "---|".repeat(header.split('|').count()));
    let rows: Vec<_> = rows.map(|row| format!("| {row} |")).collect();
    if rows.is_empty() {
        rows
    } else {
        [vec![format!("| {header} |"), rule], rows, vec![String::new()]].concat()
    }
}

fn overview(source: &Description) -> String {
    let Description { name, admission, shapes, .. } = source;
    let tables: Vec<_> = source.tables.iter().map(|table| format!("`{table}`")).collect();
    let real = shapes.iter().filter(|shape| shape.checked == CheckedAgainst::Mainnet).count();
    let checked = if shapes.is_empty() {
        "reads no events".into()
    } else {
        format!("{real} of {}", shapes.len())
    };
    format!(
        "[`{name}`](#{name}) | {} | {} | {checked}",
        admission.name().replace('_', "-"),
        tables.join(", ")
    )
}

fn section(source: &Description) -> Vec<String> {
    let mut lines = vec![format!("## {}\n\n{}\n", source.name, source.summary)];
    lines.push(format!("- Version: {}\n- Admission: {}", source.version, source.admission.rule()));
    lines.extend(source.time_rule.map(|rule| format!("- `published_at`: {rule}")));
    lines.extend(
        (!source.audited.is_empty()).then(|| format!("- Audited builds: {}", source.audited.len())),
    );
    lines.push(String::new());
    lines.extend(table(
        "Trust root | Role",
        source.roots.iter().map(|(role, root)| format!("`{root}` | {role}")),
    ));
    lines.extend(table(
        "Kind | From | Topics | Body | CheckedAgainst",
        source.shapes.iter().map(shape),
    ));
    lines
}

fn shape(shape: &ShapeDescription) -> String {
    let ShapeDescription { kind, topics, body, checked, .. } = shape;
    let kind = match shape.table {
        Some(ServedTable::ProtocolEvents) => format!("`{kind}`"),
        Some(table) => format!("in `{table}`"),
        None => "no row".to_owned(),
    };
    let call = if shape.is_call { "call " } else { "" };
    format!("{kind} | {} | {call}`{topics}` | `{body}` | {checked}", shape.roles.join(", "))
}
