//! Any file, and any spec within one, gives an error or settings that can be used as they stand.

#![no_main]

use std::collections::BTreeMap;

use ledgerproof_core::{
    ContractId, Limits,
    draft::{Draft, Spec},
    project::Declaration,
    sources::check_declared,
    text::printable,
};
use ledgerproof_fixtures::wasm;

type Settings = BTreeMap<String, BTreeMap<String, Declaration>>;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(bytes);
    check(&wasm::with_sections([("contractspecv0", bytes)]));
});

fn check(wasm: &[u8]) {
    let Ok(spec) = Spec::from_wasm(wasm) else { return };
    let draft = Draft::new("shop", [ContractId([2; 32])].into(), vec![spec], &Limits::default());
    let section = match draft.unwrap().finish("", &BTreeMap::new()) {
        Ok(section) => section,
        Err(error) => {
            let is_limit = ["at most", "more than"].iter().any(|it| error.to_string().contains(it));
            return assert!(is_limit, "{error}");
        }
    };
    let settings: Settings = toml::from_str(&section.toml).unwrap();
    assert!(settings.keys().eq(["sources"]) && settings["sources"].keys().eq(["shop"]));
    check_declared(&settings["sources"]).unwrap();
    let mut lines = section.toml.lines().chain(section.warnings.iter().map(String::as_str));
    assert!(lines.all(|line| printable(line) == line));
}
