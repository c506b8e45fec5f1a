//! Where a warehouse and its catalog are.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use iceberg::io::FileIO;
use jiff::Timestamp;
use ledgerproof_services::s3::S3Options;
use uuid::Uuid;

use super::{
    catalog::Catalog,
    s3::{self, S3},
};
use crate::error::{Error, Result};

const CATALOG_FILE: &str = "catalog.db";

/// How to reach a warehouse.
#[derive(Clone)]
pub struct WarehouseOptions {
    /// A folder, or `s3://bucket/prefix`.
    pub location: String,
    /// A Postgres URL or the path of an SQLite file. By default that file is in the warehouse's
    /// folder, or for S3 under `home`.
    pub catalog: Option<String>,
    pub home: PathBuf,
    pub s3: S3Options,
}

pub(super) struct WarehouseLocation {
    /// A URL with no slash at its end.
    pub(super) root: String,
    pub(super) io: FileIO,
    pub(super) catalog: Catalog,
    pub(super) is_default_catalog: bool,
    s3: Option<S3>,
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn local(url: &str) -> &Path {
    Path::new(url.strip_prefix("file://").unwrap_or(url))
}

impl WarehouseLocation {
    /// Each file in a folder, and when it was written, in milliseconds.
    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(String, i64)>> {
        if let Some(s3) = &self.s3 {
            return Ok(s3.list(folder).await?);
        }
        let entries = match fs::read_dir(local(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| Error::Warehouse(format!("{folder}: {error}")))?,
        };
        // Another writer may delete a file meanwhile.
        let dated = |entry: fs::DirEntry| {
            let written_at = Timestamp::try_from(entry.metadata().ok()?.modified().ok()?).ok()?;
            Some((format!("{folder}/{}", entry.file_name().to_str()?), written_at.as_millisecond()))
        };
        Ok(entries.flatten().filter_map(dated).collect())
    }

    /// A reader sees the old content or the new, never a part.
    pub(super) async fn replace(&self, path: &str, content: Vec<u8>) -> Result<()> {
        if self.s3.is_some() {
            return Ok(self.io.new_output(path)?.write(content.into()).await?);
        }
        let draft = local(path).with_extension(format!("{}.tmp", Uuid::new_v4()));
        let replace = || {
            let mut file = File::create(&draft)?;
            file.write_all(&content)?;
            file.sync_all()?;
            fs::rename(&draft, local(path))
        };
        replace().map_err(|error| Error::Warehouse(format!("{path}: {error}")))
    }
}

impl WarehouseOptions {
    pub fn new(location: impl Into<String>) -> Self {
        let home = ".ledgerproof".into();
        let s3 = S3Options::default();
        Self { location: location.into(), catalog: None, home, s3 }
    }

    pub(super) async fn reach(&self, may_create: bool) -> Result<WarehouseLocation> {
        let catalog = self.catalog.as_deref().map(Catalog::parse).transpose()?;
        let (root, s3, folder) = match self.location.split_once("://") {
            Some(("s3", rest)) => {
                let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
                let bucket = if parts.contains(&"..") { None } else { parts.first() };
                let bucket =
                    bucket.ok_or_else(|| self.unusable(&"it is not s3://bucket/prefix"))?;
                let s3 = s3::connect(bucket, &self.s3).await?;
                let path = parts.join("/");
                (format!("s3://{path}"), Some(s3), self.home.join("hypercore").join(path))
            }
            Some(("file", path)) => self.folder(path.as_ref(), may_create)?,
            None => self.folder(self.location.as_ref(), may_create)?,
            Some(_) => {
                return Err(Error::Usage("a warehouse is a folder or s3://bucket/prefix".into()));
            }
        };
        let catalog = catalog.unwrap_or_else(|| Catalog::Embedded(folder.join(CATALOG_FILE)));
        let io = s3.as_ref().map_or_else(FileIO::new_with_fs, S3::file_io);
        Ok(WarehouseLocation { root, io, catalog, is_default_catalog: self.catalog.is_none(), s3 })
    }

    fn folder(&self, path: &Path, may_create: bool) -> Result<(String, Option<S3>, PathBuf)> {
        if may_create {
            fs::create_dir_all(path).map_err(|error| self.unusable(&error))?;
        }
        let folder = path.canonicalize().map_err(|error| self.unusable(&error))?;
        // Readers take Iceberg's paths for URLs, and nothing in them is escaped.
        let text = folder.to_str().filter(|text| !text.contains(['#', '?']));
        let text = text.ok_or_else(|| self.unusable(&"its path must be UTF-8, without # or ?"))?;
        Ok((format!("file://{text}"), None, folder))
    }

    fn unusable(&self, why: &dyn std::fmt::Display) -> Error {
        Error::Usage(format!("cannot use the warehouse {}: {why}", self.location))
    }
}
