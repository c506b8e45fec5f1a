//! Telling the user where the sources and assets that they named are not what they probably think.

use anyhow::Result;
use ledgerproof_core::{
    ClassicAsset, Limits,
    project::{Watch, asset_key},
    sources::watches_accounts,
};
use ledgerproof_ingest::{Ingest, Pipeline};

use crate::exit::bail_usage;

/// Fails if no stored row names the asset, and some name one that differs from it only by case.
pub(super) async fn refuse_misspelt(pipeline: &Pipeline, asset: &str) -> Result<()> {
    let (Ok(classic), Some(network)) = (asset.parse::<ClassicAsset>(), pipeline.network().await?)
    else {
        return Ok(());
    };
    match &pipeline.served().audit()?.asset_spellings(asset).await?[..] {
        known @ [meant, ..] if !known.iter().any(|it| it == asset) => bail_usage!(
            "no stored row names {asset}. Asset codes are case-sensitive: did you mean {meant}? If \
             not, give its address, {}",
            classic.contract_id(&network)
        ),
        _ => Ok(()),
    }
}

/// Warns of the assets that no stored row names, and whose case is suspect.
pub(super) async fn warn_misspelt(pipeline: &Pipeline, assets: &[String]) -> Result<()> {
    for asset in assets.iter().filter(|asset| asset.contains(':')) {
        let known = pipeline.served().audit()?.asset_spellings(asset).await?;
        let code = asset.split(':').next().unwrap_or_default();
        let is_lower_case = code == code.to_lowercase() && code != code.to_uppercase();
        let meant = known.first().cloned().or(is_lower_case.then(|| asset.to_uppercase()));
        if let Some(meant) = meant
            && !known.contains(asset)
        {
            tracing::warn!(
                "no stored row names {asset}. Asset codes are case-sensitive: did you mean {meant}?"
            );
        }
    }
    Ok(())
}

/// Refuses a newly watched asset that is misspelt, and logs where the stored settings will differ
/// from what `sources` and `assets` name.
pub(super) async fn review(
    pipeline: &Pipeline,
    ingest: &Ingest,
    sources: &[String],
    assets: &[String],
    limits: &Limits,
) -> Result<()> {
    let old = pipeline.served().state().await?;
    let was_watched = old.watched_assets();
    for asset in assets {
        if asset_key(asset, &ingest.network).is_ok_and(|key| !was_watched.covers(&key)) {
            refuse_misspelt(pipeline, asset).await?;
        }
    }
    let named = Watch::parse(assets, &ingest.network)?;
    if !assets.is_empty() && was_watched.union(&named) != named {
        tracing::info!(
            "the assets that were watched before still are; `prune --keep-assets` narrows that"
        );
    }

    let new = ingest.settings.applied_to(&old, &ingest.network, limits)?;
    let has_accounts = !new.watched_accounts().is_empty();
    for (name, _) in new.sources.iter().filter(|(_, source)| has_accounts && !source.enabled) {
        if watches_accounts(name) {
            tracing::warn!("watched accounts get no {name} until `--source {name}` turns that on");
        }
    }
    let is_back = |name: &&str| old.sources.get(*name).is_some_and(|it| !it.enabled);
    let back: Vec<_> = new.enabled().map(|(name, _)| name).filter(is_back).collect();
    if !back.is_empty() {
        let back = back.join(", ");
        tracing::warn!("these sources were off, and the `source` setting turns them on: {back}");
    }
    let off = new.sources.iter().filter(|(_, source)| !source.enabled);
    let off: Vec<_> = off.map(|(name, _)| name.as_str()).collect();
    if !off.is_empty() {
        tracing::info!("these sources are off until `--source` names them: {}", off.join(", "));
    }
    let is_unnamed = |name| !sources.iter().any(|it| it == name || it == "all");
    if !sources.is_empty() && new.enabled().any(|(name, _)| is_unnamed(name)) {
        tracing::info!("the sources that ran before still do; `--disable-source` turns one off");
    }
    Ok(())
}
