//! Every source on a generated chain.

use ledgerproof_core::{
    Network,
    project::{LedgerInput, Projector},
    registry::Announced,
    served::{Fact, ServedTable},
    sources,
};

use super::harness::{Bench, generated, project, projector, table};

fn projectors() -> impl Iterator<Item = Projector> {
    let on_generated =
        |name: String| projector(&name, &Bench::of(&name).settings, &Network::generated());
    sources::names().into_iter().map(on_generated)
}

#[test]
fn each_source_finds_what_was_planted_and_nothing_of_its_impostors() {
    let (ledgers, planted) = generated();
    assert_eq!(projectors().count(), 20);
    for projector in projectors() {
        let (source, found) = (&**projector.name(), project(&projector, ledgers));
        let count = |of| table(&found, of).len() as u64;
        let expected = planted.sources[source];
        assert_eq!(found.unrecognised, [], "{source}");
        assert_eq!(count(ServedTable::Trades), expected.trades, "{source}");
        assert_eq!(count(ServedTable::OracleUpdates), expected.oracle_updates, "{source}");
        for of in ServedTable::ALL {
            assert_eq!(count(*of) > 0, projector.tables().contains(of), "{source} in {of}");
        }
        let strangers = projector.survey(ledgers, &Announced::default()).lookalikes;
        for impostor in planted.impostors.iter().filter(|it| it.source == source) {
            let address = impostor.contract.to_string();
            assert!(found.rows.iter().all(|row| row.record().text("contract") != Some(&address)));
            assert!(strangers.contains_key(&impostor.contract), "{source} {address}");
        }
    }
}

#[test]
fn ids_are_distinct_and_in_order_and_times_obey_their_rule() {
    for projector in projectors() {
        let rows = project(&projector, &generated().0).rows;
        for of in projector.tables() {
            let ids = rows.iter().filter(|row| row.table() == *of).map(|row| &row.origin.id);
            assert!(ids.is_sorted_by(|a, b| a < b), "{} in {of}", projector.name());
        }
        for row in rows {
            if let Fact::OracleUpdate(update) = row.fact {
                assert!(
                    projector
                        .time_rule()
                        .unwrap()
                        .allows(update.published_at, row.origin.closed_at)
                );
            }
        }
    }
}

#[test]
fn every_recorded_field_is_a_column_of_its_view() {
    for projector in projectors() {
        let views = projector.views();
        for row in table(&project(&projector, &generated().0), ServedTable::ProtocolEvents) {
            let view = views.iter().find(|view| view.kind == row["kind"]).unwrap();
            for name in row["fields"].as_object().unwrap().keys() {
                assert!(
                    view.fields.iter().any(|field| field.name == *name),
                    "{} {name}",
                    view.name
                );
            }
        }
    }
}

/// Windows arrive last first. What each one makes stale is derived again, until nothing is.
fn backwards(
    projector: &Projector,
    windows: &[&[LedgerInput]],
) -> Vec<ledgerproof_core::served::ServedRow> {
    let (mut written, mut announced) = (vec![Vec::new(); windows.len()], Announced::default());
    let mut due: Vec<_> = (0..windows.len()).collect();
    while let Some(index) = due.pop() {
        written[index] = projector.project(windows[index], &announced).rows;
        let mut now = Announced::default();
        now.learn(written.iter().flatten());
        let all = ledgerproof_core::LedgerRange::ALL;
        for contract in now.within(all).chain(announced.within(all)) {
            if now.get(&contract) == announced.get(&contract) {
                continue;
            }
            let stale = projector.made_stale(&contract, &announced, &now);
            let is_stale =
                |at: &usize| windows[*at].iter().any(|it| stale.contains(it.link().ledger));
            due.extend((0..windows.len()).filter(|at| *at != index).filter(is_stale));
        }
        due.sort_unstable();
        due.dedup();
        announced = now;
    }
    written.concat()
}

#[test]
fn rows_depend_on_neither_the_size_nor_the_order_of_windows() {
    let ledgers = &generated().0;
    for projector in projectors() {
        let whole = project(&projector, ledgers).rows;
        for size in [1, 7] {
            let windows: Vec<_> = ledgers.chunks(size).collect();
            assert!(backwards(&projector, &windows) == whole, "{} by {size}", projector.name());
        }
    }
}

#[test]
fn a_chain_joined_midway_still_has_the_pools_that_addresses_prove() {
    let (early, late) = generated().0.split_at(10);
    for source in ["soroswap", "phoenix", "sushiswap_v3", "defindex"] {
        let projector = projectors().find(|it| **it.name() == *source).unwrap();
        let mut announced = Announced::default();
        announced.learn(&project(&projector, early).rows);
        let events =
            |announced| table(&projector.project(late, announced), ServedTable::ProtocolEvents);
        let nothing = Announced::default();
        assert!(!events(&nothing).is_empty() && events(&nothing) == events(&announced), "{source}");
    }
}
