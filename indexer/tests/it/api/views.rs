//! The typed list of each view.

use std::collections::BTreeSet;

use ledgerproof_containers::testing::corpus;
use ledgerproof_fixtures::id;
use serde_json::{Value, json};

use super::{Server, gaps, items, plain};
use crate::{
    own_contracts::{init_shop, write_story},
    support::{Indexer, text},
};

#[test]
fn a_views_list_has_its_columns_and_filters_by_them() {
    let indexer = Indexer::new();
    write_story(&indexer);
    init_shop(&indexer);
    indexer.run(&["ingest", "chain"]);
    let server = Server::start(&indexer, &[]);
    let path = "/v1/events/shop/sale";

    let rows = server.rows(&format!("{path}?limit=2"));
    let in_view = indexer.sql("served", "SELECT * FROM shop_sale ORDER BY id");
    let outline = |row: &Value| {
        let columns: Vec<_> = row.as_object().unwrap().keys().cloned().collect();
        (columns, ["id", "id_", "topic_1", "paid", "price"].map(|it| plain(&row[it])))
    };
    assert_eq!(
        rows.iter().map(outline).collect::<Vec<_>>(),
        in_view.iter().map(outline).collect::<Vec<_>>()
    );
    let price = (100_i128 << 70).to_string();
    assert_eq!(
        json!([rows[0]["id_"], rows[0]["paid"], rows[0]["price"]]),
        json!([100, false, price])
    );

    let ids = |query: &str| -> Value {
        let rows = server.rows(&format!("{path}?limit=1&{query}"));
        rows.iter().map(|it| it["id_"].clone()).collect()
    };
    let alice = id::account("alice");
    assert_eq!(ids(&format!("fields.topic_1={alice}")), json!([100, 102]));
    assert_eq!(ids(&format!("fields.topic_1={alice}&fields.paid=true")), json!([102]));
    assert_eq!(ids(&format!("fields.price=0{price}")), json!([100]));
    assert_eq!(ids("fields.id_=104&order=desc"), json!([104]));
    assert_eq!(ids("fields.topic_1=%27%20OR%20true--"), json!([]));
    assert_eq!(gaps(&server.get(path)), ["not_understood 107-107"]);

    server.ask(&format!("{path}?fields.prize=1")).is_problem(400, "[topic_1, id_, paid, price]");
    server.ask(&format!("{path}?fields.price=1.5")).is_problem(400, "a whole number");
    server.ask(&format!("{path}?fields.id_=1&fields.id_=2")).is_problem(400, "given twice");
    server.ask("/v1/events/shop/closed").is_problem(404, "no such view");
    server.ask("/v1/events/shap/sale").is_problem(400, "no such source");
    server.get("/v1/events/blend/supply");

    let document = server.get("/v1/openapi.json");
    let get = &document["paths"][path]["get"];
    let page = &get["responses"]["200"]["content"]["application/json"]["schema"]["properties"];
    assert_eq!(page["data"]["items"]["properties"]["paid"], json!({"type": ["boolean", "null"]}));
    assert!(items(&get["parameters"]).iter().any(|it| it["name"] == "fields.price"));
    let paths = document["paths"].as_object().unwrap();
    let ids: BTreeSet<_> = paths.values().map(|it| plain(&it["get"]["operationId"])).collect();
    assert_eq!(ids.len(), paths.len());
}

#[test]
fn an_assets_list_is_not_complete_where_the_export_has_no_classic_events() {
    let Some(corpus) = corpus() else { return };
    let indexer = Indexer::new();
    let lumens = "CAS3J7GYLGXMF6TDJBBYYSE3HQ6BBSMLNUQ34T6TZMYMW2EVH34XOWMA";
    let [rich, poor] =
        ["pubnet", "pubnet-meta-v2"].map(|it| text(&corpus.join("ledgers").join(it)));
    let range = ["--from", "30822015", "--to", "30822025"];
    let section =
        indexer.ok(&[&["source", "init", "xlm", "--contract", lumens, &rich], &range[..]].concat());
    indexer.write("ledgerproof.toml", section);
    indexer.ok(&[&["ingest", &poor], &range[..]].concat());
    let server = Server::start(&indexer, &[]);
    assert_eq!(
        gaps(&server.get("/v1/events/xlm/transfer")),
        ["no_classic_events 30822015-30822025"]
    );

    indexer.ok(&[&["repair", &rich, "--write"], &range[..]].concat());
    let page = server.soon("/v1/events/xlm/transfer", |page| page["coverage"]["complete"] == true);
    assert!(!items(&page["data"]).is_empty());
    // The poorer export can neither fault those rows nor take them.
    indexer.run(&[&["repair", &poor, "--write"], &range[..]].concat());
    indexer.sql("served", "DELETE FROM ledgers");
    indexer.run(&["rebuild", &poor, "--source", "xlm", "--write", "--lake", "none"]).exits(1);
    assert_eq!(server.get("/v1/events/xlm/transfer")["data"], page["data"]);
}
