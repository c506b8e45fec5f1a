use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result};
use ledgerproof_exchanges::{
    Decoded, Error, ExchangeFeed, ExchangeSettings, MarketStatus, Pair, Venue, decode, status,
};
use ledgerproof_services::Postgres;
use ledgerproof_services::describe;
use tokio_util::sync::CancellationToken;

use crate::{
    context::{Context, on_signal},
    exit::{Exit, bail_usage},
    ledgers::When,
    output,
    status::exchanges_table,
};

/// Store trades of Binance, Bitstamp, Coinbase and Kraken, and the ECB's rates
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ledgerproof exchanges follow --venue kraken,ecb")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,

    /// The largest frame, line or response
    #[arg(long, global = true, value_name = "BYTES", env = "LEDGERPROOF_EXCHANGES_MAX_BYTES")]
    #[arg(default_value_t = ExchangeSettings::default().max_bytes, hide_short_help = true)]
    max_bytes: usize,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Store trades as they happen, and fill each gap over REST
    #[command(after_help = "\
Examples:
  ledgerproof exchanges follow
  ledgerproof exchanges follow --venue kraken,bitstamp --pair XLM/USD,kraken:XLM/EUR")]
    Follow(Markets),

    /// Fetch over REST whatever is not stored, from a time to the present
    #[command(after_help = "Example:\n  ledgerproof exchanges backfill --venue kraken --since 7d")]
    Backfill {
        /// A date, a time or an age: 2026-03-01, 90d
        #[arg(long, value_name = "WHEN")]
        since: When,

        #[command(flatten)]
        markets: Markets,
    },

    /// Print the rows of saved frames, or of the ECB's XML, as JSON lines, with no services
    #[command(after_help = "Example:\n  ledgerproof exchanges decode --venue kraken frames.jsonl")]
    Decode {
        /// binance, bitstamp, coinbase, kraken or ecb
        #[arg(long)]
        venue: Venue,

        /// A frame on each line, or the XML; - is standard input
        file: PathBuf,

        /// How to split a symbol whose quote is an unusual one
        #[arg(long, value_name = "BASE/QUOTE", value_delimiter = ',')]
        pair: Vec<Pair>,
    },
}

#[derive(clap::Args)]
struct Markets {
    /// binance, bitstamp, coinbase, kraken or ecb [default: all]
    #[arg(long, value_delimiter = ',', env = "LEDGERPROOF_EXCHANGES_VENUE")]
    venue: Vec<Venue>,

    /// For every exchange, or for one [default: XLM/USD, and XLM/USDT on Binance]
    #[arg(long, value_name = "[VENUE:]BASE/QUOTE", value_delimiter = ',')]
    #[arg(env = "LEDGERPROOF_EXCHANGES_PAIR")]
    pair: Vec<String>,

    /// In place of the venue's own WebSocket address
    #[arg(long, value_name = "[VENUE=]URL", value_delimiter = ',')]
    #[arg(env = "LEDGERPROOF_EXCHANGES_WS_URL", hide_env_values = true)]
    ws_url: Vec<String>,

    /// In place of the root of the venue's own REST address
    #[arg(long, value_name = "[VENUE=]URL", value_delimiter = ',')]
    #[arg(env = "LEDGERPROOF_EXCHANGES_REST_URL", hide_env_values = true)]
    rest_url: Vec<String>,

    /// The first wait after a failure, which doubles up to twelve times this
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    #[arg(env = "LEDGERPROOF_EXCHANGES_RETRY_WAIT", hide_short_help = true)]
    retry_wait: Duration,

    /// How often a socket must show that it is alive
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    #[arg(env = "LEDGERPROOF_EXCHANGES_PING_EVERY", hide_short_help = true)]
    ping_every: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|it| Duration::try_from(it).ok());
    time.filter(|time| *time <= Duration::from_hours(1)).ok_or("expected 500ms, 5s or up to 1h")
}

impl Markets {
    fn settings(self, max_bytes: usize) -> Result<ExchangeSettings> {
        let venues = if self.venue.is_empty() { Venue::ALL } else { &self.venue };
        let mut settings = ExchangeSettings {
            venues: venues.iter().map(|venue| (*venue, [].into())).collect(),
            ..ExchangeSettings::default()
        };
        for text in &self.pair {
            let (venue, pair) = match text.split_once(':') {
                Some((venue, pair)) => (Some(venue.parse::<Venue>()?), pair.parse::<Pair>()?),
                None => (None, text.parse()?),
            };
            let takes = |it: &Venue| venue.map_or(*it != Venue::Ecb, |named| named == *it);
            if !venues.iter().any(takes) {
                bail_usage!("--pair {text}: --venue names no exchange for it");
            }
            for (_, pairs) in settings.venues.iter_mut().filter(|(venue, _)| takes(venue)) {
                pairs.insert(pair.clone());
            }
        }
        settings.sockets = endpoints(&self.ws_url, venues).context("--ws-url")?;
        settings.rests = endpoints(&self.rest_url, venues).context("--rest-url")?;
        (settings.retry_wait, settings.ping_every) = (self.retry_wait, self.ping_every);
        settings.max_bytes = max_bytes;
        Ok(settings)
    }
}

fn endpoints(given: &[String], venues: &[Venue]) -> Result<BTreeMap<Venue, String>> {
    let endpoint = |text: &String| -> Result<(Venue, String)> {
        match (text.split_once('=').filter(|(venue, _)| !venue.contains(':')), venues) {
            (Some((venue, url)), _) => Ok((venue.parse()?, url.to_owned())),
            (None, [only]) => Ok((*only, text.clone())),
            (None, _) => bail_usage!("name one --venue, or write VENUE=URL"),
        }
    };
    given.iter().map(endpoint).collect()
}

fn exit_of(error: &Error) -> Exit {
    match error {
        Error::Unavailable { .. } | Error::Limited { .. } => Exit::Unreachable,
        Error::Unreadable { .. } | Error::OutOfReach { .. } | Error::MissingRates { .. } => {
            Exit::Failed
        }
        _ => Exit::Usage,
    }
}

fn classified(error: Error) -> anyhow::Error {
    match error {
        Error::Store(error) => error.into(),
        Error::File(error) => error.into(),
        other => exit_of(&other).because(other),
    }
}

impl Args {
    pub(super) async fn run(self, context: &Context) -> Result<Exit> {
        match self.command {
            Command::Decode { venue, file, pair } => print(venue, &file, &pair, self.max_bytes)
                .with_context(|| file.display().to_string()),
            Command::Follow(markets) => follow(context, &markets.settings(self.max_bytes)?).await,
            Command::Backfill { since, markets } => {
                backfill(context, &markets.settings(self.max_bytes)?, since).await
            }
        }
    }
}

async fn follow(context: &Context, settings: &ExchangeSettings) -> Result<Exit> {
    let feed = ExchangeFeed::new(&Postgres::new(&context.served_url().await?)?, settings)?;
    let stop = CancellationToken::new();
    let on_stop = stop.clone();
    on_signal(move || on_stop.cancel())?;
    let venues: Vec<_> = settings.venues.keys().map(|venue| venue.name()).collect();
    tracing::info!("following {}", venues.join(", "));
    Box::pin(feed.follow(&stop)).await.map_err(classified)?;
    Ok(Exit::Done)
}

async fn backfill(context: &Context, settings: &ExchangeSettings, since: When) -> Result<Exit> {
    if since.start() > crate::status::now() {
        bail_usage!("--since lies in the future");
    }
    let postgres = Postgres::new(&context.served_url().await?)?;
    let feed = ExchangeFeed::new(&postgres, settings)?;
    let mut failures = feed.backfill(since.start()).await.map_err(classified)?;
    let mut markets = status(&postgres).await?.markets;
    markets.retain(|market| feed.has(market));
    output::print(exchanges_table(&markets))?;
    if let Some(last) = failures.pop() {
        for error in &failures {
            tracing::error!("{}", describe(error));
        }
        return Err(classified(last));
    }
    let is_whole = |market: &MarketStatus| {
        market.conflicts == 0 && market.gaps.iter().all(|gap| gap.until < since.start())
    };
    Ok(Exit::unless_failed(markets.iter().all(is_whole)))
}

fn print(venue: Venue, file: &Path, known: &[Pair], max_bytes: usize) -> Result<Exit> {
    let input: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ if file.is_dir() => bail_usage!("it is a folder, not a file"),
        _ => Box::new(File::open(file)?),
    };
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_ok = true;
    let each = |decoded: Decoded| {
        let mut text = String::new();
        match decoded {
            Decoded::Trade(trade) => output::json_line(&trade, &mut text),
            Decoded::Rate(rate) => output::json_line(&rate, &mut text),
            Decoded::Problem { line, why } => {
                tracing::error!("line {line}: {why}");
                is_ok = false;
                Ok(())
            }
        }
        .map_err(io::Error::other)?;
        out.write_all(text.as_bytes())
    };
    match decode(venue, input, known, max_bytes, each).and_then(|()| Ok(out.flush()?)) {
        // The reader has seen enough, and the lines so far decide the status.
        Err(Error::File(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        other => other.map_err(classified)?,
    }
    Ok(Exit::unless_failed(is_ok))
}
