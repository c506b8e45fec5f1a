use std::{
    fmt,
    io::{self, Write},
};

use clap::ValueEnum;
use ledgerproof_core::text::printable;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    EnvFilter,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use crate::progress;

/// Other crates' logs can quote URLs and headers, so they are off unless asked for.
const DEFAULT_FILTER: &str = "off,ledgerproof=info";

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    /// One object a line
    Json,
}

/// `LEDGERPROOF_LOG` takes a filter in the form of `RUST_LOG`.
pub(crate) fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_env("LEDGERPROOF_LOG");
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter.unwrap_or_else(|_| DEFAULT_FILTER.into()))
        .with_ansi(false)
        .with_writer(|| AboveBars);
    match format {
        LogFormat::Text => logs.event_format(Lines).init(),
        LogFormat::Json => logs.json().flatten_event(true).with_target(false).init(),
    }
}

/// The error that ends a command, shown whatever the filter.
pub(crate) fn error(message: &str) {
    if tracing::enabled!(Level::ERROR) {
        tracing::error!("{message}");
    } else {
        _ = writeln!(AboveBars, "error: {}", printable(message));
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        progress::suspended(|| _ = io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The message alone, after `warning:` or `error:` if it is one.
struct Lines;

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        let mut message = match *event.metadata().level() {
            Level::ERROR => String::from("error: "),
            Level::WARN => String::from("warning: "),
            _ => String::new(),
        };
        context.format_fields(Writer::new(&mut message), event)?;
        message.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))
    }
}
