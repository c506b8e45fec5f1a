//! A draft as commented TOML. What the chain or a spec says stays within its comment.

use super::{
    Draft, Section, factory,
    layout::{Layout, Origin},
    spec_types::shown,
};
use crate::{
    Hash,
    project::{Declaration, View},
    text::{counted, printable},
};

const COMMENT_CHARS: usize = 110;
const MAX_DOC_CHARS: usize = 400;

#[derive(Default)]
struct Printer {
    toml: String,
    warnings: Vec<String>,
}

pub(super) fn section(draft: &Draft, searched: &str, events: &[(String, Layout)]) -> Section {
    let mut out = Printer::default();
    match &draft.declared {
        Some((declaration, _)) => {
            out.heading_of_additions(draft, declaration, searched, events.len());
        }
        None => out.heading(draft, searched, events),
    }
    for (index, (kind, layout)) in events.iter().enumerate() {
        out.toml.push('\n');
        let view = format!("{}_{kind}", draft.name);
        out.origin(&view, layout);
        if let Some((twin, _)) = events[..index].iter().find(|(_, it)| it.covers(layout)) {
            out.warn(&format!(
                "{view}: its events also fit {}_{twin}, which takes them all",
                draft.name
            ));
        }
        out.fields(layout);
        out.toml += &layout.declare(kind).to_toml(&draft.name);
        out.announcement(&view, layout);
    }
    Section { toml: out.toml, warnings: out.warnings }
}

impl Printer {
    fn heading(&mut self, draft: &Draft, searched: &str, events: &[(String, Layout)]) {
        let name = &draft.name;
        self.comment(&format!(
            "Each event below is a view, {name}_EVENT, and a list, /v1/events/{name}/EVENT. Names \
             are easiest to change before the first `ingest`."
        ));
        self.comment(searched);
        if events.is_empty() {
            self.warn(
                "no spec describes an event and none was seen, so there is no view. Events still \
                 become rows of protocol_events",
            );
        }
        if draft.fee_events > 0 {
            self.warn(&format!(
                "{} will have no row, since a fee belongs to no operation: `ingest --watch native` \
                 keeps fees in `movements`",
                counted(draft.fee_events, "fee event")
            ));
        }
        self.line(&format!("[sources.{name}]\ncontracts = ["));
        for contract in &draft.contracts {
            let seen = draft.events.get(contract).copied().unwrap_or(0);
            self.line(&format!("    \"{contract}\",  # {} seen", counted(seen, "event")));
            if seen == 0 && !draft.events.is_empty() {
                self.warnings.push(format!("no event of {contract} was seen"));
            }
        }
        self.line("]");
        if draft.has_asset {
            self.comment(
                "An asset's contract also emits for classic operations, such as payments.",
            );
            self.line("classic_events = true");
        }
        if events.iter().any(|(_, layout)| factory::announcement(layout).is_some()) {
            let all: Vec<_> = draft.contracts.iter().map(|it| format!("\"{it}\"")).collect();
            self.comment(
                "To index the contracts that these announce, uncomment this and `announces`.",
            );
            self.line(&format!("# factories = [{}]", all.join(", ")));
        }
        if !draft.builds.is_empty() {
            self.comment("The builds whose specs were read. `verify` warns of any other code.");
            self.line("audited = [");
            self.toml.extend(draft.builds.iter().map(|hash| format!("    \"{hash}\",\n")));
            self.line("]");
        }
    }

    fn heading_of_additions(
        &mut self,
        draft: &Draft,
        declared: &Declaration,
        searched: &str,
        events: usize,
    ) {
        let name = &draft.name;
        self.comment(&format!(
            "Added to [sources.{name}]: {}. {searched}",
            counted(events as u64, "event")
        ));
        if draft.has_asset && !declared.classic_events {
            self.warn("to read an asset's classic operations too, set `classic_events = true`");
        }
        for hash in draft.builds.iter().filter(|hash| !declared.audited.contains(hash)) {
            self.warn(&format!("the build {hash} is not in `audited`"));
        }
    }

    fn origin(&mut self, view: &str, layout: &Layout) {
        let seen = layout.sightings.first.as_ref().map(|first| {
            format!(
                "{}, the first in ledger {}",
                counted(layout.sightings.count, "event"),
                first.ledger
            )
        });
        let confirmed = seen.as_ref().map(|it| format!(" It fits {it}.")).unwrap_or_default();
        match &layout.origin {
            Origin::Spec { builds, doc, flaws } => {
                let short = |hash: &Hash| format!("{:.8}", hash.to_string());
                let builds = builds.iter().map(short).collect::<Vec<_>>().join(", ");
                let name = shown(&layout.name);
                self.comment(&format!("From the spec: {name} of build {builds}.{confirmed}"));
                self.comment(&doc.chars().take(MAX_DOC_CHARS).collect::<String>());
                for flaw in flaws {
                    self.warn(&format!("{view}: {flaw}, so that part has no type"));
                }
            }
            Origin::TokenStandard if seen.is_none() => {
                self.comment("From the token standard. None was seen.");
            }
            Origin::TokenStandard => {
                let seen = seen.unwrap_or_default();
                self.comment(&format!(
                    "From the events seen: {seen}. The names are the token standard's."
                ));
            }
            Origin::Seen | Origin::Stray | Origin::Declared => {
                self.comment(&format!("From the events seen: {}.", seen.unwrap_or_default()));
            }
        }
        if layout.origin == Origin::Stray {
            self.warn(&format!("{view}: its events do not fit the spec's of those topics, so they may be another build's"));
        }
    }

    fn fields(&mut self, layout: &Layout) {
        for (name, pattern) in layout.fields() {
            if View::FIXED.contains(&name) {
                self.comment(&format!(
                    "Every view has a column `{name}`, so this one's is `{name}_`."
                ));
            }
            let text = pattern.to_string();
            let is_seen = !matches!(layout.origin, Origin::Spec { .. });
            if is_seen && (text.contains("()") || text.contains("[_]")) {
                self.comment(&format!(
                    "In `{name}`, `()` and `[_]` were always empty. Give them their types if you know them."
                ));
            }
        }
    }

    fn announcement(&mut self, view: &str, layout: &Layout) {
        let Some(factory::Announcement { field, is_observed }) = factory::announcement(layout)
        else {
            return;
        };
        let why = if is_observed {
            format!("`{field}` was always a contract that the same operation had created")
        } else {
            format!("by its name, and `{field}` may be the new contract")
        };
        self.warn(&format!("{view} looks like a factory's announcement: {why}"));
        self.line(&format!("# announces = \"{field}\""));
    }

    fn line(&mut self, line: &str) {
        self.toml.extend([line, "\n"]);
    }

    fn warn(&mut self, text: &str) {
        self.comment(&format!("Note: {text}."));
        self.warnings.push(printable(text));
    }

    fn comment(&mut self, text: &str) {
        let mut lines = Vec::<String>::new();
        for word in text.split_whitespace().map(printable) {
            match lines.last_mut() {
                Some(line) if line.len() + word.len() < COMMENT_CHARS => line.extend([" ", &word]),
                _ => lines.push(format!("# {word}")),
            }
        }
        self.toml.extend(lines.into_iter().map(|line| line + "\n"));
    }
}
