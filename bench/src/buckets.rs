//! The input: real ledgers, and long chains made by repeating them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use ledgerproof_core::layout::Layout;

use crate::process::Run;

/// The first of the dense pubnet ledgers, which chains that repeat them start with too.
pub(crate) const FIRST: u32 = 63_092_982;
pub(crate) const REAL_LEDGERS: u32 = 20;
pub(crate) const DENSE_LEDGERS: u32 = 2_000;
pub(crate) const SPARSE_LEDGERS: u32 = 32_000;

/// The flags for the first `count` dense ledgers.
pub(crate) fn first_ledgers(count: u32) -> String {
    format!("--from {FIRST} --to {}", FIRST + count - 1)
}

/// A folder in galexie's layout.
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn in_corpus(corpus: &Path, name: &str) -> Result<Self> {
        let path = corpus.join(name);
        let found = path.canonicalize();
        found.map(Self).with_context(|| format!("there are no ledgers at {}", path.display()))
    }

    /// The chain called `name` in `scratch`, written now unless it was before.
    pub(crate) async fn repeated(
        &self,
        scratch: &Path,
        name: &str,
        flags: impl FnOnce(Run) -> Run,
    ) -> Result<Self> {
        let out = scratch.join(name);
        if !out.exists() {
            let generate = Run::new(scratch, "fixture generate --repeat")?.arg(&self.0);
            flags(generate).arg("--out").arg(&out).measure().await?;
        }
        Ok(Self(out))
    }

    /// The key of every file, in order.
    pub(crate) fn keys(&self) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        let mut pending = vec![self.0.clone()];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
            } else {
                keys.push(path.strip_prefix(&self.0)?.to_string_lossy().into_owned());
            }
        }
        keys.sort();
        Ok(keys)
    }

    /// Each object's first ledger and key, oldest first.
    pub(crate) fn objects(&self) -> Result<Vec<(u32, String)>> {
        let object = |key: String| Some((Layout::parse_key(&key)?.first().0, key));
        Ok(self.keys()?.into_iter().rev().filter_map(object).collect())
    }

    /// The keys of the first `count` dense ledgers, oldest first.
    pub(crate) fn dense_keys(&self, count: u32) -> Result<Vec<String>> {
        let mut objects = self.objects()?;
        objects.retain(|(ledger, _)| (FIRST..FIRST + count).contains(ledger));
        let keys: Vec<_> = objects.into_iter().map(|(_, key)| key).collect();
        let folder = self.0.display();
        let wanted = first_ledgers(count);
        ensure!(keys.len() == count as usize, "{folder} needs an object for each of {wanted}");
        Ok(keys)
    }
}
