//! Running sources over a window of checked ledgers.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use ledgerproof_core::{
    LedgerRange,
    lake::LakeLedger,
    project::{LedgerInput, Needs},
};
use ledgerproof_services::StoreError;

use super::SourceCache;
use crate::{
    Error, Workers,
    served::{ActiveSource, Links, SourceWrite, Window},
};

/// The sources that a window is to be derived for.
#[derive(Clone)]
pub(super) struct PendingSources {
    pub(super) sources: Vec<ActiveSource>,
    /// Whether the coverage says that any source has written in the window before.
    pub(super) is_covered: bool,
}

/// A window's rows, ready to commit.
pub(super) struct Derived {
    pub(super) window: Window,
    pub(super) is_covered: bool,
    /// Kept in case the rows must be derived again under a newer registry.
    inputs: Arc<Vec<LedgerInput>>,
    needs: Needs,
    pub(super) writes: Vec<SourceWrite>,
    /// By source, why it gave no rows.
    pub(super) failed: BTreeMap<String, String>,
}

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct Deriver {
    pub(super) sources: SourceCache,
    pub(super) workers: Workers,
}

impl PendingSources {
    pub(super) fn needs(&self) -> Needs {
        self.sources.iter().map(|it| it.projector.needs()).fold(Needs::NOTHING, Needs::union)
    }
}

impl Deriver {
    /// The selected sources that lack fresh rows for any ledger of a range.
    pub(super) async fn pending_sources(
        &self,
        range: LedgerRange,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<PendingSources, StoreError> {
        let (state, mut sources) = self.sources.load().await?;
        sources.retain(|it| {
            is_selected(it.name()) && state.fresh(it.name()).within(range).len() < range.len()
        });
        let is_covered = !state.covered_by_any().within(range).is_empty();
        Ok(PendingSources { sources, is_covered })
    }

    /// `ledgers` are those of `range`, in order. The bucket's and the lake's both come this way.
    pub(super) async fn derive(
        &self,
        range: LedgerRange,
        ledgers: Vec<Arc<LakeLedger>>,
        pending: PendingSources,
    ) -> Result<Derived, Error> {
        let needs = pending.needs();
        let mut inputs = Vec::new();
        if !pending.sources.is_empty() {
            let to_inputs = move || ledgers.iter().map(|it| LedgerInput::of(it, needs)).collect();
            inputs = self.workers.run(to_inputs).await?;
        }
        self.derive_inputs(range, inputs.into(), needs, pending).await
    }

    pub(super) async fn derive_inputs(
        &self,
        range: LedgerRange,
        inputs: Arc<Vec<LedgerInput>>,
        needs: Needs,
        pending: PendingSources,
    ) -> Result<Derived, Error> {
        let links = inputs.iter().map(|input| *input.link()).collect();
        let derived = Derived {
            window: Window { range, links, stored_links: Links::Respect },
            is_covered: pending.is_covered,
            inputs,
            needs,
            writes: Vec::new(),
            failed: BTreeMap::new(),
        };
        self.project(derived, pending.sources).await
    }

    /// Derives a run of a window's ledgers as a window of its own.
    pub(super) async fn derive_part(
        &self,
        whole: &Derived,
        run: LedgerRange,
    ) -> Result<Derived, Error> {
        let inputs = whole.inputs.iter().filter(|it| run.contains(it.link().ledger)).cloned();
        let inputs = Arc::new(inputs.collect());
        let sources = whole.writes.iter().map(|write| write.source.clone()).collect();
        let pending = PendingSources { sources, is_covered: whole.is_covered };
        let mut part = self.derive_inputs(run, inputs, whole.needs, pending).await?;
        part.window.stored_links = whole.window.stored_links;
        Ok(part)
    }

    /// Derives a window again for the named sources only, under their present settings and registry.
    /// Those may concern ledgers that were not read, so such a window is left for a later pass.
    pub(super) async fn refresh(
        &self,
        derived: Derived,
        names: &[String],
    ) -> Result<Derived, Error> {
        let (_, mut sources) = self.sources.load().await?;
        let has_its_input = |it: &ActiveSource| {
            derived.window.is_whole() && derived.needs.union(it.projector.needs()) == derived.needs
        };
        sources.retain(|it| names.iter().any(|name| name == it.name()) && has_its_input(it));
        self.project(derived, sources).await
    }

    async fn project(
        &self,
        mut derived: Derived,
        sources: Vec<ActiveSource>,
    ) -> Result<Derived, Error> {
        let project = move || {
            derived.writes.clear();
            for source in sources {
                let project = || source.projector.project(&derived.inputs, &source.announced);
                if let Ok(projection) = catch_unwind(AssertUnwindSafe(project)) {
                    derived.writes.push(SourceWrite { source, projection });
                } else {
                    let why = format!("its decoder crashed in ledgers {}", derived.window.range);
                    derived.failed.insert(source.name().to_owned(), why);
                }
            }
            derived
        };
        Ok(self.workers.run(project).await?)
    }
}
