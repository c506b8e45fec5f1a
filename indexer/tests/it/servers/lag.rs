//! A model of a hosted service: writes go to one replica and reach the other late, where reads go.

use std::time::Duration;

use tokio::{
    runtime::Runtime,
    sync::mpsc::unbounded_channel,
    time::{Instant, sleep_until},
};

use super::proxy::{self, Statement};
use crate::support::Indexer;

const LAG: Duration = Duration::from_millis(300);

/// Repairs a ledger through the model. Returns the exit status.
fn repair_loses_nothing(honours_consistency: bool) -> Option<i32> {
    let [primary, replica] = [Indexer::new(), Indexer::new()];
    let chain = primary.generate(6);
    for copy in [&primary, &replica] {
        copy.ok(&["ingest", &chain]);
    }
    let digest = primary.digest();
    for copy in [&primary, &replica] {
        copy.sql("lake", "ALTER TABLE transactions UPDATE fee_charged = 1 WHERE ledger = 1026");
    }

    let runtime = Runtime::new().unwrap();
    let url = primary.variable("LEDGERPROOF_LAKE").to_owned();
    let database = replica.variable("LEDGERPROOF_LAKE").rsplit('/').next().unwrap().to_owned();
    let (replicate, mut queue) = unbounded_channel::<(Instant, Statement)>();
    let server = url.clone();
    runtime.spawn(async move {
        while let Some((due, statement)) = queue.recv().await {
            sleep_until(due).await;
            statement.send(&server).await;
        }
    });
    let server = url.clone();
    let balanced = proxy::start(&runtime, &url, move |statement| {
        let mut on_replica = statement.clone();
        for (_, value) in on_replica.options.iter_mut().filter(|(name, _)| name == "database") {
            value.clone_from(&database);
        }
        let server = server.clone();
        let replicate = replicate.clone();
        async move {
            if !statement.sql().starts_with("SELECT") {
                let reply = statement.send(&server).await;
                replicate.send((Instant::now() + LAG, on_replica)).unwrap();
                return reply;
            }
            let is_consistent = statement.option("select_sequential_consistency") == Some("1");
            let read = if is_consistent && honours_consistency { statement } else { on_replica };
            read.send(&server).await
        }
    });
    let repair = primary.run(&["repair", &chain, "--write", "--lake", &balanced]);
    assert_eq!(primary.digest(), digest, "{repair:?}");
    primary.ok(&["verify", &chain]);
    repair.code
}

#[test]
fn repair_succeeds_where_a_read_can_ask_to_be_consistent() {
    assert_eq!(repair_loses_nothing(true), Some(0));
}

#[test]
fn repair_loses_nothing_where_every_read_lags() {
    // Its last check may not see the repair yet.
    assert!(matches!(repair_loses_nothing(false), Some(0 | 1)));
}
