//! The settings that shape rows, which the served tier remembers.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;
use ledgerproof_core::{Address, Network, ParseError, Party, project::Watch};
use ledgerproof_ingest::served::{Enabled, SettingsChange};

use super::Config;

#[derive(Args, Clone, Default)]
pub(crate) struct SourceFlags {
    /// Run these sources, or `all`: on new stores only these, and later these too. Remembered
    /// [default: as before; at first, all]
    #[arg(long, value_name = "SOURCE", env = "LEDGERPROOF_SOURCE", value_delimiter = ',')]
    pub(crate) source: Vec<String>,

    /// Keep transfers, movements and holdings of these assets (XLM, CODE:ISSUER or C…) too, or of `all`.
    /// Remembered; `prune --keep-assets` narrows it [default: as before; at first, none]
    #[arg(long, value_name = "ASSET", env = "LEDGERPROOF_WATCH", value_delimiter = ',')]
    pub(crate) watch: Vec<String>,

    /// Keep movements and holdings of these addresses (G…, M…, C…, B… or L…) too, in every asset.
    /// Remembered; `prune --keep-accounts` narrows it [default: as before; at first, none]
    #[arg(long, value_name = "ADDRESS", env = "LEDGERPROOF_WATCH_ACCOUNT", value_delimiter = ',')]
    pub(crate) watch_account: Vec<String>,
}

impl SourceFlags {
    pub(crate) fn source_names(&self, file: &Config) -> Vec<String> {
        flag_or_file(&self.source, &file.source)
    }

    pub(crate) fn assets(&self, file: &Config) -> Vec<String> {
        flag_or_file(&self.watch, &file.watch)
    }

    pub(crate) fn accounts(&self, file: &Config) -> Result<BTreeSet<Address>, ParseError> {
        parse_accounts(&flag_or_file(&self.watch_account, &file.watch_account))
    }

    /// What the flags and the file add. What they leave out stays as it is stored.
    pub(crate) fn change(&self, file: &Config, network: &Network) -> Result<SettingsChange> {
        let names = self.source_names(file);
        let assets = self.assets(file);
        let declared = file.sources.clone();
        let audited = file.audited.clone();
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
        change = change.watch_accounts(self.accounts(file)?);
        Ok(match &names[..] {
            [] => change,
            [all] if all == "all" => change.enable(Enabled::All),
            _ => change.enable(Enabled::Named(names.into_iter().collect())),
        })
    }
}

/// Each word is `none` or an address. A muxed one stands for its whole account.
pub(crate) fn parse_accounts(words: &[String]) -> Result<BTreeSet<Address>, ParseError> {
    let addresses = words.iter().map(|word| word.trim()).filter(|word| *word != "none");
    addresses.map(|word| word.parse().map(|party: Party| party.address)).collect()
}

fn flag_or_file(flag: &[String], file: &[String]) -> Vec<String> {
    let words = if flag.is_empty() { file } else { flag };
    words.iter().map(|word| word.trim().to_owned()).collect()
}
