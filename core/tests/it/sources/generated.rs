//! Every source on a generated chain.

use std::collections::BTreeSet;

use ledgerproof_core::{
    Network,
    lake::EventRow,
    project::{LedgerInput, Projector},
    registry::Announced,
    served::{Fact, ServedTable},
    sources,
};

use super::harness::{Bench, generated, leaves, pick, project, projector, pubnet_ledgers, table};

pub(super) fn projectors() -> impl Iterator<Item = Projector> {
    let on_generated =
        |name: String| projector(&name, &Bench::of(&name).settings, &Network::generated());
    sources::names().into_iter().map(on_generated)
}

#[test]
fn each_source_finds_what_was_planted_and_nothing_of_its_impostors() {
    let (ledgers, planted) = generated();
    assert_eq!(projectors().count(), 24);
    for projector in projectors() {
        let (source, found) = (&**projector.name(), project(&projector, ledgers));
        let count = |of| table(&found, of).len() as u64;
        let expected = planted.sources.get(source).copied().unwrap_or_default();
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

#[test]
fn the_chain_has_an_upgrade_a_pool_from_before_it_and_balances_that_cannot_be_read() {
    let ledgers = &generated().0;
    assert!(ledgers.iter().flat_map(LedgerInput::events).any(EventRow::is_system));
    let reasons = |source: &str, of| {
        let found = project(&projectors().find(|it| **it.name() == *source).unwrap(), ledgers);
        BTreeSet::from_iter(leaves(&pick(&found, of, &["reason"])))
    };
    assert!(reasons("aquarius", ServedTable::Announcements).iter().eq(["announced", "derived"]));
    let unknown = ["entry_not_found", "unknown_layout"];
    assert!(reasons("holdings", ServedTable::Holdings).iter().eq(unknown));
}

#[test]
fn a_source_that_follows_emitters_makes_nothing_of_other_ledgers() {
    let on_pubnet = sources::names().into_iter().map(|name| Bench::of(&name).projector());
    let on_pubnet = on_pubnet.map(|it| (it, pubnet_ledgers().unwrap_or_default()));
    let all = projectors().map(|it| (it, &generated().0[..])).chain(on_pubnet);
    let mut passed_over = 0;
    for (source, ledgers) in all.filter(|(it, _)| it.follows_emitters()) {
        let contracts: Vec<_> = source.contracts(&Announced::default()).map(Some).collect();
        let mut named = ledgers.to_vec();
        named.retain(|it| it.events().iter().any(|event| contracts.contains(&event.contract)));
        passed_over += ledgers.len() - named.len();
        assert_eq!(project(&source, &named), project(&source, ledgers), "{}", source.name());
    }
    assert!(passed_over > 0);
    assert!(!Bench::of("soroswap_router").projector().follows_emitters());
}
