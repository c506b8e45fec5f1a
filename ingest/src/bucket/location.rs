//! What a person types to name a bucket.

use std::{fmt, path::PathBuf, str::FromStr};

use url::Url;

use super::galexie::PUBLIC_BUCKET;

/// Where a bucket is. A prefix may be empty, and has no slash at either end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// `s3://bucket/prefix`.
    S3 { bucket: String, prefix: String },
    /// `gs://bucket/prefix`, on Google Cloud Storage.
    Gcs { bucket: String, prefix: String },
    /// A folder on a web server.
    Http(HttpUrl),
    /// A folder or a file.
    Path(PathBuf),
    /// Pubnet in the public AWS store.
    Pubnet,
    /// Testnet since its last reset, in the public AWS store.
    Testnet,
}

/// Why text names no bucket. It does not repeat the text, which may hold a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LocationError {
    #[error(
        "a bucket is s3://name/prefix, gs://name/prefix, an http:// or https:// URL, a folder, \
         a file, pubnet or testnet"
    )]
    Unsupported,
    #[error("the name in s3://name or gs://name is made of letters, digits, '.', '-' and '_'")]
    BucketName,
    #[error("the URL is not valid: {0}")]
    Url(url::ParseError),
    #[error("the URL has an @ after its host: write %40, and in a password encode each of ?#/@")]
    MisplacedAt,
}

impl Location {
    /// Whether it names one of the public AWS stores, by its alias or by an address.
    pub fn is_public(&self) -> bool {
        match self {
            Self::Pubnet | Self::Testnet => true,
            Self::S3 { bucket, .. } => bucket == PUBLIC_BUCKET,
            // The bucket's name begins the host or the path.
            Self::Http(HttpUrl(url)) => {
                let host = url.host_str().unwrap_or_default();
                let names = [host.split('.').next(), url.path().split('/').nth(1)];
                host.ends_with(".amazonaws.com") && names.contains(&Some(PUBLIC_BUCKET))
            }
            Self::Gcs { .. } | Self::Path(_) => false,
        }
    }
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text {
                "" => Err(LocationError::Unsupported),
                "pubnet" => Ok(Self::Pubnet),
                "testnet" => Ok(Self::Testnet),
                path => Ok(Self::Path(path.into())),
            };
        };
        match scheme.to_ascii_lowercase().as_str() {
            "s3" => split_bucket(rest).map(|(bucket, prefix)| Self::S3 { bucket, prefix }),
            "gs" => split_bucket(rest).map(|(bucket, prefix)| Self::Gcs { bucket, prefix }),
            "http" | "https" => HttpUrl::parse(text).map(Self::Http),
            _ => Err(LocationError::Unsupported),
        }
    }
}

fn split_bucket(text: &str) -> Result<(String, String), LocationError> {
    let (bucket, prefix) = text.split_once('/').unwrap_or((text, ""));
    let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    if bucket.is_empty() || !bucket.chars().all(allowed) {
        return Err(LocationError::BucketName);
    }
    Ok((bucket.into(), prefix.trim_matches('/').into()))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, bucket, prefix) = match self {
            Self::S3 { bucket, prefix } => ("s3", bucket, prefix),
            Self::Gcs { bucket, prefix } => ("gs", bucket, prefix),
            Self::Http(url) => return url.fmt(f),
            Self::Path(path) => return path.display().fmt(f),
            Self::Pubnet => return f.write_str("pubnet"),
            Self::Testnet => return f.write_str("testnet"),
        };
        let slash = if prefix.is_empty() { "" } else { "/" };
        write!(f, "{scheme}://{bucket}{slash}{prefix}")
    }
}

/// A folder's URL. Its user, password and query go with every request, and are never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct HttpUrl(Url);

impl HttpUrl {
    fn parse(text: &str) -> Result<Self, LocationError> {
        let url = Url::parse(text).map_err(LocationError::Url)?;
        // A password with a bare `/`, `?` or `#` in it would be shown as the host and the path.
        if url[url::Position::BeforePath..].contains('@') {
            return Err(LocationError::MisplacedAt);
        }
        Ok(Self(url))
    }

    /// The URL of a key in this folder, secrets included.
    pub(super) fn join(&self, key: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{key}", self.path()));
        url
    }

    fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.path())
    }
}

impl fmt::Debug for HttpUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
