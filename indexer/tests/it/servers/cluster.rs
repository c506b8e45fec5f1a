//! Two shards as separate processes. The server has no `ON CLUSTER`, so a proxy runs each such
//! statement on each node; and it has no replicated tables, so plain ones stand in.

use ledgerproof_containers::Service::Lake;
use ledgerproof_services::ClickHouse;
use tokio::runtime::Runtime;
use url::Url;

use super::{OwnServers, PASSWORD, as_user, documented_sql, proxy, user_xml};
use crate::support::{Indexer, text};

const ON_CLUSTER: &str = " ON CLUSTER 'main'";

/// Starts the nodes as one cluster, with the manual's users. Returns each node's URL.
fn start(nodes: &[OwnServers; 2]) -> [String; 2] {
    let grants =
        [documented_sql("ClickHouse"), documented_sql("ClickHouse, on a cluster")].concat();
    let grants = grants.replace("ledgerproof.*", "sharded.*") + "GRANT ALL ON *.* TO admin;";
    let users = ["admin", "indexer", "reader"]
        .map(|name| user_xml(name, "default", &grants, name))
        .concat();
    let up = || nodes.each_ref().map(|node| node.up(&[Lake]));
    let mut before = up();
    // The configuration names the ports, and a node moves if another program takes its port.
    loop {
        let shards = before.each_ref().map(|node| {
            let port = Url::parse(node.lake_tcp.as_ref().unwrap()).unwrap().port().unwrap();
            format!(
                "<shard><internal_replication>true</internal_replication><replica>\
                 <host>127.0.0.1</host><port>{port}</port>\
                 <user>indexer</user><password>{PASSWORD}</password></replica></shard>"
            )
        });
        let cluster = format!("<remote_servers><main>{}</main></remote_servers>", shards.concat());
        for node in nodes {
            node.stack.down().unwrap();
            node.configure("config.d", &cluster);
            node.configure("users.d", &format!("<users>{users}</users>"));
        }
        let after = up();
        if after == before {
            return after.map(|node| {
                Url::parse(&node.lake.unwrap()).unwrap().join("sharded").unwrap().into()
            });
        }
        before = after;
    }
}

fn without_replication(statement: &str) -> String {
    let Some((before, engine)) = statement.split_once("ENGINE = Replicated") else {
        return statement.to_owned();
    };
    let (name, _) = engine.split_once('(').unwrap();
    let (_, rest) = engine.split_once("'{replica}'").unwrap();
    format!("{before}ENGINE = {name}({}", rest.trim_start_matches(", "))
}

#[test]
fn two_shards_give_one_servers_digest_through_ingest_damage_and_repair() {
    let nodes = [OwnServers::new(), OwnServers::new()];
    let urls = start(&nodes);
    let runtime = Runtime::new().unwrap();
    let targets = urls.clone();
    let proxied = proxy::start(&runtime, &urls[0], move |mut statement| {
        let [first, second] = targets.clone();
        async move {
            if statement.sql().contains(ON_CLUSTER) {
                statement.body = statement.sql().replace(ON_CLUSTER, "").into();
                let reply = statement.clone().send(&second).await;
                if !reply.status().is_success() {
                    return reply;
                }
            }
            statement.send(&first).await
        }
    });
    let cluster = as_user(&proxied, "indexer");
    let indexer = Indexer::new().with("LEDGERPROOF_LAKE", &cluster);
    let schema = indexer.ok(&["migrate", "--print", "--cluster", "main"]);
    runtime.block_on(async {
        let connection =
            ClickHouse::new(&as_user(&proxied, "admin")).unwrap().connect().await.unwrap();
        // This server does not send a distributed insert in the background.
        let connection = connection.with_setting("distributed_foreground_insert", "1");
        for statement in schema.split_terminator(";\n") {
            connection.execute(&without_replication(statement)).await.unwrap();
        }
    });

    // A shard holds runs of 1,000 ledgers, so each gets half of these.
    indexer.ok(&["fixture", "generate", "--out", "chain", "--from", "1984", "--ledgers", "32"]);
    let chain = text(&indexer.dir().join("chain"));
    let ingest = ["ingest", &chain, "--watch", "all", "--window", "6"];
    for worker in [indexer.spawn(&ingest), indexer.spawn(&ingest)] {
        worker.wait().exits(0);
    }
    let single = Indexer::new();
    single.ok(&ingest);
    assert_eq!(indexer.digest(), single.digest());
    indexer.ok(&["verify", &chain]);
    for url in &urls {
        let count = "SELECT count() FROM ledgers_local";
        assert_eq!(
            indexer.ok(&["sql", "lake", count, "--format", "csv", "--lake", url]),
            "count()\n16\n"
        );
    }

    for damage in [
        "transactions_local ON CLUSTER 'main' UPDATE fee_charged = 1 WHERE ledger IN (1990, 2010)",
        "ledgers_local ON CLUSTER 'main' DELETE WHERE ledger IN (1999, 2000)",
    ] {
        indexer.sql("lake", &format!("ALTER TABLE {damage}"));
    }
    indexer.run(&["verify", &chain]).exits(1);
    indexer.ok(&["repair", &chain, "--write"]);
    indexer.ok(&["verify", &chain]);
    assert_eq!(indexer.digest(), single.digest());
    indexer.ok(&["status", "--lake", &as_user(&urls[1], "reader")]);

    let mistyped = format!("{}x", urls[1]);
    indexer.run(&["ingest", &chain, "--lake", &mistyped]).exits(2).logs(&["a node of a cluster"]);
    let databases = indexer.ok(&["sql", "lake", "SHOW DATABASES", "--lake", &urls[1]]);
    assert!(!databases.contains("shardedx"), "{databases}");

    nodes[1].stack.kill(Lake).unwrap();
    let count = ["sql", "lake", "SELECT count() FROM ledgers", "--lake", &urls[0]];
    indexer.run(&count).exits(3).logs(&["While executing Remote"]);
}
