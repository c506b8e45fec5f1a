use std::fmt::Write;

use anyhow::Result;
use ledgerproof_core::price::Units;

use crate::{
    api::{Api, AsOf, OnePrice},
    context::Context,
    exit::Exit,
    output::{self, Format, table},
};

/// Show an asset's price, and the trades behind it
///
/// The exit status is 1 unless the price is firm.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ledgerproof price XLM
  ledgerproof price XLM USD --peg --at 2026-06-19T12:00:00Z")]
pub(crate) struct Args {
    /// XLM, CODE:ISSUER or a contract's address
    asset: String,

    /// An asset, or a currency such as USD [default: the first declared dollar asset]
    quote: Option<String>,

    /// Take the currency's stablecoins for the currency itself
    #[arg(long)]
    peg: bool,

    /// At this UTC date, time or age [default: the last minute that the stored ledgers close]
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,

    #[arg(long, default_value = "text")]
    format: Format,
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        let peg = self.peg.then(|| "true".to_owned());
        let given =
            [("asset", Some(self.asset)), ("quote", self.quote), ("peg", peg), ("at", self.at)];
        let answer = Api::for_command(context).await?.price(&given).await?;
        match self.format {
            Format::Json => output::print_json(&answer)?,
            Format::Text => output::print(text(&answer)?)?,
        }
        warn(&answer.as_of);
        Ok(Exit::unless_failed(answer.price.price.is_some()))
    }
}

pub(super) fn warn(as_of: &AsOf) {
    if as_of.stale {
        tracing::warn!("the store is behind the clock: this is as of {}", as_of.at);
    }
    if !as_of.coverage.is_complete() {
        tracing::warn!("trades of these 24 hours may be missing: `--format json` has the gaps");
    }
}

pub(super) fn or_unknown(value: Option<&String>) -> String {
    value.map_or("-", String::as_str).to_owned()
}

fn text(OnePrice { price: answer, as_of }: &OnePrice) -> Result<String> {
    let (pair, at) = (&answer.pair, &as_of.at);
    let mut text = match (&answer.price, &answer.indicative) {
        (Some(price), _) => format!("{pair}  {price}  firm, at {at}\n"),
        (_, Some(figure)) => format!("{pair}  {figure}  indicative, at {at}\n"),
        _ => format!("{pair}  no price at {at}\n"),
    };
    if let Some((reason, explanation)) = answer.reason.zip(answer.explanation) {
        writeln!(text, "{reason}: {explanation}")?;
    }
    for leg in &answer.legs {
        let (pair, since, price) = (&leg.pair, &leg.since, or_unknown(leg.price.as_ref()));
        let outliers = output::counted(leg.outliers as u64, "outlier");
        let standing = leg.reason.unwrap_or("firm");
        writeln!(text, "\n{pair} {price} since {since}, {standing}, {outliers} dropped")?;
        let rows = leg.venues.iter().map(|it| {
            [
                it.market.iter().fold(it.name.clone(), |venue, market| venue + " " + market),
                it.trades.to_string(),
                or_unknown(it.base_volume.as_ref()),
                or_unknown(it.quote_volume.as_ref()),
                or_unknown(it.ledgers.map(|it| it.to_string()).as_ref()),
                if it.provable { "yes" } else { "no" }.to_owned(),
            ]
        });
        let header = ["venue", "trades", "base volume", "quote volume", "ledgers", "provable"];
        writeln!(text, "{}", table(header, rows))?;
    }
    if !answer.oracles.is_empty() {
        let rows = answer.oracles.iter().map(|it| {
            let note = if it.diverges == Some(true) { ", diverges" } else { "" };
            let divergence = or_unknown(it.divergence.as_deref().map(percent).as_ref()) + note;
            [
                it.source.clone(),
                it.price.clone(),
                it.published_at.clone(),
                divergence,
                it.quote.clone(),
            ]
        });
        writeln!(
            text,
            "\n{}",
            table(["oracle", "price", "published", "divergence", "quote"], rows)
        )?;
    }
    if !answer.unprovable.is_empty() {
        writeln!(text, "\nNo ledger proves: {}", answer.unprovable.join(", ").replace('_', " "))?;
    }
    Ok(text)
}

/// Takes a fraction, such as `-0.0215`.
pub(super) fn percent(fraction: &str) -> String {
    let units = Units::from_decimal(fraction).unwrap_or_default();
    format!("{}{}%", if units.is_positive() { "+" } else { "" }, (&units * 100).to_places(2))
}
