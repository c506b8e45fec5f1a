//! The manual's queries run, and find something.

use crate::support::Indexer;

#[test]
fn every_query_in_the_manual_gives_rows() {
    let indexer = Indexer::new();
    let chain = indexer.generate(40);
    indexer.ok(&["ingest", &chain, "--watch", "all"]);
    let page = include_str!("../../../docs/tables.md");
    let queries: Vec<_> =
        page.split("```sql\n").skip(1).filter_map(|it| it.split("```").next()).collect();
    assert!(queries.len() >= 10);
    for query in queries {
        let store = if query.starts_with("-- lake") { "lake" } else { "served" };
        assert!(!indexer.sql(store, query).is_empty(), "no rows from\n{query}");
    }
}
