//! The largest and oddest things that a contract can emit reach Postgres exactly, by either path.

use ledgerproof_core::{LedgerRange, LedgerSeq, Network};
use ledgerproof_fixtures::{Chain, Op, event, id, val};
use ledgerproof_ingest::Rebuild;
use serde_json::{Value, json};
use stellar_xdr::{ScVal, UInt256Parts};

use crate::support::{
    deployment::{Deployment, clean, ingest_from, rebuild},
    story,
};

/// Emits one event of `body`'s shape for each value, all in one call, and runs `sql` on the result.
async fn check(body: &'static str, values: Vec<ScVal>, sql: &str, expected: Value) {
    let stores = Deployment::new();
    let contract = id::contract("odd");
    let events = values.into_iter().map(|value| event::new(contract, [val::sym("said")], value));
    let call = story::call(Op::call(contract, "say", []).events(events));
    let ledger = Chain::new(&Network::generated(), LedgerSeq(7)).close([call]);
    let mut ingest = ingest_from(&[ledger], story::range(7, 7));
    ingest.settings = story::only(&["odd"]).edit(move |all| {
        let events = json!([{"name": "said", "topics": "'said'", "body": body}]);
        let declaration = json!({"contracts": [contract], "events": events});
        let declaration = Some(serde_json::from_value(declaration).unwrap());
        all.entry("odd".into()).or_default().declaration = declaration;
    });

    let report = clean(stores.pipeline().ingest(&ingest).await.unwrap());
    assert_eq!((stores.served_sql(sql).await, report.unrecognised), (expected.clone(), 0));
    stores.served_sql("DELETE FROM protocol_events").await;
    clean(
        rebuild(&stores.pipeline(), &Rebuild::new(vec!["odd".into()], LedgerRange::ALL))
            .await
            .unwrap(),
    );
    assert_eq!(stores.served_sql(sql).await, expected);
}

#[tokio::test]
async fn transaction_of_11000_events_commits_whole() {
    let values = (1..=11_000).map(val::u32).collect();
    let sql = "SELECT count(DISTINCT id), sum(n)::bigint FROM odd_said";
    check("n: u32", values, sql, json!([[11_000, 11_000 * 11_001 / 2]])).await;
}

#[tokio::test]
async fn extremes_of_i128_and_u256_and_text_that_is_no_text_arrive_exactly() {
    let u256 =
        |part| ScVal::U256(UInt256Parts { hi_hi: part, hi_lo: part, lo_hi: part, lo_lo: part });
    let said =
        |signed, part, text: &[u8]| val::vec([val::i128(signed), u256(part), val::string(text)]);
    let values =
        vec![said(i128::MIN, u64::MAX, b"a\0b\\x00"), said(i128::MAX, 0, b"\xff\xc3'\t\"\xc3\xa9")];
    let largest = "115792089237316195423570985008687907853269984665640564039457584007913129639935";
    let expected = json!([
        [i128::MIN.to_string(), largest, r"a\x00b\\x00"],
        [i128::MAX.to_string(), "0", "\\xff\\xc3'\t\"é"],
    ]);
    let sql = "SELECT small, large, name FROM odd_said ORDER BY id";
    check("(small: i128, large: u256, name: string)", values, sql, expected).await;
}

#[tokio::test]
async fn trade_of_the_largest_amount_is_exact_in_its_row_and_its_candle() {
    let stores = Deployment::without_lake();
    let mut chain = Chain::new(&Network::generated(), LedgerSeq(7));
    let ledger = chain.close(story::pair_with_swaps(&[i128::MAX, i128::MAX]));
    clean(stores.pipeline().ingest(&ingest_from(&[ledger], story::range(7, 7))).await.unwrap());
    let sold = stores.served_sql("SELECT DISTINCT sold_amount FROM trades").await;
    assert_eq!(sold, json!([[i128::MAX.to_string()]]));
    let volume = "SELECT DISTINCT greatest(base_volume, quote_volume) FROM candles";
    assert_eq!(stores.served_sql(volume).await, json!([[(u128::MAX - 1).to_string()]]));
}
