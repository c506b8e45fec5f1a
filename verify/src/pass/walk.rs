//! Drives the windows through their stages, and then lets each gate finish.

use std::{mem::take, pin::pin, sync::Arc};

use futures::{FutureExt, TryStreamExt, future::try_join_all};
use ledgerproof_core::{
    RangeSet,
    lake::{Evidence, LedgerRow},
    served::ServedTable,
};

use super::{
    Deriver, Pass, PassEnd, PassOutcome, Predecessor, SoundWindow,
    audit::{self, Digests},
    derive::WindowInput,
    read::{self, ReadWindow},
    served::{self, ExpectedRows},
    skipped, windows,
};
use crate::{
    CheckedPeriod, OnProgress, PassProgress,
    check::Need,
    error::Result,
    observations::ObservationsByGate,
    remedy::{Remedy, ServedPart},
    tally::RunTally,
};

/// A window takes about 100 MB while it is checked.
const MAX_WINDOWS_AHEAD: usize = 8;

/// What one window leaves for the next.
struct Walk<'a> {
    pass: &'a Arc<Pass>,
    tally: RunTally,
    derivers: Vec<Deriver>,
    period: CheckedPeriod,
    unproven_events: u64,
    /// The newest checked ledger that is sound, and whether the lake holds it.
    last_head: Option<(LedgerRow, bool)>,
    digests: Digests,
}

pub(super) async fn run(pass: &Arc<Pass>, progress: OnProgress<'_>) -> Result<PassOutcome> {
    let context = &pass.context;
    let survey = &context.survey;
    let mut walk = Walk {
        pass,
        tally: RunTally::new(&context.options),
        derivers: survey.sources.iter().map(|source| Deriver::new(source, survey)).collect(),
        period: CheckedPeriod::default(),
        unproven_events: 0,
        last_head: None,
        digests: Digests::default(),
    };
    let registry_ledgers = context.registry_ledgers();
    let mut so_far = PassProgress { done: 0, total: context.work.len() + registry_ledgers.len() };
    progress(so_far);
    // Spawned, so that they go on while this task derives. Dropping a handle cancels its task.
    let reads = windows::cut(context, &registry_ledgers).map_ok(|window| {
        let (task, handle) = read::read(Arc::clone(pass), window).remote_handle();
        tokio::spawn(task);
        handle
    });
    let mut reads = pin!(reads.try_buffered((context.workers.count() + 1).min(MAX_WINDOWS_AHEAD)));
    while let Some(window) = reads.try_next().await? {
        so_far.done += window.sound.range.len();
        walk.step(window).await?;
        progress(so_far);
    }
    walk.finish().await
}

impl Walk<'_> {
    async fn step(&mut self, window: ReadWindow) -> Result<()> {
        let ReadWindow { sound, in_lake, head_before, digests, indexed, mut seen } = window;
        let is_checked = sound.is_checked;
        if is_checked {
            seen.merge(self.check_ledgers(&sound, in_lake, head_before).await?);
            self.advance(&sound, in_lake);
            self.digests.add_lake(&digests);
            self.digests.add_index(indexed);
        }
        let mut expected = ExpectedRows::of_headers(&sound);
        if self.pass.context.needs(Need::DerivedRows) {
            seen.merge(self.derive(&sound, &mut expected).await?);
        }
        seen.merge(self.check_in_order(sound).await?);
        for (gate, check) in &self.pass.checks {
            for of_gate in check.after_window(&self.pass.context).await? {
                self.tally.add(*gate, of_gate);
            }
        }
        if self.pass.context.needs(Need::ServedRows) {
            let (of_served, served) = served::check(self.pass, expected).await?;
            seen.merge(of_served);
            if is_checked {
                let mut digests = take(&mut self.digests);
                let add = move |pass: &Pass| {
                    digests.add_served(&pass.context.survey.served, served);
                    digests
                };
                self.digests = self.pass.on_worker(add).await?;
            }
        }
        if !is_checked {
            seen.keep_only(&Remedy::Rederive(ServedPart::Rows(ServedTable::Announcements)));
        }
        for (gate, seen) in seen.0 {
            self.tally.add(gate, seen);
        }
        Ok(())
    }

    async fn check_ledgers(
        &self,
        window: &Arc<SoundWindow>,
        in_lake: bool,
        head_before: Option<LedgerRow>,
    ) -> Result<ObservationsByGate> {
        let last = self.last_head.clone();
        let last = last.filter(|(head, _)| head.ledger.next() == Some(window.range.first()));
        let before = Arc::new(last.or(head_before.map(|head| (head, true))));
        let checks = (0..window.ledgers.len()).map(|index| {
            let window = Arc::clone(window);
            let before = Arc::clone(&before);
            self.pass.on_worker(move |pass| {
                let ledger = &window.ledgers[index];
                let previous = match window.ledgers[..index].last() {
                    Some(previous) => Some((&previous.rows.head, in_lake)),
                    None => (*before).as_ref().map(|(head, held)| (head, *held)),
                };
                let previous = previous
                    .filter(|(head, _)| head.ledger.next() == Some(ledger.rows.sequence()))
                    .map(|(head, held)| Predecessor { head, both_in_lake: held && in_lake });
                pass.each_gate(|gate, seen| {
                    gate.check_ledger(&pass.context, ledger, previous, seen);
                })
            })
        });
        let mut seen = ObservationsByGate::default();
        for of_ledger in try_join_all(checks).await? {
            seen.merge(of_ledger);
        }
        Ok(seen)
    }

    fn advance(&mut self, window: &SoundWindow, in_lake: bool) {
        self.period.ledgers.extend(window.sequences().ranges());
        let events = window.ledgers.iter().flat_map(|ledger| &ledger.rows.events);
        let unproven = events.filter(|event| event.evidence == Evidence::Unproven);
        self.unproven_events += unproven.count() as u64;
        if let (Some(first), Some(last)) = (window.ledgers.first(), window.ledgers.last()) {
            self.period.first_closed_at.get_or_insert(first.rows.head.closed_at);
            self.period.last_closed_at = Some(last.rows.head.closed_at);
            self.last_head = Some((last.rows.head.clone(), in_lake));
        }
    }

    async fn derive(
        &mut self,
        window: &Arc<SoundWindow>,
        expected: &mut ExpectedRows,
    ) -> Result<ObservationsByGate> {
        let input = Arc::new(WindowInput::new(Arc::clone(window)));
        let runs = take(&mut self.derivers).into_iter().map(|mut deriver| {
            let input = Arc::clone(&input);
            self.pass.on_worker(move |pass| (deriver.derive(pass, &input), deriver))
        });
        let mut seen = ObservationsByGate::default();
        for ((rows, of_source), deriver) in try_join_all(runs).await? {
            expected.sources.insert(deriver.name().to_owned(), rows);
            seen.merge(of_source);
            self.derivers.push(deriver);
        }
        Ok(seen)
    }

    async fn check_in_order(&mut self, window: Arc<SoundWindow>) -> Result<ObservationsByGate> {
        let derivers = take(&mut self.derivers);
        let check = move |pass: &Pass| {
            let seen = pass.each_gate(|gate, seen| {
                gate.check_in_order(&pass.context, &window, &derivers, seen);
            });
            (seen, derivers)
        };
        let (seen, derivers) = self.pass.on_worker(check).await?;
        self.derivers = derivers;
        Ok(seen)
    }

    async fn finish(self) -> Result<PassOutcome> {
        let Self { pass, mut tally, mut derivers, period, unproven_events, digests, .. } = self;
        let context = &pass.context;
        let sound: RangeSet = period.ledgers.clone();
        derivers.iter_mut().for_each(Deriver::complete_registry);
        for (gate, check) in &pass.checks {
            let mut end =
                PassEnd { gate: *gate, tally: &mut tally, derivers: &derivers, sound: &sound };
            check.finish(context, &mut end).await?;
        }
        let confirmed_anchors = context.anchors.confirmed(&sound, &tally);
        Ok(PassOutcome {
            derived: derivers.iter().map(|it| (it.name().into(), it.checked.clone())).collect(),
            decoding: derivers.iter().map(|it| (it.name().into(), it.decoding.clone())).collect(),
            skipped: skipped::list(pass, &tally, &sound).await?,
            audit: audit::describe(context, period, digests, &confirmed_anchors),
            anchors: context.anchors.clone(),
            confirmed_anchors: confirmed_anchors.difference(&context.anchors.unvoted),
            work: context.work.clone(),
            tally,
            sound,
            unproven_events,
        })
    }
}
