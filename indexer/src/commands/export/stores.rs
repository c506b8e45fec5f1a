//! What the stores can give of a table: from which of the two, and of which ledgers.

use anyhow::{Context as _, Result};
use ledgerproof_core::{
    LedgerRange, RangeSet,
    project::{Projector, Watch},
    served::ServedTable,
    sources,
};
use ledgerproof_ingest::{Pipeline, lake::LakeCoverage, served::ServedState};
use ledgerproof_verify::Verdict;

use super::{
    Args,
    input::{Input, Reader, sources_of},
    served::ServedRows,
};
use crate::{
    context::Context,
    exit::{bail_usage, ensure_usage},
    ledgers::RangeFlags,
    tables::Table,
};

impl Input {
    pub(super) async fn of_stores(args: &Args, context: &Context) -> Result<Self> {
        let table = args.table;
        let stores = context.stores().await?;
        let pipeline = stores.pipeline();
        let network = pipeline.network().await?;
        let network = network.context("the stores are empty: run `ingest`, or give a BUCKET")?;
        let mut state = pipeline.served().state().await?;
        choose_sources(&mut state, &args.rows.source, table)?;
        let sources = sources_of(table, &state, &network, context)?;
        check_watched(table, &state, &sources)?;

        let lake = match pipeline.lake() {
            Some(lake) => lake.coverage(&LedgerRange::ALL.into()).await?,
            None => LakeCoverage::default(),
        };
        let (reader, held) = if ServedRows::has(table) {
            let served = ServedRows::new(pipeline.served().clone(), table, &state, &sources);
            let kept = table.made_from().map_or(LedgerRange::ALL, |it| state.facts.kept(it));
            (Reader::Served(served), state.covered_by_any().within(kept))
        } else {
            let name = table.name();
            ensure_usage!(pipeline.lake().is_some(), "{name} needs the lake or a BUCKET");
            (Reader::Lake(pipeline.reader()), lake.held.clone())
        };
        let known = lake.headers().union(&state.covered_by_any());
        let wanted = wanted(&args.range, pipeline, &held, &known, table).await?;

        let (verdict, _) = Verdict::as_stored(pipeline.served()).await?;
        // Any name gives the failures that are the lake's, or no one source's.
        let names = sources.iter().map(|source| &**source.name()).chain(["lake"]);
        let failed = names.fold(lake.disputed(), |all, name| all.union(&verdict.failures_of(name)));
        let failed = failed.intersection(&wanted);
        Ok(Self { table, network, state, sources, wanted, failed, reader })
    }
}

/// Leaves only the named sources enabled, or else those that are.
fn choose_sources(state: &mut ServedState, names: &[String], table: Table) -> Result<()> {
    if names == ["all"] {
        let disabled = state.sources.iter().filter(|(_, source)| !source.enabled);
        let left_out = disabled.filter(|(name, _)| !state.covered(name).is_empty());
        let left_out: Vec<_> = left_out.map(|(name, _)| name.as_str()).collect();
        if !left_out.is_empty() && !table.is_of_lake() {
            tracing::warn!("leaving out the rows of disabled sources: {}", left_out.join(", "));
        }
        return Ok(());
    }
    if let Some(unknown) = names.iter().find(|name| !state.sources.contains_key(*name)) {
        return Err(sources::unknown_source(unknown).into());
    }
    for (name, source) in &mut state.sources {
        source.enabled = names.contains(name);
    }
    Ok(())
}

/// Some tables are stored only for what is watched, which no file would show.
fn check_watched(table: Table, state: &ServedState, sources: &[Projector]) -> Result<()> {
    use ServedTable::{Holdings, Movements, TokenTransfers};
    let Table::Served(table @ (Holdings | Movements | TokenTransfers)) = table else {
        return Ok(());
    };
    for source in sources.iter().filter_map(|it| state.sources.get(&**it.name())) {
        let Some(settings) = &source.settings else { continue };
        if settings.watches_nothing() {
            bail_usage!(
                "the stores keep {table} only of what is watched, and nothing is: run `ingest \
                 --watch`, or give a BUCKET"
            );
        } else if settings.watch != Watch::All {
            tracing::warn!("the stores keep {table} only of what is watched; a BUCKET gives all");
        }
    }
    Ok(())
}

/// With a range, every ledger in it, an open end being that of `held`. With none, `held` and any hole
/// in it that the stores are not meant to have.
async fn wanted(
    flags: &RangeFlags,
    pipeline: &Pipeline,
    held: &RangeSet,
    known: &RangeSet,
    table: Table,
) -> Result<RangeSet> {
    let name = table.name();
    let span = held.span();
    let span =
        span.with_context(|| format!("the stores keep no ledger's {name}: give a BUCKET"))?;
    let asked = flags.in_stores(pipeline).await?;
    let has_start = flags.from.is_some() || flags.since.is_some();
    let has_end = flags.to.is_some() || asked.last() != LedgerRange::ALL.last();
    let first = if has_start { asked.first() } else { span.first() };
    let last = if has_end { asked.last() } else { span.last() };
    let range = LedgerRange::new(first, last)
        .with_context(|| format!("the stores keep {name} only of ledgers {held:.5}"))?;
    let earlier = known.difference(&LedgerRange::starting_at(first).into());
    if !has_start && !earlier.is_empty() {
        tracing::warn!("the stores keep no {name} of ledgers {earlier:.5}; a BUCKET gives those");
    }
    if !flags.is_open() {
        return Ok(range.into());
    }
    Ok(known.within(range).union(&pipeline.requests().outstanding(range).await?))
}
