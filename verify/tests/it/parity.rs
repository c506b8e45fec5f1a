//! `parity` fails where sources would be given other input than the ledger has.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use ledgerproof_ingest::{Pipeline, PipelineOptions, PostgresServed, lake::Lake};
use ledgerproof_verify::{VerifyOptions, verify};

use crate::support::{
    FIRST, World, blamed, block_on, failed_gates, gate_named,
    layer::{self, Call, Connections, Layer},
    range, small_chain,
};

/// A lake that answers the verifier's own read of a window, and loses the last rows in the next.
#[derive(Default)]
struct EverySecondReadShort(AtomicUsize);

#[async_trait]
impl Layer for EverySecondReadShort {
    async fn before(&self, call: Call) -> layer::Result<()> {
        self.0.fetch_add((call.name == "read events").into(), Ordering::Relaxed);
        Ok(())
    }

    fn rows_read(&self, stored: usize) -> usize {
        let is_second = self.0.load(Ordering::Relaxed).is_multiple_of(2);
        stored.saturating_sub(is_second.into())
    }
}

fn parity_alone() -> VerifyOptions {
    VerifyOptions { gates: [gate_named("parity")].into(), ..VerifyOptions::default() }
}

#[test]
fn it_fails_where_the_checked_reader_cannot_give_a_sound_ledger() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        let stores = Connections {
            lake: Some(Arc::new(world.stores.clickhouse().unwrap().clone())),
            served: Arc::new(PostgresServed::new(world.stores.postgres().clone())),
        };
        let lake = stores.through(Arc::<EverySecondReadShort>::default()).lake.map(Lake::new);
        let served = world.pipeline().served().clone();
        let pipeline = Pipeline::new(lake, served, PipelineOptions::default());

        let report = verify(&pipeline, None, &parity_alone(), &|_| ()).await.unwrap();
        assert_eq!(blamed(&report, "parity"), range(FIRST + 2, FIRST + 2).into(), "{report}");
    });
}

#[test]
fn it_fails_for_an_enabled_source_that_has_no_decoder() {
    block_on(async {
        let world = World::of(&small_chain(3)).await;
        world
            .served_sql("UPDATE sources SET settings = '{\"novel\": 1}' WHERE source = 'comet'")
            .await;
        let report = world.verify_alone(&parity_alone()).await;
        assert_eq!(failed_gates(&report), ["parity"].into(), "{report}");
    });
}
