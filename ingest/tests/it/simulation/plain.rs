//! The right answers, worked out with no fault and no rival. Each is kept for later seeds.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{Arc, LazyLock, Mutex},
};

use futures::FutureExt;
use ledgerproof_core::{
    LedgerRange, LedgerSeq, Limits, Network, extract,
    project::{LedgerInput, SourceSettings},
    registry::Announced,
    served::{Fact, ServedRow},
    sources,
};
use ledgerproof_fixtures::encode;
use ledgerproof_ingest::{
    Digest, Floors, Ingest, PipelineOptions, Workers,
    served::{Served, ServedState},
};

use crate::support::{
    layer::Connections,
    memory::{MemoryBucket, MemoryLake, MemoryServed, Tables, objects},
    story,
};

pub(super) fn options(workers: usize) -> PipelineOptions {
    static DEFAULT: LazyLock<PipelineOptions> = LazyLock::new(PipelineOptions::default);
    let mut options = DEFAULT.clone();
    options.workers = Workers::inline(NonZeroUsize::new(workers).unwrap());
    options
}

pub(super) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

/// A served tier that knows only that the sources outside the story are off. Setting those up
/// would cost more than the rest of a seed.
pub(super) fn blank() -> Arc<Tables> {
    static BLANK: LazyLock<Arc<Tables>> = LazyLock::new(|| {
        let served = Served::new(Arc::new(MemoryServed::default()));
        let network = Network::generated();
        let none = story::only(&[]);
        let limits = Limits::default();
        let configured = served.configure(&network, &none, &limits).now_or_never();
        let mut tables = Tables::default();
        let mut sources = configured.unwrap().unwrap().sources;
        sources.retain(|name, _| !story::SOURCES.contains(&name.as_str()));
        tables.sources = sources.into();
        tables.into()
    });
    BLANK.clone()
}

/// The digest of one worker's ingest of the whole story, under the settings and floors given.
pub(super) fn digest(state: &ServedState, has_lake: bool, floors: Floors) -> Digest {
    static KNOWN: Mutex<BTreeMap<String, Digest>> = Mutex::new(BTreeMap::new());
    let settings: BTreeMap<_, _> =
        state.enabled().map(|(name, it)| (name.to_owned(), it.settings.clone().unwrap())).collect();
    let key = format!("{settings:?} {has_lake} {floors:?}");
    if let Some(known) = KNOWN.lock().unwrap().get(&key) {
        return known.clone();
    }

    let bucket = Arc::new(MemoryBucket::holding(objects(&story::LEDGERS, 1)));
    let mut ingest = Ingest::new(bucket, Network::generated(), story::whole().into());
    let enabled = story::only(&settings.keys().map(String::as_str).collect::<Vec<_>>());
    ingest.settings = enabled.edit(move |all| all.extend(settings.clone()));
    let lake = has_lake.then(|| Arc::new(MemoryLake::default()) as _);
    let served = Arc::new(MemoryServed::holding(blank()));
    let pipeline = Connections { lake, served }.pipeline(options(1));
    let digest = runtime().block_on(async {
        assert!(pipeline.ingest(&ingest).await.unwrap().is_clean());
        pipeline.pruner().prune(floors).await.unwrap();
        pipeline.digest(LedgerRange::ALL).await.unwrap()
    });
    KNOWN.lock().unwrap().insert(key, digest.clone());
    digest
}

type Derivation = (u32, Arc<Vec<ServedRow>>);

/// A source's version, and its rows of one ledger given these earlier announcements.
pub(super) fn rows<'a>(
    source: &'static str,
    settings: &SourceSettings,
    ledger: LedgerSeq,
    announced: impl Iterator<Item = &'a ServedRow>,
) -> Derivation {
    type Case = (SourceSettings, Vec<Fact>, Derivation);
    static KNOWN: Mutex<BTreeMap<(&str, LedgerSeq), Vec<Case>>> = Mutex::new(BTreeMap::new());
    let announced = announced.collect::<Vec<_>>();
    let mut known = KNOWN.lock().unwrap();
    let facts = || announced.iter().map(|row| &row.fact);
    let cases = known.entry((source, ledger)).or_default();
    if let Some(case) = cases.iter().find(|it| it.0 == *settings && it.1.iter().eq(facts())) {
        return case.2.clone();
    }

    let network = Network::generated();
    let limits = Limits::default();
    let projector = sources::projector(source, settings, &network, &limits).unwrap();
    let meta = encode(&story::LEDGERS[(ledger.0 - story::whole().first().0) as usize]);
    let input =
        LedgerInput::of(&extract(meta.into(), &network, &limits).unwrap(), projector.needs());
    let mut registry = Announced::default();
    registry.learn(announced.iter().copied());
    let mut rows = projector.project(&[input], &registry).rows;
    rows.sort_by_key(|row| (row.table(), row.origin.id.clone()));
    let derivation = (projector.version(), Arc::new(rows));
    cases.push((settings.clone(), facts().cloned().collect(), derivation.clone()));
    derivation
}
