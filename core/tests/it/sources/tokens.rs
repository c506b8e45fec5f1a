//! Transfers of watched assets.

use ledgerproof_core::{
    ContractId, Network,
    project::{Needs, Projection, Watch},
    served::{
        ServedTable::{ProtocolEvents, TokenTransfers},
        UndecodedReason::{self, Unreadable},
    },
    sources,
};
use ledgerproof_fixtures::{entry, event, id, val};
use serde_json::json;
use stellar_xdr::{Asset, ScVal};

use super::harness::{Bench, pick};
use crate::support::payment;

const CUSTOM: ContractId = ContractId([9; 32]);

fn usdc() -> Asset {
    id::asset("USDC", &id::account("issuer"))
}

fn usdc_key() -> ContractId {
    id::asset_contract(&Network::pubnet(), &usdc())
}

fn token_event(emitter: ContractId, kind: &str, parties: &[&str], data: ScVal) -> Projection {
    let parties = parties.iter().map(|name| val::address(id::account(name)));
    let topics =
        [val::sym(kind)].into_iter().chain(parties).chain([val::string(id::asset_name(&usdc()))]);
    Bench::of("sep41").emit([event::new(emitter, topics, data)])
}

fn undecoded(found: &Projection) -> Vec<(Option<ContractId>, UndecodedReason)> {
    found.annotations.undecoded.iter().map(|it| (it.contract, it.reason)).collect()
}

#[test]
fn parties_are_found_by_type_and_only_a_proven_asset_has_an_issuer() {
    let strkey = |name: Option<&str>| name.map(|name| id::account(name).to_string());
    let cases: [(_, _, &[_], _, _, _); 9] = [
        (usdc_key(), "transfer", &["a", "b"], "transfer", Some("a"), Some("b")),
        (usdc_key(), "mint", &["b"], "mint", None, Some("b")),
        (usdc_key(), "mint", &["admin", "b"], "mint", None, Some("b")),
        (usdc_key(), "clawback", &["admin", "a"], "clawback", Some("a"), None),
        (usdc_key(), "transfer", &["issuer", "b"], "mint", None, Some("b")),
        (usdc_key(), "transfer", &["a", "issuer"], "burn", Some("a"), None),
        (usdc_key(), "transfer", &["issuer", "issuer"], "transfer", Some("issuer"), Some("issuer")),
        (CUSTOM, "transfer", &["issuer", "b"], "transfer", Some("issuer"), Some("b")),
        (CUSTOM, "burn", &["a"], "burn", Some("a"), None),
    ];
    for (emitter, topic, parties, kind, from, to) in cases {
        let found = token_event(emitter, topic, parties, val::i128(i128::MAX));
        let is_classic = emitter != CUSTOM;
        assert_eq!(
            pick(
                &found,
                TokenTransfers,
                &["asset", "classic", "kind", "from_address", "to_address", "amount"]
            ),
            json!([[emitter, is_classic, kind, strkey(from), strkey(to), i128::MAX.to_string()]]),
        );
        assert_eq!(found.assets.len(), usize::from(is_classic));
    }
}

#[test]
fn a_map_is_an_amount_whatever_its_muxed_id() {
    let cases = [
        (ScVal::Void, json!(null), json!(null)),
        (val::u64(u64::MAX), json!("18446744073709551615"), json!("id")),
        (val::string(b"a\0\xff"), json!(r"a\x00\xff"), json!("text")),
        (val::bytes([1, 2]), json!("0102"), json!("hash")),
        (val::vec([true.into()]), json!("[true]"), json!("other")),
    ];
    for (muxed, text, its_type) in cases {
        let data = val::map([("amount", val::i128(5)), ("to_muxed_id", muxed)]);
        let found = token_event(CUSTOM, "transfer", &["a", "b"], data);
        let columns = ["amount", "to_muxed_id", "to_muxed_type"];
        assert_eq!(pick(&found, TokenTransfers, &columns), json!([["5", text, its_type]]));
    }
}

#[test]
fn what_does_not_fit_a_transfer_is_kept_apart_and_is_no_finding() {
    for data in [val::i128(-5), val::u32(5), val::map([("token_id", val::u32(5))])] {
        let found = token_event(CUSTOM, "transfer", &["a", "b"], data);
        assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["unfit_transfer"]]));
        assert_eq!((found.rows.len(), found.unrecognised.len()), (1, 0));
        assert_eq!(undecoded(&found), [(Some(CUSTOM), Unreadable)]);
    }
    let as_string = event::new(CUSTOM, [val::string("burn"), val::address(CUSTOM)], val::i128(5));
    assert_eq!(undecoded(&Bench::of("sep41").emit([as_string])), [(Some(CUSTOM), Unreadable)]);
    assert_eq!(undecoded(&token_event(CUSTOM, "approve", &["a"], ScVal::Void)), []);
    assert_eq!(token_event(CUSTOM, "paused", &[], ScVal::Void), Projection::default());
}

#[test]
fn further_topics_change_nothing_unless_they_hide_the_holder() {
    let [a, b] = ["a", "b"].map(id::account);
    let [from, to] = [&a, &b].map(val::address);
    let read =
        |topics: Vec<ScVal>| Bench::of("sep41").emit([event::new(CUSTOM, topics, val::i128(21))]);
    let cases = [
        ("transfer", vec![from.clone(), to.clone(), val::sym("extra")], Some(&a), Some(&b)),
        ("transfer", vec![from.clone(), to.clone(), from.clone(), val::u32(1)], Some(&a), Some(&b)),
        ("burn", vec![from.clone(), val::u32(1)], Some(&a), None),
        ("mint", vec![to.clone(), val::u32(1), from.clone()], None, Some(&b)),
        ("mint", vec![from.clone(), to.clone(), val::bytes([1])], None, Some(&b)),
        ("clawback", vec![to.clone(), from.clone(), val::u32(1)], Some(&a), None),
    ];
    for (kind, rest, from, to) in cases {
        let found = read([vec![val::sym(kind)], rest].concat());
        let [from, to] = [from, to].map(|party| party.map(ToString::to_string));
        assert_eq!(
            pick(&found, TokenTransfers, &["kind", "from_address", "to_address", "amount"]),
            json!([[kind, from, to, "21"]])
        );
    }
    let found = read(vec![val::sym("mint"), from.clone(), to, from]);
    assert_eq!(pick(&found, ProtocolEvents, &["kind"]), json!([["unfit_mint"]]));
    assert_eq!((found.rows.len(), undecoded(&found)), (1, vec![(Some(CUSTOM), Unreadable)]));
}

#[test]
fn an_asset_is_watched_in_either_spelling() {
    let parse =
        |words: &[&str]| Watch::parse(words, &Network::pubnet()).map_err(|it| it.to_string());
    let name = id::asset_name(&usdc());
    let key = usdc_key().to_string();
    assert_eq!(parse(&[&name, &key]), Ok(Watch::Assets([usdc_key()].into())));
    assert_eq!(parse(&["native", "all"]), Ok(Watch::All));
    assert_eq!([parse(&[]), parse(&["none"])], [Ok(Watch::None), Ok(Watch::None)]);
    assert_eq!(
        parse(&["all", "USDC"]),
        Err(r#""USDC" is not an asset (XLM, native, CODE:ISSUER or C…)"#.into())
    );
}

#[test]
fn only_watched_assets_give_rows_and_with_none_nothing_is_needed() {
    let alice = id::account("alice");
    let network = Network::pubnet();
    let op = payment(1)
        .events(
            [usdc(), Asset::Native]
                .map(|asset| event::transfer(&network, &asset, &alice, CUSTOM, 1)),
        )
        .changes(
            [entry::trustline(&alice, &usdc(), 1), entry::account(&alice, 1)]
                .into_iter()
                .flat_map(entry::created),
        );
    let watching: Vec<_> =
        sources::names().into_iter().filter(|it| sources::watches_assets(it)).collect();
    assert_eq!(watching, ["sep41", "holdings", "movements"]);
    for source in ["sep41", "holdings"] {
        for (watch, rows) in
            [(Watch::None, 0), (Watch::Assets([usdc_key()].into()), 1), (Watch::All, 2)]
        {
            let mut bench = Bench::of(source);
            bench.settings.watch = watch;
            assert_eq!(bench.run(op.clone()).rows.len(), rows, "{source}");
            assert_eq!(bench.projector().needs() == Needs::NOTHING, rows == 0);
        }
    }
}
