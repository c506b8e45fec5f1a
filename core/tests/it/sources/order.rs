//! Rows depend on neither the size nor the order of windows.

use ledgerproof_core::{
    LedgerRange,
    project::{LedgerInput, Projector},
    registry::Announced,
    served::{ServedRow, ServedTable},
    sources,
};

use super::{
    generated::projectors,
    harness::{Bench, generated, project, pubnet_ledgers},
};
use crate::support::Values;

/// Writes windows in an order. What each one makes stale is derived again before the next.
fn written(projector: &Projector, windows: &[&[LedgerInput]], order: &[usize]) -> Vec<ServedRow> {
    let mut written = vec![None; windows.len()];
    let mut announced = Announced::default();
    let mut due: Vec<_> = order.iter().rev().copied().collect();
    while let Some(index) = due.pop() {
        written[index] = Some(projector.project(windows[index], &announced).rows);
        let mut now = Announced::default();
        now.learn(written.iter().flatten().flatten());
        let known = now.within(LedgerRange::ALL).chain(announced.within(LedgerRange::ALL));
        for contract in known.filter(|it| now.get(it) != announced.get(it)) {
            let stale = projector.made_stale(&contract, &announced, &now);
            let is_stale =
                |at: &usize| windows[*at].iter().any(|it| stale.contains(it.link().ledger));
            let others = (0..windows.len()).filter(|at| *at != index && written[*at].is_some());
            due.extend(others.filter(is_stale));
        }
        announced = now;
    }
    written.into_iter().flatten().flatten().collect()
}

fn permutations(count: usize) -> Vec<Vec<usize>> {
    let with_one_more = |orders: Vec<Vec<usize>>, next: usize| {
        let at_each_place = |order: Vec<usize>| {
            (0..=next).map(move |at| [&order[..at], &[next], &order[at..]].concat())
        };
        orders.into_iter().flat_map(at_each_place).collect()
    };
    (0..count).fold(vec![Vec::new()], with_one_more)
}

/// Cuts after each ledger whose bit is set.
fn split(ledgers: &[LedgerInput], cuts: u32) -> Vec<&[LedgerInput]> {
    let first = ledgers[0].link().ledger.0;
    ledgers.chunk_by(|before, _| cuts & (1 << (before.link().ledger.0 - first)) == 0).collect()
}

/// The corpus's one dense run, and the sources that carry anything from one ledger to the next.
fn real() -> Option<(&'static [LedgerInput], Vec<Projector>)> {
    let ledgers = pubnet_ledgers()?;
    let first = ledgers.iter().position(|it| it.link().ledger.0 == 63_092_982).unwrap();
    let all = sources::names().into_iter().map(|name| Bench::of(&name).projector());
    let learning = all.filter(|it| it.tables().contains(&ServedTable::Announcements));
    Some((&ledgers[first..first + 20], learning.collect()))
}

#[test]
fn four_real_ledgers_give_the_same_rows_in_every_order_and_split() {
    let Some((ledgers, projectors)) = real() else { return };
    for projector in projectors {
        let whole = project(&projector, &ledgers[..4]).rows;
        for cuts in 0..8 {
            let windows = split(&ledgers[..4], cuts);
            for order in permutations(windows.len()) {
                let rows = written(&projector, &windows, &order);
                assert!(rows == whole, "{}: cuts {cuts:b}, order {order:?}", projector.name());
            }
        }
    }
}

fn assert_same_when_shuffled(projector: &Projector, ledgers: &[LedgerInput], rounds: u64) {
    let whole = project(projector, ledgers).rows;
    for seed in 0..rounds {
        let mut values = Values::new(seed);
        // The first round is the hardest: one ledger at a time, the newest first.
        let windows = split(ledgers, if seed == 0 { u32::MAX } else { values.draw() });
        let mut order: Vec<_> = (0..windows.len()).rev().collect();
        if seed > 0 {
            order.sort_by_cached_key(|_| values.draw::<u32>());
        }
        assert!(written(projector, &windows, &order) == whole, "{}: {seed}", projector.name());
    }
}

#[test]
fn twenty_real_ledgers_give_the_same_rows_when_shuffled() {
    let Some((ledgers, projectors)) = real() else { return };
    for projector in projectors {
        assert_same_when_shuffled(&projector, ledgers, 12);
    }
}

#[test]
fn generated_ledgers_give_the_same_rows_when_shuffled() {
    for projector in projectors() {
        assert_same_when_shuffled(&projector, &generated().0, 4);
    }
}
