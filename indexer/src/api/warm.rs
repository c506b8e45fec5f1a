//! Ranks each new minute's markets before a client asks, since that reads a whole day's candles.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use ledgerproof_services::locked;

use super::Api;

/// After the last request. A server whose markets nobody wants does no such work.
const KEEP_WARM: Duration = Duration::from_mins(15);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// When the markets were last asked for. `None` while no task keeps them warm.
#[derive(Default)]
pub(super) struct Demand(Mutex<Option<Instant>>);

impl Demand {
    fn last(&self) -> MutexGuard<'_, Option<Instant>> {
        locked(&self.0)
    }

    fn has_ended(&self) -> bool {
        self.last().take_if(|asked| asked.elapsed() > KEEP_WARM).is_some()
    }
}

impl Api {
    pub(super) fn keep_markets_warm(self: &Arc<Self>) {
        if self.demand.last().replace(Instant::now()).is_some() {
            return;
        }
        let api = self.clone();
        let work = async move {
            while !api.demand.has_ended() {
                tokio::time::sleep(LOOK_EVERY).await;
                let started = Instant::now();
                // A client's own request reports any failure.
                _ = api.clone().markets(&[]).await;
                // Beside a writer of these minutes nothing is remembered, so leave it the machine.
                tokio::time::sleep(started.elapsed() * 10).await;
            }
        };
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }
}
