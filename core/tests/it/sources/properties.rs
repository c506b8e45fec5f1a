//! What holds for every shape of every source.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_core::{
    ContractId,
    project::{Projection, ShapeDescription, Watch},
    registry::Announced,
    served::ServedTable::ProtocolEvents,
    sources,
};
use ledgerproof_fixtures::{Op, encode, event, val};
use serde_json::{Value, json};
use stellar_xdr::{ContractEvent, ContractEventType, ScMap, ScVal, ScVec};

use super::{
    harness::{Bench, CLOSE, emitting, json, leaves, ledger, pick, table},
    sample::Sample,
};
use crate::support::{Values, by_alice, with_stack};

const STRANGER: ContractId = ContractId([0xee; 32]);

/// A source with one added contract for each role, and its shapes with the contract of each.
fn every_source() -> impl Iterator<Item = (Bench, Vec<(ContractId, ShapeDescription)>)> {
    sources::names().into_iter().map(|source| {
        let mut bench = Bench::of(&source);
        let description = bench.projector().describe();
        let contract = |role: &String| ledgerproof_fixtures::id::contract(role);
        bench.settings.watch = Watch::Assets(description.roles.iter().map(contract).collect());
        if !sources::watches_assets(&source) {
            for role in &description.roles {
                bench = bench.adding(contract(role), role);
            }
        }
        let for_each_role = |shape: &ShapeDescription| -> Vec<_> {
            shape.roles.iter().map(|role| (contract(role), shape.clone())).collect()
        };
        (bench, description.shapes.iter().flat_map(for_each_role).collect())
    })
}

fn operation(
    contract: ContractId,
    shape: &ShapeDescription,
    topics: Vec<ScVal>,
    body: ScVal,
) -> Op {
    match body {
        ScVal::Vec(Some(args)) if shape.is_call => {
            Op::call(contract, shape.topics.trim_matches('\''), args.to_vec())
        }
        body => emitting([event::new(contract, topics, body)]),
    }
}

fn sampled(contract: ContractId, shape: &ShapeDescription, signed: i128) -> (Op, Vec<String>) {
    let mut sample = Sample::new(signed);
    let topics = sample.of(&shape.topics);
    let body = sample.of(&shape.body).remove(0);
    (operation(contract, shape, topics, body), sample.texts)
}

/// These need other events, entry changes or particular values, which other tests give them.
fn needs_more(source: &str, shape: &ShapeDescription, signed: i128) -> bool {
    match source {
        "phoenix" => shape.topics.starts_with('"'),
        "redstone" | "reflector" => true,
        "aquarius" => shape.kind == "trade" && signed < 0,
        _ => false,
    }
}

#[test]
fn every_shape_is_understood_and_keeps_extreme_values_exactly() {
    let mut recorded = 0;
    for (bench, shapes) in every_source() {
        let projector = bench.projector();
        let source = &**projector.name();
        for ((contract, shape), signed) in
            shapes.iter().flat_map(|it| [(it, i128::MAX), (it, i128::MIN)])
        {
            let (op, texts) = sampled(*contract, shape, signed);
            let found = projector.project(&[ledger(CLOSE, [by_alice(op)])], &Announced::default());
            if let Some(finding) = found.unrecognised.first() {
                let is_excused =
                    needs_more(source, shape, signed) && !finding.why.starts_with("no shape");
                assert!(is_excused, "{source} {shape:?}: {}", finding.why);
            } else if shape.table == Some(ProtocolEvents) {
                let [row] = &*table(&found, ProtocolEvents) else {
                    panic!("{source} {shape:?}: {found:?}")
                };
                let kept = leaves(&row["fields"]);
                assert_eq!(row["kind"], shape.kind, "{source} {shape:?}");
                assert!(texts.iter().all(|text| kept.contains(text)), "{source} {shape:?}: {row}");
                recorded += 1;
            } else if shape.table.is_none() {
                assert_eq!(found.rows, [], "{source} {shape:?}");
            }
        }
    }
    assert!(recorded > 500, "{recorded}");
}

#[test]
fn the_same_events_from_a_stranger_give_no_row_and_no_finding() {
    for (bench, shapes) in every_source() {
        let found =
            bench.run_all(shapes.iter().map(|(_, shape)| by_alice(sampled(STRANGER, shape, 5).0)));
        assert_eq!((found.rows, found.unrecognised), (vec![], vec![]));
    }
}

#[test]
fn the_hosts_upgrade_event_is_no_finding_but_a_contracts_copy_of_it_is() {
    for (bench, shapes) in every_source() {
        let is_gated = !sources::watches_assets(bench.projector().name());
        for contract in shapes.iter().map(|(contract, _)| *contract).collect::<BTreeSet<_>>() {
            let upgrade = event::upgrade(contract, &[1; 32].into(), &[2; 32].into());
            assert_eq!(bench.emit([upgrade.clone()]), Projection::default());
            let copy = ContractEvent { type_: ContractEventType::Contract, ..upgrade };
            assert_eq!(bench.emit([copy]).unrecognised.len(), usize::from(is_gated));
        }
    }
}

#[test]
fn the_same_events_in_a_failed_transaction_give_no_row() {
    for (bench, shapes) in every_source() {
        let failed = shapes
            .iter()
            .map(|(contract, shape)| by_alice(sampled(*contract, shape, 5).0).failed());
        assert_eq!(bench.run_all(failed), Projection::default());
    }
}

/// Replaces one part of a value, at any depth, with an arbitrary one.
fn damage(value: &mut ScVal, values: &mut Values) {
    let dice = usize::from(values.draw::<u16>());
    let other = values.draw::<ScVal>();
    let nth = |len: usize| if dice % 4 == 0 { None } else { (dice / 4).checked_rem(len) };
    match value {
        ScVal::Vec(Some(ScVec(items))) if nth(items.len()).is_some() => {
            let index = nth(items.len()).unwrap();
            damage(items.iter_mut().nth(index).unwrap(), values);
        }
        ScVal::Map(Some(ScMap(entries))) if nth(entries.len()).is_some() => {
            let index = nth(entries.len()).unwrap();
            damage(&mut entries.iter_mut().nth(index).unwrap().val, values);
        }
        _ => *value = other,
    }
}

#[test]
fn arbitrary_values_from_an_admitted_contract_give_storable_rows_or_findings() {
    with_stack(|| {
        let mut values = Values::new(4);
        let mut rows = 0;
        let mut findings = 0;
        for (bench, shapes) in every_source() {
            let txs = shapes.iter().cycle().take(shapes.len() * 4).map(|(contract, shape)| {
                let mut sample = Sample::new(values.draw());
                let mut topics = sample.of(&shape.topics);
                let mut body = sample.of(&shape.body).remove(0);
                damage(
                    topics
                        .iter_mut()
                        .chain([&mut body])
                        .nth_back(usize::from(values.draw::<u8>() % 8 == 1))
                        .unwrap(),
                    &mut values,
                );
                by_alice(operation(*contract, shape, topics, body))
            });
            let found = bench.run_all(txs.collect::<Vec<_>>());
            for row in &found.rows {
                assert!(leaves(&json(row)).iter().all(|text| !text.contains('\0')), "{row:?}");
            }
            (rows, findings) = (rows + found.rows.len(), findings + found.unrecognised.len());
        }
        assert!(rows > 100 && findings > 100, "{rows} rows, {findings} findings");
    });
}

fn as_json(value: ScVal) -> Value {
    let bench = Bench::of("upshift");
    let found = bench.emit([event::new(bench.root("vault"), [val::sym("admin_set")], value)]);
    pick(&found, ProtocolEvents, &["data"])[0][0].clone()
}

#[test]
fn chain_values_become_json_that_loses_nothing() {
    let muxed = "MA7QYNF7SOWQ3GLR2BGMZEHXAVIRZA4KVWLTJJFC7MGXUA74P7UJUAAAAAAAAAAAACJUQ";
    let cases = [
        (val::string(b"\0"), json!(r"\x00")),
        (val::string(br"\x00"), json!(r"\\x00")),
        (val::string(b"\xe2\x82 \xe2\x82\xac\n"), json!("\\xe2\\x82 €\n")),
        (ScVal::I64(i64::MIN), json!("-9223372036854775808")),
        (ScVal::Address(muxed.parse().unwrap()), json!(muxed)),
        (val::map_of([(val::string(b"\0"), val::u32(1))]), json!({r"\x00": 1})),
        (
            val::map_of([(val::sym("a"), val::u32(1)), (val::string("a"), val::u32(2))]),
            json!([["a", 2], ["a", 1]]),
        ),
        (val::map_of([(val::vec([]), ScVal::Void)]), json!([[[], null]])),
        (ScVal::LedgerKeyContractInstance, json!({"xdr": "AAAAFA=="})),
    ];
    for (value, expected) in cases {
        assert_eq!(as_json(value), expected);
    }
}

#[test]
fn what_is_nested_too_deep_for_json_is_kept_as_xdr() {
    with_stack(|| {
        let nested = |levels| (0..levels).fold(val::u32(7), |inner, _| val::vec([inner]));
        let found = as_json(nested(1_400));
        let deepest = (0..32).fold(&found, |outer, _| &outer[0]);
        assert_eq!(*deepest, json!({"xdr": STANDARD.encode(encode(&nested(1_368)))}));
    });
}
