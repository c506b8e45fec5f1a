//! Where a warehouse and its catalog are.

use std::{
    fs,
    path::{Path, PathBuf},
};

use iceberg::io::FileIO;
use ledgerproof_ingest::bucket::BucketOptions;

use super::{catalog::Catalog, s3};
use crate::error::{Error, Result};

const CATALOG_FILE: &str = "catalog.db";

/// How to reach a warehouse.
#[derive(Clone)]
#[non_exhaustive]
pub struct WarehouseOptions {
    /// A folder, or `s3://bucket/prefix`.
    pub location: String,
    /// A Postgres URL or the path of an SQLite file. By default that file is in the warehouse's
    /// folder, or for S3 under `home`.
    pub catalog: Option<String>,
    pub home: PathBuf,
    pub s3: BucketOptions,
}

pub(super) struct Place {
    /// A URL with no slash at its end.
    pub(super) root: String,
    pub(super) io: FileIO,
    pub(super) catalog: Catalog,
}

impl WarehouseOptions {
    pub fn new(location: impl Into<String>) -> Self {
        let (home, s3) = (".ledgerproof".into(), BucketOptions::default());
        Self { location: location.into(), catalog: None, home, s3 }
    }

    pub(super) async fn reach(&self, may_create: bool) -> Result<Place> {
        let catalog = self.catalog.as_deref().map(Catalog::parse).transpose()?;
        let (root, io, folder) = match self.location.split_once("://") {
            Some(("s3", rest)) => {
                let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
                let bucket = parts.first().filter(|_| !parts.contains(&".."));
                let bucket =
                    bucket.ok_or_else(|| self.unusable(&"it is not s3://bucket/prefix"))?;
                let (io, path) = (s3::connect(bucket, &self.s3).await?, parts.join("/"));
                (format!("s3://{path}"), io, self.home.join("hypercore").join(path))
            }
            Some(("file", path)) => self.folder(path.as_ref(), may_create)?,
            None => self.folder(self.location.as_ref(), may_create)?,
            Some(_) => {
                return Err(Error::Usage("a warehouse is a folder or s3://bucket/prefix".into()));
            }
        };
        let catalog = catalog.unwrap_or_else(|| Catalog::Embedded(folder.join(CATALOG_FILE)));
        Ok(Place { root, io, catalog })
    }

    fn folder(&self, path: &Path, may_create: bool) -> Result<(String, FileIO, PathBuf)> {
        if may_create {
            fs::create_dir_all(path).map_err(|error| self.unusable(&error))?;
        }
        let folder = path.canonicalize().map_err(|error| self.unusable(&error))?;
        // Readers take Iceberg's paths for URLs, and nothing in them is escaped.
        let text = folder.to_str().filter(|text| !text.contains(['#', '?']));
        let text = text.ok_or_else(|| self.unusable(&"its path must be UTF-8, without # or ?"))?;
        Ok((format!("file://{text}"), FileIO::new_with_fs(), folder))
    }

    fn unusable(&self, why: &dyn std::fmt::Display) -> Error {
        Error::Usage(format!("cannot use the warehouse {}: {why}", self.location))
    }
}
