//! Pruning beside other writers.

use std::{sync::Arc, time::Duration};

use ledgerproof_core::{LedgerRange, LedgerSeq};
use ledgerproof_ingest::{Floors, Retention};

use crate::support::{
    deployment::{clean, ingest_of, without_threads},
    layer::{Connections, Pause},
    memory::{self, MemoryServed},
    story,
};

#[tokio::test(start_paused = true)]
async fn restore_waits_for_a_running_prune() {
    let served = MemoryServed::default();
    let other_process = Arc::new(served.for_another_process());
    let stores = Connections { served: Arc::new(served), ..memory::connect(true) };
    let restorer =
        Connections { served: other_process, ..stores.clone() }.pipeline(without_threads());
    let whole = ingest_of(story::whole());
    clean(restorer.ingest(&whole).await.unwrap());
    let before = restorer.digest(LedgerRange::ALL).await.unwrap();

    // The prune has stored the lake's floor, and has yet to delete what lies below it.
    let pause = Pause::before("delete");
    let pruning = stores.through(pause.clone()).pipeline(without_threads());
    let floor = Some(LedgerSeq(124));
    let restore = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        restorer.lower_floors(&whole, Retention::default()).await.unwrap();
        clean(restorer.ingest(&whole).await.unwrap());
    };
    let (pruned, (), ()) = tokio::join!(
        pruning.pruner().prune(Floors { lake: floor, served: floor }),
        pause.during(async { tokio::time::sleep(Duration::from_secs(10)).await }),
        restore,
    );
    pruned.unwrap();
    assert_eq!(restorer.digest(LedgerRange::ALL).await.unwrap(), before);
}
