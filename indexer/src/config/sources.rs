//! The settings that shape rows, which the served tier remembers.

use anyhow::Result;
use clap::Args;
use ledgerproof_core::{Network, project::Watch};
use ledgerproof_ingest::served::{Enabled, SettingsChange};

use super::Config;

#[derive(Args, Clone, Default)]
pub(crate) struct SourceFlags {
    /// Run only these sources, or `all`. Remembered [default: as before; at first, all]
    #[arg(long, value_name = "SOURCE", env = "LEDGERPROOF_SOURCE", value_delimiter = ',')]
    pub(crate) source: Vec<String>,

    /// Keep transfers and holdings of these assets (native, CODE:ISSUER or C…), or of `all` or
    /// `none`. Remembered [default: as before; at first, none]
    #[arg(long, value_name = "ASSET", env = "LEDGERPROOF_WATCH", value_delimiter = ',')]
    pub(crate) watch: Vec<String>,
}

impl SourceFlags {
    /// What the flags and the file say. What they leave out stays as it is stored.
    pub(crate) fn change(&self, file: &Config, network: &Network) -> Result<SettingsChange> {
        let or_file = |flag: &Vec<String>, file: &Vec<String>| {
            let words = if flag.is_empty() { file } else { flag };
            words.iter().map(|word| word.trim().to_owned()).collect::<Vec<_>>()
        };
        let (names, assets) =
            (or_file(&self.source, &file.source), or_file(&self.watch, &file.watch));
        let (declared, audited) = (file.sources.clone(), file.audited.clone());
        let mut change = SettingsChange::default().edit(move |all| {
            for (name, declaration) in &declared {
                all.entry(name.clone()).or_default().declaration = Some(declaration.clone());
            }
            for (name, settings) in all {
                if let Some(hashes) = audited.get(name) {
                    settings.audited.clone_from(hashes);
                }
            }
        });
        if !assets.is_empty() {
            change = change.watch(Watch::parse(&assets, network)?);
        }
        Ok(match &names[..] {
            [] => change,
            [all] if all == "all" => change.enable(Enabled::All),
            _ => change.enable(Enabled::Only(names.into_iter().collect())),
        })
    }
}
