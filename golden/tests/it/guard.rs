//! Refuses other rows under the same version, whatever has been done to the snapshots.
//!
//! Decoders are judged on the saved chain, never on the generator's newest. So a changed scene
//! needs no new version, and cannot hide a changed decoder.

use std::{collections::BTreeMap, fs, path::Path};

use ledgerproof_core::Hash;

pub(crate) const UPDATE: &str =
    "INSTA_UPDATE=always cargo test -p ledgerproof-golden -- --nocapture golden_rows";

const CHAIN: &str = "chain.xdr.zst";
const PINS: &str = "pins.txt";
const COMPRESSION_LEVEL: i32 = 19;

/// What one source makes of a chain.
pub(crate) struct Golden {
    pub(crate) source: String,
    pub(crate) version: u32,
    pub(crate) rows: usize,
    /// Of every row in full.
    pub(crate) digest: Hash,
    pub(crate) text: String,
}

pub(crate) enum Mode {
    Check,
    /// Moves the pins, and on to this chain, if the versions allow it.
    Update(Vec<u8>),
}

/// The goldens to hold the snapshots to, or what stands in the way.
pub(crate) fn hold(
    dir: &Path,
    mode: Mode,
    derive: impl Fn(&[u8]) -> Vec<Golden>,
) -> Result<Vec<Golden>, String> {
    let saved = zstd::decode_all(fs::File::open(dir.join(CHAIN)).unwrap()).unwrap();
    let goldens = derive(&saved);
    let pins = read_pins(dir);
    let mut refusals = Vec::new();
    let mut outdated = Vec::new();
    for Golden { source, version, digest, .. } in &goldens {
        let rebuild =
            format!("Deployments will need:\n    ledgerproof rebuild --source {source} --write");
        match pins.get(source) {
            Some(pin) if *pin == (*version, *digest) => {}
            Some((pinned, _)) if pinned < version => {
                outdated.push(format!("{source} went from version {pinned} to {version}. {rebuild}"));
            }
            Some((pinned, _)) => refusals.push(format!(
                "{source} no longer gives the rows of version {pinned}. If that is meant, raise its \
                 version to {} in core/src/sources. {rebuild}",
                pinned + 1
            )),
            None => outdated.push(format!("{source} has no golden yet.")),
        }
    }
    match mode {
        Mode::Check if refusals.is_empty() && outdated.is_empty() => Ok(goldens),
        Mode::Update(chain) if refusals.is_empty() => {
            for note in outdated {
                eprintln!("{note}");
            }
            let goldens = derive(&chain);
            save(dir, (chain != saved).then_some(&chain), &goldens);
            Ok(goldens)
        }
        _ => {
            let next = format!("Then update the goldens:\n    {UPDATE}");
            Err([refusals, outdated, vec![next]].concat().join("\n"))
        }
    }
}

fn read_pins(dir: &Path) -> BTreeMap<String, (u32, Hash)> {
    let pin = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [source, version, digest] => {
            (source.into(), (version.parse().unwrap(), digest.parse().unwrap()))
        }
        _ => panic!("{PINS}: {line:?} is not a source, a version and a digest"),
    };
    fs::read_to_string(dir.join(PINS)).unwrap().lines().map(pin).collect()
}

pub(crate) fn save(dir: &Path, chain: Option<&[u8]>, goldens: &[Golden]) {
    if let Some(chain) = chain {
        fs::write(dir.join(CHAIN), zstd::encode_all(chain, COMPRESSION_LEVEL).unwrap()).unwrap();
    }
    let pin = |it: &Golden| format!("{:<16} {} {}\n", it.source, it.version, it.digest);
    fs::write(dir.join(PINS), goldens.iter().map(pin).collect::<String>()).unwrap();
}
