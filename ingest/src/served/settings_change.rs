//! A change to the stored settings that shape rows, and the state that it leads to.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ledgerproof_core::{
    Address, LedgerRange, Limits, Network,
    project::{Declaration, SourceError, SourceSettings, Watch},
    served::Coverage,
    sources,
};

use super::{ServedState, SourceState};

/// Which sources to turn on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enabled {
    /// Those of later releases too.
    All,
    /// Only these, if nothing is written yet. Otherwise those that run already go on running.
    Named(BTreeSet<String>),
}

type Edit = dyn Fn(&mut BTreeMap<String, SourceSettings>) + Send + Sync;

/// A change to the stored settings. The default changes nothing.
#[derive(Clone, Default)]
pub struct SettingsChange {
    enabled: Option<Enabled>,
    disabled: BTreeSet<String>,
    edits: Vec<Arc<Edit>>,
    /// The sources whose new declaration may lose rows.
    pub(super) redeclared: BTreeSet<String>,
    /// The store has rows, though its coverage says otherwise.
    has_uncovered_rows: bool,
}

impl SettingsChange {
    pub fn enable(self, enabled: Enabled) -> Self {
        Self { enabled: Some(enabled), ..self }
    }

    /// These keep their rows, but write no more, whatever [`Self::enable`] says.
    pub fn disable(mut self, sources: impl IntoIterator<Item = String>) -> Self {
        self.disabled.extend(sources);
        self
    }

    /// `edit` is given every source's stored settings by name. It adds a name to declare a source.
    pub fn edit(
        mut self,
        edit: impl Fn(&mut BTreeMap<String, SourceSettings>) + Send + Sync + 'static,
    ) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    /// Replaces a declaration, even if rows go when they are derived again.
    pub fn redeclare(mut self, name: String, declaration: Declaration) -> Self {
        self.redeclared.insert(name.clone());
        self.edit(move |all| {
            all.entry(name.clone()).or_default().declaration = Some(declaration.clone());
        })
    }

    /// Watches these assets too.
    pub fn watch(self, more: Watch) -> Self {
        self.edit_watch(move |watched| watched.union(&more))
    }

    /// Stops watching all other assets, whose rows go when they are derived again.
    pub fn watch_only(self, kept: Watch) -> Self {
        self.edit_watch(move |watched| watched.intersection(&kept))
    }

    /// Watches these holders too.
    pub fn watch_accounts(self, more: BTreeSet<Address>) -> Self {
        self.edit_accounts(move |watched| watched | &more)
    }

    /// Stops watching all other holders, whose rows go when they are derived again.
    pub fn watch_only_accounts(self, kept: BTreeSet<Address>) -> Self {
        self.edit_accounts(move |watched| watched & &kept)
    }

    fn edit_accounts(
        self,
        edit: impl Fn(&BTreeSet<Address>) -> BTreeSet<Address> + Send + Sync + 'static,
    ) -> Self {
        self.edit(move |all| {
            for (_, settings) in all.iter_mut().filter(|(name, _)| sources::watches_accounts(name))
            {
                settings.accounts = edit(&settings.accounts);
            }
        })
    }

    fn edit_watch(self, edit: impl Fn(&Watch) -> Watch + Send + Sync + 'static) -> Self {
        self.edit(move |all| {
            for (_, settings) in all.iter_mut().filter(|(name, _)| sources::watches_assets(name)) {
                settings.watch = edit(&settings.watch);
            }
        })
    }

    /// The state that the change leads to from `old`, without touching any store.
    pub fn applied_to(
        &self,
        old: &ServedState,
        network: &Network,
        limits: &Limits,
    ) -> Result<ServedState, SourceError> {
        // A source that a release adds watches the assets that the deployment does.
        let initial = |name: String| {
            let is_new = !old.sources.contains_key(&name) && !old.coverage.contains_key(&name);
            let watch = if is_new && sources::watches_assets(&name) {
                old.watched_assets()
            } else {
                Watch::None
            };
            (name, SourceSettings { watch, ..SourceSettings::default() })
        };
        let mut settings: BTreeMap<_, _> = sources::names().into_iter().map(initial).collect();
        let stored = old.sources.iter();
        settings.extend(stored.filter_map(|(name, it)| Some((name.clone(), it.settings.clone()?))));
        self.edits.iter().for_each(|edit| edit(&mut settings));
        let chosen = match &self.enabled {
            Some(Enabled::Named(names)) => Some(names),
            _ => None,
        };
        let mut mentioned = chosen.into_iter().flatten().chain(&self.disabled);
        if let Some(unknown) = mentioned.find(|name| !settings.contains_key(*name)) {
            return Err(sources::unknown_source(unknown));
        }

        let written = old.covered_by_any().span();
        let mut new = old.clone();
        new.facts.network = Some(network.clone());
        let is_first_choice = chosen.is_some() && written.is_none() && !self.has_uncovered_rows;
        if is_first_choice || self.enabled == Some(Enabled::All) {
            new.facts.all_sources = !is_first_choice;
        }
        for (name, settings) in settings {
            // Nobody knows what its settings were, so they are not guessed.
            let is_lost = old.lost_sources().any(|lost| lost == name);
            if is_lost && settings == SourceSettings::default() && !self.names(&name) {
                continue;
            }
            let stamps = old.coverage.get(&name).into_iter().flat_map(Coverage::ranges);
            let last_revision = stamps.map(|(_, stamp)| stamp.revision).max().unwrap_or(0);
            let old = old.sources.get(&name);
            let is_unchanged = old.is_some_and(|old| old.settings.as_ref() == Some(&settings));
            // Only settings that are new here need the cost of a check.
            let is_checked = is_unchanged || settings == SourceSettings::default();
            let check =
                || sources::projector(&name, &settings, network, limits).map(|it| it.version());
            let built_in =
                if settings.declaration.is_none() { sources::version(&name) } else { None };
            let version = match built_in {
                Some(version) if is_checked => Ok(version),
                _ => check(),
            };
            let version = match version {
                Ok(version) => version,
                // A newer release's source, which this one leaves as it is.
                Err(_) if is_unchanged => continue,
                Err(error) => return Err(error),
            };
            if old.is_some_and(|old| old.version > version || old.settings.is_none()) {
                continue;
            }
            let is_declared = built_in.is_none();
            let enabled = match &self.enabled {
                _ if self.disabled.contains(&name) => false,
                Some(Enabled::All) => true,
                Some(Enabled::Named(names)) if names.contains(&name) => true,
                _ if is_first_choice => false,
                _ => old.map_or(new.facts.all_sources || is_declared, |old| old.enabled),
            };
            let stored = old.and_then(|old| old.settings.as_ref());
            let reshapes = !stored.is_some_and(|stored| stored.gives_same_rows(&settings));
            let narrows = stored.is_some_and(|stored| stored.is_narrowed_by(&settings))
                || (reshapes && self.redeclared.contains(&name));
            if narrows && let Some(coverage) = new.coverage.get_mut(&name) {
                coverage.mark_narrowed(LedgerRange::ALL);
            }
            let (revision, registry) =
                old.map_or((last_revision, 0), |it| (it.revision, it.registry_revision));
            let state = SourceState {
                enabled,
                version,
                settings: Some(settings),
                revision: revision.saturating_add(reshapes.into()),
                registry_revision: registry.wrapping_add((!is_unchanged).into()),
                rebuilding: old.and_then(|old| old.rebuilding),
                added_over: match old {
                    Some(old) => old.added_over,
                    None if is_declared || is_lost => None,
                    None => written,
                },
            };
            new.sources.insert(name, state);
        }
        Ok(new)
    }

    /// For a store that has rows although its coverage says otherwise, or does not.
    pub(super) fn with_uncovered_rows(&self, has_uncovered_rows: bool) -> Self {
        Self { has_uncovered_rows, ..self.clone() }
    }

    fn names(&self, source: &str) -> bool {
        self.disabled.contains(source)
            || match &self.enabled {
                Some(Enabled::All) => true,
                Some(Enabled::Named(names)) => names.contains(source),
                None => false,
            }
    }
}
