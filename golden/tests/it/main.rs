//! Each source's rows on a generated chain, and the guard that ties them to its version.

#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod guard;
mod guard_on_trial;
mod render;

use std::path::Path;

use bytes::Bytes;
use ledgerproof_core::{
    Limits, Network, extract,
    project::{LedgerInput, Projection, Projector, SourceSettings, Watch},
    registry::Announced,
    sources, xdr,
};
use ledgerproof_fixtures::{Generator, LedgerParts, Plan};

use self::guard::{Golden, Mode};

/// Every scene shows all that it can do within this many.
const LEDGERS: u32 = 20;

/// Ledgers, back to back.
fn generate(plan: &Plan) -> Vec<u8> {
    Generator::new(plan).unwrap().flat_map(|ledger| ledger.bytes()).collect()
}

/// What some sources make of a chain, with every asset watched.
fn project(chain: &[u8], names: &[String]) -> Vec<(Projector, Projection)> {
    let network = Network::generated();
    let limits = Limits::default();
    let mut rest = Bytes::copy_from_slice(chain);
    let mut ledgers = Vec::new();
    while !rest.is_empty() {
        let meta = rest.split_to(xdr::measure_ledger(&rest, &limits).unwrap().len);
        ledgers.push(extract(meta, &network, &limits).unwrap());
    }
    let settings = SourceSettings { watch: Watch::All, ..SourceSettings::default() };
    let project = |name: &String| {
        let projector = sources::projector(name, &settings, &network, &limits).unwrap();
        let inputs: Vec<_> =
            ledgers.iter().map(|it| LedgerInput::of(it, projector.needs())).collect();
        let projection = projector.project(&inputs, &Announced::default());
        (projector, projection)
    };
    names.iter().map(project).collect()
}

fn goldens(chain: &[u8]) -> Vec<Golden> {
    let projected = project(chain, &sources::names());
    projected.iter().map(|(projector, projection)| render::golden(projector, projection)).collect()
}

#[test]
fn each_source_gives_its_golden_rows() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mode = match std::env::var("INSTA_UPDATE").as_deref() {
        Ok("always") => Mode::Update(generate(&Plan { ledgers: LEDGERS, ..Plan::default() })),
        _ => Mode::Check,
    };
    let goldens = guard::hold(dir, mode, goldens).unwrap_or_else(|why| panic!("\n{why}\n"));
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(dir.join("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for Golden { source, rows, text, .. } in goldens {
        assert!(rows > 0, "{source} has no rows: give it a scene, then run `{}`", guard::UPDATE);
        settings.bind(|| insta::assert_snapshot!(source, text));
    }
}
