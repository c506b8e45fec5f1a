//! A statement as tables, CSV or JSON.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::ValueEnum;
use ledgerproof_core::{
    Amount, ContractId,
    consensus::Anchored,
    statement::{AssetSummary, Gap, Line, NoBalance, Selection, Statement},
    table::{Json, Record},
    text::printable,
};
use ledgerproof_services::statement::ResultSink;
use serde::Serialize;
use serde_json::json;

use super::spool::Spool;
use crate::output::{self, Closed, RowFormat, RowPrinter};

/// The columns of a line. The amounts are filled in last, when the asset's scale is known.
const COLUMNS: [&str; 8] =
    ["time", "ledger", "kind", "change", "balance", "counterparty", "memo", "transaction"];
const CHANGE: usize = 3;
const BALANCE: usize = 4;
/// CSV has every asset in one table.
const ASSET_COLUMNS: [&str; 3] = ["name", "asset", "unit"];

const JSON_BUFFER_BYTES: usize = 64 << 10;
/// How many of a gap's ranges the verdict lists.
const RANGES_SHOWN: usize = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

pub(super) struct Printer {
    format: Format,
    selection: Selection,
    /// Whether an archive's statement took an amount on the bucket's word.
    pub(super) trusts_bucket: bool,
}

impl Printer {
    pub(super) fn new(format: Format, selection: Selection) -> Self {
        Self { format, selection, trusts_bucket: false }
    }

    /// What is kept of a line until it is printed.
    pub(super) fn cells(&self, line: &Line) -> Vec<Json> {
        if self.format == Format::Json {
            return line.values(None);
        }
        let movement = &line.movement;
        vec![
            line.closed_at.to_string().into(),
            movement.ledger.0.into(),
            if movement.is_fill { "trade" } else { movement.kind.name() }.into(),
            Json::Null,
            Json::Null,
            line.counterparty(self.selection.party).map(|party| party.to_string()).into(),
            movement.memo.map(|memo| memo.to_string()).into(),
            movement.tx_hash.to_string().into(),
        ]
    }

    pub(super) fn print(
        &self,
        statement: &Statement,
        anchor: Option<&Anchored>,
        mut spool: Spool,
    ) -> Result<()> {
        let mut verdict = verdict(statement, &self.selection, anchor);
        if self.trusts_bucket {
            let why = "Some amounts are the bucket's word. Only their sum is checked, against the \
                       checkpoints' balances.";
            verdict.insert(0, why.to_owned());
        }
        output::ignore_closed(match self.format {
            Format::Table => print_tables(statement, &verdict, &mut spool),
            Format::Csv => print_csv(statement, &mut spool),
            Format::Json => print_json(statement, anchor, &mut spool),
        })?;
        // A file's reader may never look at the exit status.
        if self.format == Format::Csv || (self.format == Format::Json && !statement.complete) {
            for line in verdict {
                if statement.complete { tracing::info!("{line}") } else { tracing::warn!("{line}") }
            }
        }
        Ok(())
    }
}

fn print_tables(statement: &Statement, verdict: &[String], spool: &mut Spool) -> Result<()> {
    output::print(format!("Statement of {}, ledgers {}", statement.address, statement.ledgers))?;
    for asset in &statement.assets {
        let scale = if asset.decimals.is_some() { "" } else { ", in smallest units" };
        output::print(format!("\n{}{scale}", title(asset)))?;
        let mut table = RowPrinter::new(RowFormat::Table);
        table.columns(COLUMNS.map(String::from).into());
        let printed = print_rows(asset, spool, &[], &unknown(asset).into(), &mut table);
        table.finish().and(printed)?;
    }
    output::print(format!("\n{}", verdict.join("\n")))
}

fn print_csv(statement: &Statement, spool: &mut Spool) -> Result<()> {
    let mut csv = RowPrinter::new(RowFormat::Csv);
    csv.columns(COLUMNS.into_iter().chain(ASSET_COLUMNS).map(String::from).collect());
    let printed = statement.assets.iter().try_for_each(|asset| {
        let unit = if asset.decimals.is_some() { "whole" } else { "smallest" };
        let about = [json!(asset.name), json!(asset.asset), unit.into()];
        print_rows(asset, spool, &about, &Json::Null, &mut csv)
    });
    let printed = printed.and_then(|()| print_gaps(statement, &mut csv));
    csv.finish().and(printed)
}

/// A file is passed on without its exit status, so it has to show what it lacks.
fn print_gaps(statement: &Statement, csv: &mut RowPrinter) -> Result<()> {
    for gap in &statement.gaps {
        let asset = statement.assets.iter().find(|it| Some(it.asset) == gap.asset);
        let cell = |column: &str| match column {
            "kind" => "gap".into(),
            "memo" => {
                format!("{}, {:.RANGES_SHOWN$}: {}", gap.reason, gap.ledgers, gap.detail).into()
            }
            "name" => json!(asset.and_then(|it| it.name.as_ref())),
            "asset" => json!(gap.asset),
            _ => Json::Null,
        };
        if csv.row(COLUMNS.into_iter().chain(ASSET_COLUMNS).map(cell).collect()).is_break() {
            return Err(Closed.into());
        }
    }
    Ok(())
}

/// An asset's opening balance, lines and closing balance, each followed by `about`.
fn print_rows(
    asset: &AssetSummary,
    spool: &mut Spool,
    about: &[Json],
    unknown_end: &Json,
    out: &mut RowPrinter,
) -> Result<()> {
    let units = |amount: Amount| Json::from(in_units(amount, asset.decimals.unwrap_or(0)));
    let mut print = |mut cells: Vec<Json>, change: Json, balance: Json| {
        cells.splice(CHANGE..=BALANCE, [change, balance]);
        cells.extend_from_slice(about);
        if out.row(cells).is_break() { Err(anyhow::Error::from(Closed)) } else { Ok(()) }
    };
    let end = |kind: &str| {
        COLUMNS.map(|column| if column == "kind" { kind.into() } else { Json::Null }).into()
    };
    let end_balance = |balance: Option<Amount>| balance.map_or_else(|| unknown_end.clone(), units);
    print(end("opening"), Json::Null, end_balance(asset.opening))?;
    let mut running = asset.running_balance();
    spool.drain(asset.asset, |change, cells| {
        print(cells, units(change.into()), running.after(change).map_or(Json::Null, units))
    })?;
    print(end("closing"), Json::Null, end_balance(asset.closing))
}

/// One document, written a line at a time.
fn print_json(statement: &Statement, anchor: Option<&Anchored>, spool: &mut Spool) -> Result<()> {
    #[derive(Serialize)]
    struct Head<'a> {
        #[serde(flatten)]
        statement: &'a Statement,
        anchor: Option<String>,
    }
    let mut out = String::new();
    let anchor = anchor.map(ToString::to_string);
    open_list(&Head { statement, anchor }, "assets", &mut out)?;
    for (index, asset) in statement.assets.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        open_list(asset, "lines", &mut out)?;
        let mut running = asset.running_balance();
        let mut separator = "";
        spool.drain(asset.asset, |change, mut values| {
            values.pop();
            values.push(json!(running.after(change)));
            out.push_str(std::mem::replace(&mut separator, ","));
            output::json_line(&Record::new(Line::columns(), values), &mut out)?;
            if out.len() > JSON_BUFFER_BYTES {
                output::write(&std::mem::take(&mut out))?;
            }
            Ok(())
        })?;
        out.push_str("]}\n");
    }
    output::write(&(out + "]}\n"))
}

/// Appends an object that is left open, at the start of a last field that is a list.
fn open_list(object: &impl Serialize, field: &str, out: &mut String) -> Result<()> {
    output::json_line(object, out)?;
    out.truncate(out.len() - "}\n".len());
    out.extend([",\"", field, "\":[\n"]);
    Ok(())
}

fn title(asset: &AssetSummary) -> String {
    match &asset.name {
        Some(name) if name.issuer().is_none() => "XLM".to_owned(),
        Some(name) => name.to_string(),
        None => asset.asset.to_string(),
    }
}

fn unknown(asset: &AssetSummary) -> &'static str {
    match asset.reason {
        Some(NoBalance::Issuer) => "none (issuer)",
        Some(NoBalance::Filtered) => "none (filtered)",
        Some(NoBalance::NotSeen) | None => "unknown",
    }
}

fn verdict(statement: &Statement, selection: &Selection, anchor: Option<&Anchored>) -> Vec<String> {
    let mut lines = Vec::from_iter(
        anchor.map(|anchor| printable(&format!("anchored on {} at {anchor}", anchor.network))),
    );
    if !selection.except.is_empty() {
        lines.push(format!("Left out: {}", with_commas(&selection.except)));
    }
    let Selection { party, asset, memo, .. } = selection;
    if !statement.all_assets && party.muxed.is_none() && asset.is_none() && memo.is_none() {
        lines.push("An asset that lay still in and around this period may not be listed.".into());
    }
    for gap in &statement.gaps {
        let asset = statement.assets.iter().find(|it| Some(it.asset) == gap.asset);
        let asset = asset.map(|asset| format!(" of {}", title(asset))).unwrap_or_default();
        let ledgers = &gap.ledgers;
        lines.push(format!("{}{asset}, {ledgers:.RANGES_SHOWN$}: {}", gap.reason, gap.detail));
    }
    lines.push(if statement.complete {
        format!(
            "complete: every ledger of {} is accounted for, and the lines add up",
            statement.ledgers
        )
    } else if let Some(tokens) = sole_unchecked_tokens(statement).filter(|_| asset.is_none()) {
        format!(
            "INCOMPLETE, but only in tokens that cannot be checked, which anyone can send. The \
             rest is complete: see it with --except-asset {}",
            with_commas(&(&tokens | &selection.except))
        )
    } else {
        "INCOMPLETE: lines may be missing".to_owned()
    });
    lines
}

/// `None` if the statement has any other fault.
fn sole_unchecked_tokens(statement: &Statement) -> Option<BTreeSet<ContractId>> {
    if statement.assets.iter().any(|asset| asset.balanced == Some(false)) {
        return None;
    }
    let token = |gap: &Gap| gap.asset.filter(|_| gap.reason.is_of_token());
    statement.gaps.iter().map(token).collect()
}

fn with_commas(assets: &BTreeSet<ContractId>) -> String {
    assets.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Smallest units as whole ones, with every decimal place.
fn in_units(amount: Amount, decimals: u8) -> String {
    let places = usize::from(decimals);
    let digits = format!("{:01$}", amount.abs(), places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let sign = if amount.is_negative() { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}{whole}{point}{fraction}")
}
