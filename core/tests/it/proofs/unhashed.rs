//! Rows that look true once the unhashed parts are taken away, and are not.

use ledgerproof_core::{
    proof::Basis,
    served::ServedTable::{OracleUpdates, ProtocolEvents},
};
use ledgerproof_fixtures::{Format, Op, entry, event, id, val};
use serde_json::json;

use super::{chain, check, decoded, deployment_of, generated, root_of, standing, with};

const UNCOMMITTED: (bool, &[Basis]) = (false, &[Basis::Uncommitted]);

/// A relay of the rate 7, after which the contract's storage, which held 6, holds `stored`.
fn relay(function: &str, stored: u64) -> Op {
    let band = root_of("band");
    let entry = |rate| {
        let key = val::vec(["RefData", "XLM"].map(val::sym));
        entry::temporary(band, key, val::map([("rate", val::u64(rate))]))
    };
    let from = (function == "relay").then(|| val::address(id::account("relayer")));
    let rates = val::vec([val::vec([val::sym("XLM"), val::u64(7)])]);
    let time = val::u64(chain(Format::protocol(23)).next_close_time() - 9);
    let args = from.into_iter().chain([rates, time, val::u64(1)]);
    Op::call(band, function, args).changes(entry::updated(entry(6), entry(stored)))
}

#[test]
fn a_relay_that_band_ignored_gives_no_price_and_no_forgery_proves_one() {
    let (deployment, tx) = deployment_of(Format::protocol(23), relay("relay", 6));
    assert!(decoded(&deployment.verdict(tx)).is_empty());
    let withheld = with(&deployment.prove(tx, 0), "/uncommitted", json!([]));
    assert_eq!(standing(&check(&withheld).unwrap(), OracleUpdates), UNCOMMITTED);
}

#[test]
fn only_a_forced_relay_is_proven_to_have_set_a_price() {
    let forced = (true, &[Basis::ShippedList][..]);
    for (function, expected) in [("relay", UNCOMMITTED), ("force_relay", forced)] {
        let (deployment, tx) = deployment_of(Format::protocol(23), relay(function, 7));
        assert_eq!(standing(&deployment.verdict(tx), OracleUpdates), expected, "{function}");
    }
}

/// Before protocol 23 an export may rewrite a call's events and keep no originals, so a forger can
/// put others in their place.
#[test]
fn withheld_events_do_not_prove_that_a_swap_was_not_confirmed() {
    let router = root_of("soroswap_router");
    let user = val::address(id::account("alice"));
    let path = val::vec(["a", "b"].map(|it| val::address(id::contract(it))));
    let args = [val::i128(5), val::i128(1), path.clone(), user.clone(), val::u64(9)];
    let amounts = val::vec([val::i128(5), val::i128(4)]);
    let body = val::map([("amounts", amounts), ("path", path), ("to", user.clone())]);
    let swap = event::new(router, [val::string("SoroswapRouter"), val::sym("swap")], body);
    let op = Op::call(router, "swap_exact_tokens_for_tokens", args).event(swap);
    let (deployment, tx) = deployment_of(Format::protocol(22), op);
    let honest = deployment.verdict(tx);
    assert_eq!(honest.rows[0].row.get("fields")["confirmed"], true);
    assert!(honest.rows[0].proven);

    let asset = id::asset("USD", &id::account("issuer"));
    let mint =
        event::of_asset(&generated().network, &asset, [val::sym("mint"), user], val::i128(1));
    let mut forgery = with(&deployment.prove(tx, 0), "/committed/call", json!(null));
    forgery["rows"] = json!({});
    forgery["uncommitted"][0]["events_xdr"] = json!([""]);
    let mint = ledgerproof_fixtures::encode(&mint);
    let verdict =
        check(&super::with_bytes(&forgery, "/uncommitted/0/events_xdr/0", &mint)).unwrap();
    assert_eq!(verdict.rows[0].row.get("fields")["confirmed"], false);
    assert_eq!(standing(&verdict, ProtocolEvents), UNCOMMITTED);
}
