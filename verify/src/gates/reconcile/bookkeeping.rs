//! The served tables that belong to no window, and rows that lie outside all windows.

use ledgerproof_core::{
    ClassicAsset, LedgerRange, RangeSet,
    served::{AnnotationTable, ServedTable},
    table::{Record, Row},
};
use ledgerproof_ingest::served::stored_contract;
use ledgerproof_report::{Fault, Finding};

use super::coverage;
use crate::{
    error::Result,
    observations::Observations,
    pass::{Deriver, PassContext, drop_rewritten, unpruned},
    remedy::{Remedy, ServedPart},
    rows::TableRef,
};

/// Coverage, stray rows and the registry.
pub(super) async fn check(context: &PassContext, derivers: &[Deriver]) -> Result<Observations> {
    let survey = &context.survey;
    let mut seen = Observations::default();
    seen.compared_tables([TableRef::COVERAGE, TableRef::CONTRACTS, TableRef::ASSETS]);
    if let Some(range) = context.options.range.intersection(unpruned(&survey.served)) {
        let mut findings = coverage::check(&survey.served, &survey.log, range);
        // The survey read the log's summary. A run that could clear a failure of the log reads it.
        if context.options.is_whole() || !survey.failed.within(range).is_empty() {
            let log = context.served.audit()?.whole_log().await?;
            let mut further = coverage::check(&survey.served, &log, range);
            further.retain(|finding| !findings.contains(finding));
            findings.extend(further);
        }
        seen.fail(&Remedy::Rederive(ServedPart::Coverage), findings);
        check_strays(context, range, &mut seen).await?;
    }
    if !seen.defects.is_empty() {
        let rewritten = drop_rewritten(context, vec![&mut seen]).await?;
        seen.mark_changing(&rewritten);
    }
    for (deriver, source) in derivers.iter().zip(&survey.sources) {
        compare_contracts(deriver, &source.contracts, context.options.range, &mut seen);
    }
    for source in context.served.audit()?.unknown_contract_sources().await? {
        let finding = TableRef::CONTRACTS.finding(Fault::Phantom, "there is no such source");
        seen.fail(&Remedy::RewriteContract(None), [finding.of_source(&source)]);
    }
    Ok(seen)
}

/// Each name in `assets` derives its key.
pub(super) async fn check_asset_names(context: &PassContext) -> Result<Observations> {
    let mut seen = Observations::default();
    let mut after = None;
    loop {
        let page = context.served.audit()?.assets_after(after.as_deref()).await?;
        let Some((last, _)) = page.last() else { return Ok(seen) };
        after = Some(last.clone());
        for (key, name) in page {
            let asset = name.parse::<ClassicAsset>().ok().filter(|it| it.to_string() == name);
            let derived = asset.map(|it| it.contract_id(&context.decoder.network).to_string());
            if derived.as_ref() != Some(&key) {
                let finding = TableRef::ASSETS
                    .finding(Fault::Phantom, "the name does not derive the asset's key")
                    .in_row(format!("asset={key}"))
                    .column("asset", derived, key.clone());
                seen.fail(&Remedy::SetAssetName { key, name: None }, [finding]);
            }
        }
    }
}

/// Rows in ledgers that no window reads, because nothing is said to be there.
async fn check_strays(
    context: &PassContext,
    range: LedgerRange,
    seen: &mut Observations,
) -> Result<()> {
    let survey = &context.survey;
    let uncovered = RangeSet::from(range).difference(&survey.served.covered_by_any());
    let logged = survey.log.touched.values().flat_map(RangeSet::ranges).collect();
    let unwritten = uncovered.difference(&logged);
    let once_covered = survey.log.covered.values().flat_map(RangeSet::ranges).collect();
    let unread = uncovered.difference(&survey.stored_ledgers().union(&once_covered));

    let mut tables: Vec<(TableRef, _)> = Vec::new();
    tables.extend(ServedTable::ALL.iter().map(|&it| (it.into(), ServedPart::Rows(it))));
    tables.extend(AnnotationTable::ALL.iter().map(|&it| (it.into(), ServedPart::Annotations)));
    tables.push((TableRef::LINKS, ServedPart::Links));
    let audit = context.served.audit()?;
    for (table, part) in tables {
        let strays = if part == ServedPart::Links {
            audit.strays(None, &unwritten).await?
        } else {
            audit.strays(Some(table.name), &unread).await?
        };
        for stray in strays {
            let finding = table
                .finding(Fault::Phantom, "rows are stored for ledgers that no source covers")
                .in_ledgers(stray.ledgers)
                .column("rows", 0, stray.rows);
            seen.fail(&Remedy::Rederive(part), [Finding { source: stray.source, ..finding }]);
        }
    }
    Ok(())
}

fn compare_contracts(
    deriver: &Deriver,
    stored: &[Record],
    range: LedgerRange,
    seen: &mut Observations,
) {
    let expected = deriver.projector.contract_rows(&deriver.registry);
    let expected: Vec<_> = expected.iter().map(Row::record).collect();
    let origin = "the registry, derived afresh";
    for (row, finding) in TableRef::CONTRACTS.mismatches(&expected, stored, origin) {
        if finding.ledger.is_none_or(|ledger| range.contains(ledger)) {
            seen.fail(&Remedy::RewriteContract(stored_contract(row)), [finding]);
        }
    }
}
