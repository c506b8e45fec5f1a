//! Declarations that are written from specs and from events.

mod seen;
mod specs;

use ledgerproof_core::{
    ContractId, Limits,
    draft::{Draft, Section, Spec},
    project::Declaration,
    served::ServedTable::ProtocolEvents,
};
use ledgerproof_fixtures::{Format, Op, id, val};
use serde_json::Value;
use stellar_xdr::{ContractEvent, ScVal};

use super::{
    declared::parse,
    harness::{Bench, emitting, pick},
};
use crate::support::{Values, by_alice, chain, rows};

const SHOP: ContractId = ContractId([2; 32]);

/// A section, read back as a settings file is.
struct Drafted {
    section: Section,
    declared: Declaration,
}

fn finish(mut draft: Draft, ops: impl IntoIterator<Item = Op>) -> Section {
    draft.observe(&rows(&chain(Format::default()).verbatim().close(ops.into_iter().map(by_alice))));
    draft.finish("", &[].into()).unwrap()
}

fn draft_as(name: &str, builds: &[Vec<u8>], ops: impl IntoIterator<Item = Op>) -> Drafted {
    let specs = builds.iter().map(|wasm| Spec::from_wasm(wasm).unwrap()).collect();
    let section = finish(Draft::new(name, [SHOP].into(), specs, &Limits::default()).unwrap(), ops);
    let mut all = parse(&section.toml).unwrap_or_else(|why| panic!("{why}\n{}", section.toml));
    assert_eq!(all.len(), 1);
    Drafted { section, declared: all.remove(name).unwrap() }
}

fn draft(builds: &[Vec<u8>], events: &[ContractEvent]) -> Drafted {
    draft_as("shop", builds, [emitting(events.to_vec())])
}

impl Drafted {
    /// Each event as `name: topics -> body`.
    fn events(&self) -> Vec<String> {
        let events = self.declared.events.iter();
        events.map(|it| format!("{}: {} -> {}", it.name, it.topics, it.body)).collect()
    }

    /// The kind and the fields of each event, all of which must be in a view with every key.
    #[track_caller]
    fn read(&self, events: &[ContractEvent]) -> Value {
        let mut bench = Bench::of("shop");
        bench.settings.declaration = Some(self.declared.clone());
        let found = bench.emit(events.to_vec());
        let views = bench.projector().views();
        let rows = pick(&found, ProtocolEvents, &["kind", "fields"]);
        let is_typed = |row: &&Value| {
            views.iter().any(|it| row[0] == it.kind) && row[1].get("_extra").is_none()
        };
        let typed = rows.as_array().unwrap().iter().filter(is_typed).count();
        assert_eq!(typed, events.len(), "{:?}\n{rows}\n{}", found.unrecognised, self.section.toml);
        rows
    }

    /// The comments, with their lines joined.
    fn comments(&self) -> String {
        let lines = self.section.toml.lines().filter_map(|line| line.strip_prefix("# "));
        lines.collect::<Vec<_>>().join(" ")
    }
}

/// From so few keys and types that values often meet in one place.
pub(super) fn value(values: &mut Values, depth: u8) -> ScVal {
    const KEYS: [&str; 6] = ["a", "b", "A", "_a", "id", "7"];
    let kind = values.draw::<u8>() % if depth == 0 { 6 } else { 10 };
    let count = usize::from(values.draw::<u8>() % 4);
    let from = usize::from(values.draw::<u8>() % 4);
    let mut inner = || value(values, depth.saturating_sub(1));
    match kind {
        0 => ScVal::Void,
        1 => val::u32(1),
        2 => val::i128(-1),
        3 => val::sym(KEYS[from]),
        4 => val::address(id::contract("other")),
        5 => values.draw(),
        6 => val::vec((0..count * from * from).map(|_| val::u32(1))),
        7 => val::vec((0..count).map(|_| inner())),
        8 => val::map(KEYS[from..from + count].iter().map(|key| (*key, inner()))),
        _ => val::map_of((0..count).map(|_| (inner(), inner()))),
    }
}
