//! What a starting process makes of a schema that is not the one it would have made.

use ledgerproof_ingest::Error;
use ledgerproof_services::{Store, StoreError};

use crate::support::{
    deployment::{Deployment, ingest_of},
    story::range,
};

/// Runs a statement in a store, and starts an ingest. Gives the reason if it is turned away.
async fn start_after(stores: &Deployment, store: Store, sql: &str) -> Option<String> {
    match store {
        Store::Lake => stores.lake_sql(sql).await,
        Store::Served => stores.served_sql(sql).await,
    };
    match stores.pipeline().ingest(&ingest_of(range(120, 121))).await {
        Ok(report) if report.is_clean() => None,
        Err(Error::Store(StoreError::Unusable { store: of, why })) if of == store => Some(why),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn column_of_the_wrong_type_is_named_at_start_up() {
    let nullable = "ALTER TABLE transactions MODIFY COLUMN fee_charged Nullable(Int64)";
    let why = start_after(&Deployment::lake_alone(), Store::Lake, nullable).await;
    assert_eq!(
        why.unwrap(),
        "column transactions.fee_charged should be Int64, but is Nullable(Int64)"
    );

    let float = "ALTER TABLE holdings ALTER COLUMN balance_after TYPE float8";
    let why = start_after(&Deployment::without_lake(), Store::Served, float).await;
    assert_eq!(
        why.unwrap(),
        "column holdings.balance_after should be numeric, but is double precision"
    );
}

#[tokio::test]
async fn newer_schema_is_used_only_if_it_allows_this_release() {
    let stores = Deployment::new();
    let this = env!("CARGO_PKG_VERSION");
    let applied = |version, oldest| {
        format!("INSERT INTO schema_migrations SELECT {version}, 'later', 'sum', '{oldest}'")
    };
    stores.lake_sql("ALTER TABLE transactions ADD COLUMN later UInt8").await;
    stores.served_sql("ALTER TABLE trades ADD COLUMN later integer").await;
    for store in [Store::Lake, Store::Served] {
        assert_eq!(start_after(&stores, store, &applied(900, this)).await, None);
    }
    // The served tier is asked first.
    for store in [Store::Lake, Store::Served] {
        let why = start_after(&stores, store, &applied(901, "10.0.0")).await;
        assert_eq!(
            why.unwrap(),
            format!("its schema needs ledgerproof 10.0.0 or later, and this is {this}")
        );
    }
}
