//! The mirror's TOML file.

mod entities;

use std::{collections::BTreeMap, ops::RangeInclusive};

use ledgerproof_core::text::printable;
use ledgerproof_services::text;
use serde::Deserialize;
use url::Url;

pub(crate) use self::entities::BACKSTOP_SECONDS;
use self::entities::Entry;
use super::entity::{Cursor, Entity};
use crate::Error;

/// A mirror file that has been read and found consistent.
#[derive(Clone, Debug)]
pub struct MirrorConfig {
    pub(crate) url: Url,
    pub(crate) settings: MirrorSettings,
    pub(crate) entities: Vec<Entity>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MirrorSettings {
    url: String,
    pub(crate) chain_id: Option<u32>,
    pub(crate) database: String,
    pub(crate) workers: u32,
    pub(crate) requests_per_second: u32,
    pub(crate) page_rows: u32,
    pub(crate) attempts: u32,
    pub(crate) timeout_seconds: u32,
    pub(crate) max_response_mib: u32,
    pub(crate) chunk_blocks: u32,
    pub(crate) reorg_blocks: u32,
    pub(crate) poll_seconds: u32,
    pub(crate) reconcile_seconds: u32,
    pub(crate) halted_after_seconds: u32,
    pub(crate) lease_seconds: u32,
    pub(crate) max_deleted_percent: u32,
    /// Entities that are left out on purpose.
    pub(crate) ignore: Vec<String>,
    entities: BTreeMap<String, Entry>,
}

impl Default for MirrorSettings {
    fn default() -> Self {
        Self {
            url: String::new(),
            chain_id: None,
            database: "mirror".to_owned(),
            workers: 4,
            requests_per_second: 10,
            page_rows: 1000,
            attempts: 8,
            timeout_seconds: 120,
            max_response_mib: 64,
            chunk_blocks: 5_000_000,
            // As deep as Envio rolls back by default.
            reorg_blocks: 200,
            poll_seconds: 30,
            reconcile_seconds: 86_400,
            halted_after_seconds: 1800,
            lease_seconds: 15,
            max_deleted_percent: 10,
            ignore: Vec::new(),
            entities: BTreeMap::new(),
        }
    }
}

impl MirrorSettings {
    fn check(&self) -> Result<(), String> {
        let within = |key: &str, value: u32, range: RangeInclusive<u32>| {
            let least = range.start();
            let most = range.end();
            if range.contains(&value) {
                Ok(())
            } else {
                Err(format!("{key} is {value}, and must be from {least} to {most}"))
            }
        };
        within("workers", self.workers, 1..=64)?;
        within("requests_per_second", self.requests_per_second, 1..=1_000_000)?;
        within("page_rows", self.page_rows, 1..=10_000)?;
        within("attempts", self.attempts, 1..=100)?;
        within("timeout_seconds", self.timeout_seconds, 1..=3600)?;
        within("max_response_mib", self.max_response_mib, 1..=1024)?;
        within("chunk_blocks", self.chunk_blocks, 1..=u32::MAX)?;
        within("poll_seconds", self.poll_seconds, 1..=86_400)?;
        within("lease_seconds", self.lease_seconds, 1..=3600)?;
        within("max_deleted_percent", self.max_deleted_percent, 0..=100)?;
        if self.database.is_empty() {
            return Err("database is empty".to_owned());
        }
        Ok(())
    }
}

impl MirrorConfig {
    /// Reads a file's bytes, in UTF-8 or UTF-16.
    pub fn parse(saved: &[u8]) -> Result<Self, Error> {
        Self::read(saved).map_err(|why| Error::File(printable(&why)))
    }

    fn read(saved: &[u8]) -> Result<Self, String> {
        let text = text::read_to_string(saved).map_err(|error| error.to_string())?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // The parser's own message quotes the line, which may hold a secret put there by mistake.
        let mut settings: MirrorSettings = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
            let number = before.split('\n').count();
            let message = error.message();
            // A pasted no-break space or curly quote looks right, and the parser does not name it.
            let line = text.lines().nth(number - 1).unwrap_or("");
            match line.chars().find(|c| !c.is_ascii()) {
                Some(odd) => {
                    let code = u32::from(odd);
                    format!("line {number}: {message}. It holds U+{code:04X}, which is not ASCII")
                }
                None => format!("line {number}: {message}"),
            }
        })?;
        settings.check()?;
        if settings.url.is_empty() {
            return Err("it has no url. `ledgerproof mirror init` writes such a file".to_owned());
        }
        let url = endpoint(&settings.url)?;
        let entities = entities::resolve(std::mem::take(&mut settings.entities))?;
        let by_blocks = entities.iter().find(|it| matches!(it.cursor, Cursor::Block(_)));
        if let (Some(entity), None) = (by_blocks, settings.chain_id) {
            return Err(format!("{} follows blocks, so chain_id must be set", entity.name));
        }
        Ok(Self { url, settings, entities })
    }

    /// Each entity's name, with the name of its view.
    pub fn views(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entities.iter().map(|entity| (&*entity.name, &*entity.table))
    }

    /// An entity, by its own name or its view's.
    pub(crate) fn entity(&self, name: &str) -> Result<&Entity, Error> {
        let exact = self.entities.iter().find(|entity| entity.name == name);
        exact.or_else(|| self.entities.iter().find(|entity| entity.table == name)).ok_or_else(
            || {
                let known: Vec<_> = self.views().map(|(name, _)| name).collect();
                let name = printable(name);
                let known = known.join(", ");
                Error::Usage(format!("the mirror file has no entity \"{name}\". It has {known}"))
            },
        )
    }

    /// The named entities, or all if none is named.
    pub(crate) fn select(&self, names: &[String]) -> Result<Vec<&Entity>, Error> {
        let chosen = names.iter().map(|name| self.entity(name)).collect::<Result<Vec<_>, _>>()?;
        Ok(self.entities.iter().filter(|it| chosen.is_empty() || chosen.contains(it)).collect())
    }
}

/// No message quotes the URL: a hosted endpoint's path is often all that guards it.
pub(crate) fn endpoint(text: &str) -> Result<Url, String> {
    let example = "such as https://HOST/v1/graphql";
    let url =
        Url::parse(text).map_err(|why| format!("the URL is bad ({why}): give one {example}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!("the URL must start with http:// or https://, {example}"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the URL holds credentials: pass them with --token instead".to_owned());
    }
    Ok(url)
}
