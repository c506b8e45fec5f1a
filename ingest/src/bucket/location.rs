//! What a person types to name a bucket.

use std::{fmt, path::PathBuf, str::FromStr};

/// Where a bucket is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// `s3://bucket/prefix`. The prefix may be empty, and has no slash at either end.
    S3 { bucket: String, prefix: String },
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
    #[error("a bucket is s3://name/prefix, a folder, a file, pubnet or testnet")]
    Unsupported,
    #[error("the name in s3://name/prefix is made of letters, digits, '.', '-' and '_'")]
    BucketName,
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        match (text, text.split_once("://")) {
            ("pubnet", _) => Ok(Self::Pubnet),
            ("testnet", _) => Ok(Self::Testnet),
            (_, Some((scheme, rest))) if scheme.eq_ignore_ascii_case("s3") => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
                if bucket.is_empty() || !bucket.chars().all(allowed) {
                    return Err(LocationError::BucketName);
                }
                Ok(Self::S3 { bucket: bucket.into(), prefix: prefix.trim_matches('/').into() })
            }
            ("", _) | (_, Some(_)) => Err(LocationError::Unsupported),
            (path, None) => Ok(Self::Path(path.into())),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Path(path) => path.display().fmt(f),
            Self::Pubnet => f.write_str("pubnet"),
            Self::Testnet => f.write_str("testnet"),
        }
    }
}
