use std::{fmt, path::PathBuf, str::FromStr};

use crate::bucket::{HttpUrl, Location, LocationError};

/// Where a history archive is: a folder, an `http` or `https` URL, or `s3://name/prefix`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchiveLocation {
    Folder(PathBuf),
    Http(HttpUrl),
    S3 { bucket: String, prefix: String },
}

impl FromStr for ArchiveLocation {
    /// It does not repeat the text, which may hold a secret.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(Location::Http(url)) => Ok(Self::Http(url)),
            Ok(Location::S3 { bucket, prefix }) => Ok(Self::S3 { bucket, prefix }),
            // No archive has a short name, so these two can only be folders.
            Ok(Location::Path(_) | Location::Pubnet | Location::Testnet) => {
                Ok(Self::Folder(text.into()))
            }
            Ok(Location::Gcs { .. }) | Err(LocationError::Unsupported) => Err(
                "a history archive is a folder, an http:// or https:// URL, or s3://name/prefix"
                    .to_owned(),
            ),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl fmt::Display for ArchiveLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clone() {
            Self::Folder(path) => Location::Path(path),
            Self::Http(url) => Location::Http(url),
            Self::S3 { bucket, prefix } => Location::S3 { bucket, prefix },
        }
        .fmt(f)
    }
}
