use std::{sync::Arc, time::Duration};

use anyhow::Result;
use indicatif::DecimalBytes;
use ledgerproof_core::{LedgerRange, LedgerSeq, Network, RangeSet};
use ledgerproof_ingest::{
    Error, Follow, Ingest, Pipeline,
    bucket::{Bucket, FIRST_EXPORTED, Location},
    lake::LakeKeep,
};
use ledgerproof_services::Retry;
use ledgerproof_services::StoreError;

use super::{BUCKET_HELP, follow::FollowFlags, prune, summary::print_summary, watching};
use crate::{
    config::{RetentionFlags, SourceFlags},
    context::{Context, on_signal},
    exit::{Exit, bail_usage},
    ledgers::{RangeFlags, held_by},
    output::{Format, counted},
    progress,
    tables::report_missing,
};

/// How long a follower's start waits for the served tier, to compare the settings with those stored.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(3);

/// How many of the newest ledgers a follower searches for a transaction that tells the network.
const PROBED_AT_TIP: u32 = 16;

/// Fill both stores with the ledgers that they lack
///
/// Every ledger passes its hash checks before any row of it is written. A run can be stopped at any
/// moment, and the next one does what is left. Several can share a range.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof ingest ./bucket
  ledgerproof ingest pubnet --since 1d --watch native
  ledgerproof ingest pubnet --from 50457424 --lake-keep index
  ledgerproof ingest s3://my-galexie/pubnet --archive pubnet --from 50457424 --follow")]
pub(crate) struct Args {
    #[arg(help = BUCKET_HELP)]
    bucket: Location,

    #[command(flatten)]
    range: RangeFlags,

    /// The bucket's newest N ledgers
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "to", "since", "until"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,

    /// A second bucket, read for what the first has trimmed
    #[arg(long, value_name = "BUCKET", env = "LEDGERPROOF_ARCHIVE")]
    archive: Option<Location>,

    #[command(flatten)]
    sources: SourceFlags,

    /// Turn these sources off. They keep their rows. Remembered
    #[arg(long, value_name = "SOURCE", value_delimiter = ',')]
    disable_source: Vec<String>,

    /// Store whole ledgers, or only the index and read the rest from a bucket. Remembered [default: all]
    #[arg(long, value_name = "all|index", env = "LEDGERPROOF_LAKE_KEEP")]
    lake_keep: Option<LakeKeep>,

    #[command(flatten)]
    retention: RetentionFlags,

    /// Write pruned ledgers again: lower the stores' floors to the start of the range
    #[arg(long)]
    restore: bool,

    /// The form of the closing summary
    #[arg(long, default_value = "text")]
    format: Format,

    #[command(flatten)]
    following: FollowFlags,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        if self.bucket.is_public()
            && self.range.is_open()
            && self.last.is_none()
            && !self.following.follow
        {
            bail_usage!(
                "{} holds terabytes: give --last, --since, --from or --follow",
                self.bucket
            );
        }
        let monitored = self.following.listen(context).await?;
        let bucket = context.bucket(&self.bucket).await?;
        let range = self.range.numbered()?;
        // What is wrong with the bucket or the settings shows before a store is used.
        let identified = self.identify_network(context, &bucket, range).await;
        let identified = match identified {
            Err(error) if !matches!(error.downcast_ref(), Some(Error::UnknownNetwork { .. })) => {
                return Err(error);
            }
            identified => identified.unwrap_or_default(),
        };
        let stores = match monitored {
            Some(stores) => stores,
            None if self.following.follow => context.unchecked_stores().await?,
            None => context.stores().await?,
        };
        let pipeline = stores.pipeline();
        let network = match identified {
            Some(network) => network,
            None => {
                (context.network_of(&bucket, range, pipeline.network().await?.as_ref()).await?)
                    .ok_or_else(|| Error::UnknownNetwork { bucket: bucket.name().to_owned() })?
            }
        };
        let ingest = self.plan(context, pipeline, bucket, network).await?;
        warn_of_gaps(&ingest.ledgers);

        let assets = self.sources.assets(&context.config);
        self.review(context, pipeline, &ingest, &assets).await?;
        let retention = self.retention.now(&context.config);
        if self.restore {
            pipeline.lower_floors(&ingest, retention).await?;
        }

        let stopping = pipeline.clone();
        on_signal(move || stopping.stop())?;
        if self.following.follow {
            let mut follow = Follow::new(ingest);
            if self.follows_whole_bucket() {
                follow.fill_all_of = self.buckets(&follow.ingest).into_iter().cloned().collect();
            }
            follow.not_before = self.range.from.unwrap_or(follow.not_before);
            self.following.run(context, &stores, follow, &self.retention).await?;
            return Ok(Exit::Done);
        }
        log_estimate(pipeline, &ingest).await?;
        let report = progress::of_pipeline("ingesting", pipeline, pipeline.ingest(&ingest)).await?;
        prune::apply_retention(pipeline, self.retention.now(&context.config)).await?;
        watching::warn_misspelt(pipeline, &assets).await?;
        report_missing(&report.missing, ingest.bucket.name());
        print_summary(&report, self.format)
    }

    async fn identify_network(
        &self,
        context: &Context,
        bucket: &Arc<dyn Bucket>,
        range: LedgerRange,
    ) -> Result<Option<Network>> {
        bucket.hint(range);
        // A long history starts with ledgers that have no transaction, and each costs a request.
        if self.following.follow
            && let Some(newest) = bucket.newest().await?
            && let tip = LedgerRange::starting_at(LedgerSeq(newest.0.saturating_sub(PROBED_AT_TIP)))
            && let Some(network) = context.network_of(bucket, tip, None).await?
        {
            return Ok(Some(network));
        }
        context.network_of(bucket, range, None).await
    }

    /// With no range, a follower fills in all that its bucket holds, unless that is a public store.
    fn follows_whole_bucket(&self) -> bool {
        self.following.follow
            && self.range.is_open()
            && self.last.is_none()
            && !self.bucket.is_public()
    }

    /// The buckets whose ledgers an open range stands for.
    fn buckets<'a>(&self, ingest: &'a Ingest) -> Vec<&'a Arc<dyn Bucket>> {
        let has_start =
            self.range.from.is_some() || self.range.since.is_some() || self.last.is_some();
        // With no start given, all of a public archive is more than anyone means.
        if !has_start && self.archive.as_ref().is_some_and(Location::is_public) {
            return vec![&ingest.bucket];
        }
        ingest.archive.iter().chain([&ingest.bucket]).collect()
    }

    async fn review(
        &self,
        context: &Context,
        pipeline: &Pipeline,
        ingest: &Ingest,
        assets: &[String],
    ) -> Result<()> {
        let sources = self.sources.source_names(&context.config);
        let review = watching::review(pipeline, ingest, &sources, assets, context.limits());
        if !self.following.follow {
            return review.await;
        }
        // A follower starts even while the served tier is down.
        let review = async {
            review.await?;
            watching::warn_misspelt(pipeline, assets).await
        };
        match tokio::time::timeout(REVIEW_TIMEOUT, review).await {
            Ok(Err(error)) if !error.is::<StoreError>() && !error.is::<Error>() => Err(error),
            _ => Ok(()),
        }
    }

    async fn plan(
        &self,
        context: &Context,
        pipeline: &Pipeline,
        bucket: Arc<dyn Bucket>,
        network: Network,
    ) -> Result<Ingest> {
        let mut ingest = Ingest::new(bucket, network, RangeSet::new());
        let settings = self.sources.change(&context.config, &ingest.network)?;
        ingest.settings = settings.disable(self.disable_source.iter().cloned());
        ingest.lake_keep = self.lake_keep.or(context.config.lake_keep);
        if let Some(location) = &self.archive {
            let archive = context.bucket(location).await?;
            archive.hint(self.range.numbered()?);
            let actual =
                context.network_of(&archive, LedgerRange::ALL, Some(&ingest.network)).await?;
            if let Some(actual) = actual.filter(|actual| *actual != ingest.network) {
                let what = archive.name().to_owned();
                return Err(Error::WrongNetwork { what, actual, expected: ingest.network }.into());
            }
            ingest.archive = Some(archive);
        }
        ingest.ledgers = self.ledgers(context, pipeline, &ingest).await?;
        Ok(ingest)
    }

    async fn ledgers(
        &self,
        context: &Context,
        pipeline: &Pipeline,
        ingest: &Ingest,
    ) -> Result<RangeSet> {
        let buckets = self.buckets(ingest);
        let needs_tip = self.last.is_some() || self.following.follow;
        let held = if needs_tip { held_by(context, &buckets).await? } else { None };
        let to_tip = |first: LedgerSeq| {
            held.and_then(|held| LedgerRange::new(first.max(FIRST_EXPORTED), held.last()))
                .into_iter()
                .collect()
        };
        if let Some((count, held)) = self.last.zip(held) {
            return Ok(to_tip(
                LedgerSeq(held.last().0.saturating_sub(count - 1)).max(held.first()),
            ));
        }
        if self.following.follow {
            if let Some(first) = self.range.from {
                return Ok(to_tip(first));
            }
            if self.range.is_open() {
                // What passed while nothing was following is due, even if the bucket has trimmed it.
                let mut start = resume_point(pipeline).await?;
                if self.follows_whole_bucket() {
                    // The tail starts here, and the older ledgers are listed behind it.
                    start = start.into_iter().chain(held.map(LedgerRange::last)).min();
                }
                return Ok(start.map(to_tip).unwrap_or_default());
            }
        }
        self.range.in_buckets(context, &buckets, &ingest.network).await
    }
}

/// Waits for either store: starting without knowing this could leave a gap that nothing asks for.
async fn resume_point(pipeline: &Pipeline) -> Result<Option<LedgerSeq>> {
    let retry = Retry { patience: None, ..pipeline.options().retry };
    Ok(retry.run(|| pipeline.requests().newest()).await?)
}

fn warn_of_gaps(ledgers: &RangeSet) {
    let runs = ledgers.ranges().count() as u64;
    if runs > 1 {
        tracing::warn!("the bucket has gaps: its ledgers lie in {}", counted(runs, "separate run"));
    }
}

async fn log_estimate(pipeline: &Pipeline, ingest: &Ingest) -> Result<()> {
    let estimate = pipeline.estimate(ingest).await?;
    tracing::info!(
        "{} of {} to read from {}: about {}; the lake will grow by about {}, and the served tier by {}",
        indicatif::HumanCount(estimate.ledgers),
        counted(ingest.ledgers.len(), "ledger"),
        ingest.network,
        DecimalBytes(estimate.bucket_bytes),
        DecimalBytes(estimate.lake_bytes),
        DecimalBytes(estimate.served_bytes),
    );
    let pruned = pipeline.retrying(|| pipeline.pruner().pruned(&ingest.ledgers)).await?;
    for (store, ledgers) in [("the lake", pruned.lake), ("the served tier", pruned.served)] {
        if !ledgers.is_empty() {
            tracing::warn!(
                "ledgers {ledgers:.5} stay pruned in {store}: --restore writes them again"
            );
        }
    }
    Ok(())
}
