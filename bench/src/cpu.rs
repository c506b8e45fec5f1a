//! The contenders that need no store: one thread, the real ledgers, and their CPU time.

use std::{
    cell::Cell,
    fs,
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use ledgerproof_core::{
    Limits, Network, extract,
    lake::LakeLedger,
    movements,
    project::{LedgerInput, Needs, Projector, Watch},
    registry::Announced,
};
use ledgerproof_ingest::{
    bucket::{Fetched, Object},
    served::{ServedState, SettingsChange},
};
use nix::sys::resource::{UsageWho, getrusage};
use stellar_xdr::{LedgerCloseMetaBatch, ReadXdr};

use crate::{
    buckets::{Folder, REAL_LEDGERS},
    process::cpu_ms,
    samples::{Quantity, Samples, float},
};

/// A pass takes a tenth of a second, so many fit into a round.
const PASSES: usize = 11;

/// Above the size of any of the ledgers, so that the baseline decompresses in one call.
const LEDGER_ROOM: usize = 4 << 20;

pub(crate) struct Contenders {
    objects: Vec<(Object, Bytes)>,
    sources: Vec<Projector>,
    /// The same sources, with every asset watched.
    watching: Vec<Projector>,
    network: Network,
    limits: Limits,
}

impl Contenders {
    pub(crate) fn new(pubnet: &Folder) -> Result<Self> {
        let mut objects = Vec::new();
        for key in pubnet.dense_keys(REAL_LEDGERS)? {
            let stored = Bytes::from(fs::read(pubnet.0.join(&key))?);
            objects.extend(Object::galexie(key, stored.len() as u64).map(|it| (it, stored)));
        }
        let network = Network::pubnet();
        let limits = Limits::default();
        let sources = projectors(&SettingsChange::default(), &network, &limits)?;
        let watch_all = SettingsChange::default().watch(Watch::All);
        let watching = projectors(&watch_all, &network, &limits)?;
        Ok(Self { objects, sources, watching, network, limits })
    }

    pub(crate) fn stored_kb(&self) -> f64 {
        float(self.objects.iter().map(|(object, _)| object.size).sum())
            / 1e3
            / f64::from(REAL_LEDGERS)
    }

    pub(crate) fn measure(&self, samples: &mut Samples) -> Result<()> {
        for _ in 0..PASSES {
            samples.add(Quantity::MovementsMs, self.movements_ms()?);
            samples.add(Quantity::BaselineMs, per_ledger(|| self.decode_in_full())?);
            samples.add(Quantity::ExtractMs, per_ledger(|| self.extract(|_| 1))?);
            for (quantity, sources) in
                [(Quantity::SourcesMs, &self.sources), (Quantity::WatchingMs, &self.watching)]
            {
                samples.add(quantity, per_ledger(|| self.extract(|it| project(sources, it)))?);
            }
        }
        Ok(())
    }

    /// The baseline, B.
    fn decode_in_full(&self) -> Result<usize> {
        let mut zstd = zstd::bulk::Decompressor::new()?;
        let mut ledgers = 0;
        let mut xdr = Vec::with_capacity(LEDGER_ROOM);
        for (_, stored) in &self.objects {
            zstd.decompress_to_buffer(stored, &mut xdr)?;
            let batch = LedgerCloseMetaBatch::from_xdr(&xdr, stellar_xdr::Limits::none())?;
            ledgers += black_box(batch).ledger_close_metas.len();
        }
        Ok(ledgers)
    }

    /// Each ledger's are derived straight after its extraction, as in a command.
    fn movements_ms(&self) -> Result<f64> {
        let spent = Cell::new(Duration::ZERO);
        let made = self.extract(|ledger| {
            let start = Instant::now();
            let made = black_box(movements::of_ledger(ledger, &self.network, &self.limits));
            let made = made.movements.len();
            spent.set(spent.get() + start.elapsed());
            made
        })?;
        ensure!(made > 0, "there are no movements");
        Ok(spent.get().as_secs_f64() * 1e3 / f64::from(REAL_LEDGERS))
    }

    fn extract(&self, then: impl Fn(&LakeLedger) -> usize) -> Result<usize> {
        let mut made = 0;
        for (object, stored) in self.objects.iter().cloned() {
            for (_, meta) in Fetched::galexie(object, stored, self.limits).unpack()? {
                made += then(&black_box(extract(meta, &self.network, &self.limits)?));
            }
        }
        Ok(made)
    }
}

fn projectors(
    change: &SettingsChange,
    network: &Network,
    limits: &Limits,
) -> Result<Vec<Projector>> {
    let state = change.applied_to(&ServedState::default(), network, limits)?;
    Ok(state.enabled().filter_map(|(name, _)| state.projector(name, limits)).collect())
}

fn project(sources: &[Projector], ledger: &LakeLedger) -> usize {
    let needs = sources.iter().map(Projector::needs).fold(Needs::NOTHING, Needs::union);
    let input = [LedgerInput::of(ledger, needs)];
    let announced = Announced::default();
    sources.iter().map(|it| black_box(it.project(&input, &announced)).rows.len()).sum()
}

/// `pass` says how many things it made, since one that made none would be quick.
fn per_ledger(pass: impl FnOnce() -> Result<usize>) -> Result<f64> {
    let spent = || getrusage(UsageWho::RUSAGE_SELF).map(|usage| cpu_ms(&usage));
    let before = spent()?;
    ensure!(pass()? > 0, "a contender made nothing");
    Ok((spent()? - before) / f64::from(REAL_LEDGERS))
}
