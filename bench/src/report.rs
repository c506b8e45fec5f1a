//! The result, as a table or as JSON.

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;

use crate::{
    rows::{Row, Target, rounded},
    samples::Samples,
};

#[derive(Serialize)]
pub(crate) struct Report<'a> {
    rows: Vec<Line>,
    samples: &'a Samples,
}

#[derive(Serialize)]
struct Line {
    row: Row,
    measure: &'static str,
    target: Option<Target>,
    value: f64,
    unit: &'static str,
    from: String,
    met: Option<bool>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(rows: &[Row], samples: &'a Samples) -> Result<Self> {
        let line = |&row: &Row| {
            let ((measure, target, unit), (value, from)) = (row.goal(), row.figure(samples)?);
            let met = target.map(|target| target.is_met_by(value));
            Ok(Line { row, measure, target, value, unit, from, met })
        };
        Ok(Self { rows: rows.iter().map(line).collect::<Result<_>>()?, samples })
    }

    pub(crate) fn table(&self) -> String {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table.set_header(["Measure", "Target", "Measured", "From", "Result"]);
        for Line { measure, target, value, unit, from, met, .. } in &self.rows {
            let target = match target {
                Some(Target::AtMost(bound)) => format!("at most {bound} {unit}"),
                Some(Target::AtLeast(bound)) => format!("at least {bound} {unit}"),
                Some(Target::Under(bound)) => format!("under {bound} {unit}"),
                None => String::new(),
            };
            let measured = format!("{} {unit}", rounded(*value));
            let result = met.map_or("", |met| if met { "met" } else { "missed" });
            table.add_row([*measure, &target, &measured, from, result]);
        }
        table.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::{Report, Row, Samples};
    use crate::samples::Quantity::{BaselineMs, ExtractMs, SourcesMs};

    #[test]
    fn each_row_is_met_or_missed_by_its_medians() {
        let mut samples = Samples::default();
        for (extract, sources) in [(2.0, 3.0), (9.0, 1.0), (1.0, 3.0)] {
            samples.add(BaselineMs, 4.0);
            samples.add(ExtractMs, extract);
            samples.add(SourcesMs, sources);
        }
        let table = Report::new(&[Row::Extract, Row::Sources], &samples).unwrap().table();
        assert!(table.contains("| at most 0.5 B | 0.50 B   | 2.00 / 4.00 ms | met  "), "{table}");
        assert!(table.contains("| at most 0.7 B | 0.75 B   | 3.00 / 4.00 ms | missed"), "{table}");
        assert!(Report::new(&[Row::Verify], &samples).is_err());
    }
}
