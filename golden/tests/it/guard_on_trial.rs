//! The guard against a decoder that changes.

use std::fs;

use ledgerproof_core::{Timestamp, project::Projection, served::Fact};
use ledgerproof_fixtures::Plan;
use tempfile::TempDir;

use crate::{
    generate,
    guard::{self, Golden, Mode},
    project, render,
};

const REBUILD: &str = "ledgerproof rebuild --source reflector --write";

type Change = fn(&mut Projection);

const UNCHANGED: Change = |_| {};

/// In the last row, which no snapshot shows.
const SHIFTED_TIME: Change = |projection| {
    let Fact::OracleUpdate(update) = &mut projection.rows.last_mut().unwrap().fact else {
        panic!()
    };
    update.published_at = Timestamp::from_millis(update.published_at.millis().unsigned_abs() + 1);
};

fn chain(seed: u64) -> Vec<u8> {
    generate(&Plan { seed, ledgers: 6, ..Plan::default() })
}

fn decoder(version: u32, change: Change) -> impl Fn(&[u8]) -> Vec<Golden> {
    move |chain| {
        let (projector, mut projection) = project(chain, &["reflector".into()]).remove(0);
        change(&mut projection);
        vec![Golden { version, ..render::golden(&projector, &projection) }]
    }
}

/// Pinned at version 5.
fn pinned() -> TempDir {
    let dir = TempDir::new().unwrap();
    let chain = chain(1);
    guard::save(dir.path(), Some(&chain), &decoder(5, UNCHANGED)(&chain));
    dir
}

fn refusal(dir: &TempDir, mode: Mode, version: u32, change: Change) -> Option<String> {
    guard::hold(dir.path(), mode, decoder(version, change)).err()
}

#[test]
fn other_rows_under_the_same_version_fail_even_after_accepting_them() {
    let dir = pinned();
    let files = || ["pins.txt", "chain.xdr.zst"].map(|it| fs::read(dir.path().join(it)).unwrap());
    let before = files();
    assert_eq!(refusal(&dir, Mode::Check, 5, UNCHANGED), None);
    for change in [SHIFTED_TIME, |projection| drop(projection.rows.pop())] {
        // The second update comes with other scenes, which must not be an excuse.
        for mode in [Mode::Check, Mode::Update(chain(1)), Mode::Update(chain(2)), Mode::Check] {
            let why = refusal(&dir, mode, 5, change).unwrap();
            assert!(why.contains("raise its version to 6") && why.contains(REBUILD), "{why}");
        }
    }
    assert_eq!(files(), before);
}

#[test]
fn a_raised_version_passes_once_updated_and_cannot_be_lowered_again() {
    let dir = pinned();
    let why = refusal(&dir, Mode::Check, 6, SHIFTED_TIME).unwrap();
    assert!(why.contains(REBUILD) && why.contains(guard::UPDATE), "{why}");
    assert_eq!(refusal(&dir, Mode::Update(chain(1)), 6, SHIFTED_TIME), None);
    assert_eq!(refusal(&dir, Mode::Check, 6, SHIFTED_TIME), None);
    assert!(refusal(&dir, Mode::Update(chain(1)), 5, SHIFTED_TIME).is_some());
}

#[test]
fn other_scenes_need_no_new_version() {
    let dir = pinned();
    let digest = |mode| guard::hold(dir.path(), mode, decoder(5, UNCHANGED)).unwrap()[0].digest;
    let before = digest(Mode::Check);
    let updated = digest(Mode::Update(chain(2)));
    assert_ne!(before, updated);
    assert_eq!(digest(Mode::Check), updated);
}
