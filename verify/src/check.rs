//! What a gate declares, and the hooks through which the pass feeds it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use ledgerproof_core::RangeSet;

use crate::{
    error::Result,
    observations::Observations,
    pass::{
        Deriver, LakeWindow, LedgerCopies, PassContext, PassEnd, Predecessor, ServedWindow,
        SoundLedger, SoundWindow, SourceDerivation,
    },
};

pub(crate) struct GateSpec {
    pub(crate) name: &'static str,
    /// What holds if the gate passes.
    pub(crate) claim: &'static str,
    /// What it counts, in the plural.
    pub(crate) unit: &'static str,
    pub(crate) needs: &'static [Need],
    pub(crate) blames: Blames,
    /// The store whose ledgers count as verified once this gate has compared them. Any other gate
    /// can only fail a ledger.
    pub(crate) certifies: Option<Certifies>,
    /// Whether `repair` runs it.
    pub(crate) guides_repair: bool,
    /// Makes the gate's state for one pass.
    pub(crate) start: fn(&PassContext) -> Box<dyn Check>,
}

/// What the pass reads or computes only if a gate of the run asks for it. Every gate gets each
/// ledger's rows and its predecessor's header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// [`LedgerCopies::indexed`] and [`LedgerCopies::index_sums`].
    Index,
    /// [`LedgerCopies::bucket`], even of a ledger that the lake has.
    BucketCopy,
    /// Every source's rows, derived afresh.
    DerivedRows,
    /// The served tier's stored rows.
    ServedRows,
}

/// What the verdict holds a gate's findings against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blames {
    Lake,
    /// The lake, or the bucket if the finding says so. A damaged bucket fails no stored row.
    LakeOrBucket,
    /// The rows of the finding's source, or of every source if it names none.
    SourceRows,
    /// The code that a source's contracts ran. Its rows may still be right.
    SourceCode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Certifies {
    /// The pass needs this gate's judgement of which ledgers are sound. So it runs in every pass,
    /// although it is reported only if it was asked for.
    Lake,
    Sources,
    /// Not a store, but the net entry changes of the ledgers that it compared.
    NetChanges,
}

/// What a gate should compare. Whatever of it the gate does not record is reported as unchecked.
pub(crate) enum DueLedgers {
    Lake(RangeSet),
    /// Each source's fresh ledgers.
    Sources,
}

/// One gate's state during a pass. The hooks are listed in the order in which a window meets them.
///
/// Those that are not `async` run on the workers. The first three may run for several windows at
/// once. They and [`Self::check_served`] run a second time on a window with findings, since a writer
/// may have been at work, and only what both runs find is kept.
#[async_trait]
pub(crate) trait Check: Send + Sync {
    fn due(&self, context: &PassContext) -> DueLedgers;

    /// What the lake holds in a window, before any of it is trusted.
    fn check_lake(&self, _: &PassContext, _: &LakeWindow, _: &mut Observations) {}

    /// One ledger as the lake and the bucket have it. Later hooks get the lake's copy unless a gate
    /// calls [`Observations::mark_unsound`] by now.
    fn check_copies(&self, _: &PassContext, _: &LedgerCopies, _: &mut Observations) {}

    /// A window's sound ledgers, for a gate that reads something more of its own.
    async fn check_window(
        &self,
        _: &PassContext,
        _: &Arc<SoundWindow>,
        _: &mut Observations,
    ) -> Result<()> {
        Ok(())
    }

    /// One sound ledger. A window's ledgers are checked in parallel.
    fn check_ledger(
        &self,
        _: &PassContext,
        _: &SoundLedger,
        _: Option<Predecessor>,
        _: &mut Observations,
    ) {
    }

    /// One source's rows for some consecutive ledgers. Each source's come in order.
    fn check_derivation(&self, _: &PassContext, _: &SourceDerivation, _: &mut Observations) {}

    /// Each window in ascending order, for a gate that carries state from ledger to ledger.
    fn check_in_order(
        &self,
        _: &PassContext,
        _: &SoundWindow,
        _: &[Deriver],
        _: &mut Observations,
    ) {
    }

    /// After each window's [`Self::check_in_order`], for what that left to be fetched.
    async fn after_window(&self, _: &PassContext) -> Result<Vec<Observations>> {
        Ok(Vec::new())
    }

    fn check_served(&self, _: &PassContext, _: &ServedWindow, _: &mut Observations) {}

    /// After the last window.
    async fn finish(&self, _: &PassContext, _: &mut PassEnd<'_>) -> Result<()> {
        Ok(())
    }
}

/// For a gate's own state. A panic on a worker ends the pass, so a poisoned lock is never relied on.
pub(crate) fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
