//! What a folder remembers of one table's files, beyond their names.

use std::collections::BTreeMap;

use ledgerproof_core::{RangeSet, registry::Announced};
use serde::{Deserialize, Serialize};

/// Everything besides the ledgers that shapes rows, by name. All of a table's files share it.
pub(super) type Settings = BTreeMap<String, String>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) settings: Settings,
    /// The ledgers whose rows may have changed since their file was written.
    pub(super) outdated: RangeSet,
    /// The ledgers of a summary's file. Its name does not show gaps.
    pub(super) summed: RangeSet,
    /// How much of the stores' log of changes `outdated` accounts for.
    pub(super) log_position: u64,
    /// By source, the contracts that exported ledgers announced. A rerun skips those ledgers, and
    /// would otherwise lose the contracts' later rows.
    pub(super) announced: BTreeMap<String, Announced>,
}

impl Manifest {
    /// The first setting that differs, in words.
    pub(super) fn difference(&self, wanted: &Settings) -> Option<String> {
        let mut names = self.settings.keys().chain(wanted.keys());
        let name = names.find(|name| self.settings.get(*name) != wanted.get(*name))?;
        let [was, is] = [&self.settings, wanted].map(|it| it.get(name).map_or("none", |it| it));
        Some(format!("{name} was {was}, and is now {is}"))
    }
}
