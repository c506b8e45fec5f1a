//! A progress bar on a terminal, and a log line now and then elsewhere.

use std::{pin::pin, sync::LazyLock, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use ledgerproof_ingest::{Pipeline, archive::Archive};
use tokio::time::Instant;

const REDRAW: Duration = Duration::from_millis(200);
const LOG_INTERVAL: Duration = Duration::from_secs(30);
const LEDGERS: &str = "ledgers";

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the bar off the screen while something else is written there.
pub(crate) fn suspended(write: impl FnOnce()) {
    BARS.suspend(write);
}

/// Shows `position`, which gives the ledgers done and planned, until `work` ends.
pub(crate) async fn show<T>(
    doing: &'static str,
    position: impl Fn() -> (u64, u64),
    work: impl Future<Output = T>,
) -> T {
    show_in(LEDGERS, doing, position, work).await
}

/// Shows the buckets that `work` downloads from an archive.
pub(crate) async fn of_archive<T>(archive: &Archive, work: impl Future<Output = T>) -> T {
    let position = || {
        let (done, planned) = archive.downloaded();
        (done >> 20, planned >> 20)
    };
    show_in("MiB", "downloading", position, Box::pin(work)).await
}

async fn show_in<T>(
    unit: &str,
    doing: &'static str,
    position: impl Fn() -> (u64, u64),
    work: impl Future<Output = T>,
) -> T {
    let template = format!("{{msg}} {{wide_bar}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = BARS.add(ProgressBar::no_length().with_style(style).with_message(doing));
    let mut work = pin!(work);
    let mut logged = Instant::now();
    let mut logged_done = None;
    loop {
        if let Ok(done) = tokio::time::timeout(REDRAW, &mut work).await {
            bar.finish_and_clear();
            return done;
        }
        let (done, planned) = position();
        // Between downloads, the work is of another kind.
        if unit != LEDGERS && done == planned {
            continue;
        }
        bar.set_length(planned);
        bar.set_position(done);
        if logged.elapsed() >= LOG_INTERVAL {
            if logged_done == Some(done) {
                tracing::warn!(
                    "{doing}: {done} of {planned} {unit}, and waiting for a store or the bucket"
                );
            } else if bar.is_hidden() {
                tracing::info!("{doing}: {done} of {planned} {unit}");
            }
            logged = Instant::now();
            logged_done = Some(done);
        }
    }
}

/// Shows a pipeline's own progress until `work` ends.
pub(crate) async fn of_pipeline<T>(
    doing: &'static str,
    pipeline: &Pipeline,
    work: impl Future<Output = T>,
) -> T {
    let position = || {
        let progress = pipeline.progress().snapshot();
        (progress.done, progress.planned)
    };
    show(doing, position, Box::pin(work)).await
}
