//! A user's own statement, read back as tab-separated text so that any type can be shown.

use std::ops::ControlFlow;

use base64::{Engine, engine::general_purpose::STANDARD};
use ledgerproof_core::table::Json;
use ledgerproof_services::{
    StoreError,
    statement::{ResultSink, integer},
};

use super::ClickHouseLake;

impl ClickHouseLake {
    /// Runs one statement. A mutation is done when this returns.
    pub async fn run(&self, sql: &str, sink: &mut dyn ResultSink) -> Result<(), StoreError> {
        self.run_with(sql, &[], sink).await
    }

    /// As [`Self::run`], but reads every table as `FINAL` does: without the copies of a row that a
    /// retried write leaves.
    pub async fn run_final(&self, sql: &str, sink: &mut dyn ResultSink) -> Result<(), StoreError> {
        let connection = self.connection().await?;
        let is_final = "SELECT name FROM system.settings WHERE name = 'final' AND value = '1'";
        if connection.has_fixed_settings() && connection.fetch::<String>(is_final).await?.is_empty()
        {
            tracing::warn!(
                "this user has readonly = 1, so a row that was written twice can show twice: \
                 write FINAL after each table, or set final = 1 in the user's profile"
            );
        }
        // A user's own table may have a row's copies in two partitions.
        let settings = [("final", "1"), ("do_not_merge_across_partitions_select_final", "0")];
        self.run_with(sql, &settings, sink).await
    }

    async fn run_with(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
        sink: &mut dyn ResultSink,
    ) -> Result<(), StoreError> {
        let done = self.stream(sql, settings, sink).await;
        if matches!(done, Err(StoreError::Refused { .. } | StoreError::Busy { .. })) {
            self.clear_failed_mutations().await;
        }
        done
    }

    async fn stream(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
        sink: &mut dyn ResultSink,
    ) -> Result<(), StoreError> {
        let mut connection = self.connection().await?.clone();
        for (name, value) in [("date_time_output_format", "iso")].iter().chain(settings) {
            connection = connection.with_setting(name, value);
        }
        let cursor =
            connection.client().query_raw(sql).fetch_bytes("TabSeparatedWithNamesAndTypes");
        let mut cursor = connection.map_error(cursor).await?;
        let mut reader = TsvReader::default();
        let mut pending = Vec::new();
        while let Some(chunk) = connection.map_error(cursor.next().await).await? {
            pending.extend_from_slice(&chunk);
            let Some(end) = pending.iter().rposition(|byte| *byte == b'\n') else { continue };
            let mut lines = pending[..end].split(|byte| *byte == b'\n');
            if lines.try_for_each(|line| reader.line(line, sink)).is_break() {
                break;
            }
            pending.drain(..=end);
        }
        Ok(())
    }
}

#[derive(Default)]
struct TsvReader {
    names: Option<Vec<String>>,
    types: Option<Vec<String>>,
}

impl TsvReader {
    fn line(&mut self, line: &[u8], sink: &mut dyn ResultSink) -> ControlFlow<()> {
        let fields = line.split(|byte| *byte == b'\t');
        let texts = || fields.clone().map(|it| String::from_utf8_lossy(&unescape(it)).into_owned());
        match (&self.names, &self.types) {
            (None, _) => {
                sink.columns(texts().collect());
                self.names = Some(texts().collect());
            }
            (Some(_), None) => self.types = Some(texts().collect()),
            (Some(names), Some(types)) => {
                let columns = fields.zip(names).zip(types);
                return sink.row(columns.map(|((it, name), of)| value(it, name, of)).collect());
            }
        }
        ControlFlow::Continue(())
    }
}

fn value(field: &[u8], name: &str, sql_type: &str) -> Json {
    if field == b"\\N" {
        return Json::Null;
    }
    let bytes = unescape(field);
    let plain = sql_type.trim_start_matches("LowCardinality(").trim_start_matches("Nullable(");
    if plain.starts_with("FixedString(32)") {
        return hex::encode(bytes).into();
    }
    let is_xdr = plain.starts_with("String") && (name.ends_with("_xdr") || name == "tx_set_frame");
    let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !is_xdr && !text.contains('\0'))
    else {
        return STANDARD.encode(bytes).into();
    };
    match plain.trim_start_matches('U').trim_end_matches(')') {
        "Int8" | "Int16" | "Int32" | "Int64" if name != "fee_charged" => integer(text),
        "Bool" => (text == "true").into(),
        // A user with fixed settings cannot ask for ISO times.
        time if time.starts_with("DateTime") && time.contains("'UTC'") && !text.ends_with('Z') => {
            format!("{}Z", text.replace(' ', "T")).replace(".000Z", "Z").into()
        }
        time if time.starts_with("DateTime") => text.replace(".000Z", "Z").into(),
        _ => text.into(),
    }
}

fn unescape(field: &[u8]) -> Vec<u8> {
    let mut bytes = field.iter().copied();
    let mut next = || match bytes.next()? {
        b'\\' => bytes.next().map(|escaped| match escaped {
            b'0' => 0,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(&mut next).collect()
}
