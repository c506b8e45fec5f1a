use std::{cell::OnceCell, num::NonZeroUsize, sync::mpsc};

use futures::FutureExt;
use ledgerproof_core::Limits;
use ledgerproof_ingest::Workers;
use tokio::sync::oneshot;

thread_local! {
    static DROPPED_WITH_THREAD: OnceCell<oneshot::Sender<()>> = const { OnceCell::new() };
}

#[tokio::test]
async fn dropped_workers_hold_nobody_up_and_end_after_their_work() {
    let workers = Workers::new(NonZeroUsize::MIN, &Limits::default());
    let (announce, begun) = oneshot::channel();
    let (release, released) = mpsc::channel();
    let (finish, finished) = oneshot::channel();
    let (alive, ended) = oneshot::channel();
    let mut work = Box::pin(workers.run(move || {
        DROPPED_WITH_THREAD.with(|slot| slot.set(alive)).unwrap();
        announce.send(()).unwrap();
        finish.send(released.recv()).unwrap();
    }));
    assert!((&mut work).now_or_never().is_none());
    begun.await.unwrap();

    drop(work);
    drop(workers);

    release.send("released").unwrap();
    assert_eq!(finished.await.unwrap(), Ok("released"));
    assert!(ended.await.is_err());
}
