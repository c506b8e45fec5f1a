//! Iceberg's storage, over the S3 client that reads ledgers.

use std::{mem, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::{
    Client,
    config::{http::HttpResponse, retry::RetryConfig, timeout::TimeoutConfig},
    error::SdkError,
};
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use iceberg::{
    ErrorKind,
    io::{
        FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, InputFile, OutputFile, Storage,
        StorageConfig, StorageFactory,
    },
};
use ledgerproof_services::s3::{self, S3Options};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::error::{Error, chain};

type Result<T, E = iceberg::Error> = std::result::Result<T, E>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for the largest data file at 250 KB/s.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(5);

/// Connects, and makes sure that the bucket is there.
pub(super) async fn connect(bucket: &str, options: &S3Options) -> Result<S3, Error> {
    let client = s3::client(options).await;
    let client = client.map_err(|why| Error::Usage(format!("cannot use S3: {why}")))?;
    let with_timeout = |timeout| {
        let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT);
        let timeouts = timeouts.disable_read_timeout().operation_attempt_timeout(timeout);
        let config = client.config().to_builder().retry_config(RetryConfig::standard());
        Client::from_conf(config.timeout_config(timeouts.build()).build())
    };
    if let Err(error) = with_timeout(PROBE_TIMEOUT).head_bucket().bucket(bucket).send().await {
        let why = match status(&error) {
            Some(404) => "there is no such bucket",
            Some(301) => "it is in another region: set AWS_REGION",
            Some(400..500) => "access is denied: check the AWS credentials",
            _ => return Err(Error::warehouse(failure(bucket, &error))),
        };
        return Err(Error::Usage(format!("cannot use s3://{bucket}: {why}")));
    }
    Ok(S3 { client: with_timeout(REQUEST_TIMEOUT) })
}

/// Iceberg wants a storage to be serialisable, for engines that ship it to workers. This one never is.
#[derive(Clone, Debug, Serialize)]
pub(super) struct S3 {
    #[serde(skip)]
    client: Client,
}

impl<'de> Deserialize<'de> for S3 {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom("an S3 connection cannot leave its process"))
    }
}

impl S3 {
    pub(super) fn file_io(&self) -> FileIO {
        FileIOBuilder::new(Arc::new(self.clone())).build()
    }

    /// Each object in a folder, and when it was written, in milliseconds.
    pub(super) async fn list(&self, folder: &str) -> Result<Vec<(String, i64)>> {
        let Object { client, bucket, key, .. } = self.object(folder)?;
        let request =
            client.list_objects_v2().bucket(&bucket).prefix(format!("{key}/")).delimiter("/");
        let mut pages = request.into_paginator().send();
        let mut listed = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(|error| failure(folder, &error))? {
            listed.extend(page.contents().iter().filter_map(|object| {
                let written_at = object.last_modified()?.to_millis().ok()?;
                Some((format!("s3://{bucket}/{}", object.key()?), written_at))
            }));
        }
        Ok(listed)
    }

    fn object(&self, path: &str) -> Result<Object> {
        let parts = path.strip_prefix("s3://").and_then(|rest| rest.split_once('/'));
        let not_s3 = || iceberg::Error::new(ErrorKind::DataInvalid, format!("{path} is not on S3"));
        let (bucket, key) = parts.ok_or_else(not_s3)?;
        let client = self.client.clone();
        Ok(Object { client, bucket: bucket.into(), key: key.into(), unsent: Vec::new() })
    }
}

#[typetag::serde(name = "ledgerproof-s3")]
impl StorageFactory for S3 {
    fn build(&self, _: &StorageConfig) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
#[typetag::serde(name = "ledgerproof-s3")]
impl Storage for S3 {
    async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.object(path)?.size().await?.is_some())
    }

    async fn metadata(&self, path: &str) -> Result<FileMetadata> {
        let absent = || iceberg::Error::new(ErrorKind::DataInvalid, format!("{path} is missing"));
        Ok(FileMetadata { size: self.object(path)?.size().await?.ok_or_else(absent)? })
    }

    async fn read(&self, path: &str) -> Result<Bytes> {
        self.object(path)?.get(None).await
    }

    async fn reader(&self, path: &str) -> Result<Box<dyn FileRead>> {
        Ok(Box::new(self.object(path)?))
    }

    async fn write(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.object(path)?.put(bytes).await
    }

    async fn writer(&self, path: &str) -> Result<Box<dyn FileWrite>> {
        Ok(Box::new(self.object(path)?))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        let Object { client, bucket, key, .. } = self.object(path)?;
        let deleted = client.delete_object().bucket(bucket).key(key).send().await;
        deleted.map(drop).map_err(|error| failure(path, &error))
    }

    async fn delete_prefix(&self, _: &str) -> Result<()> {
        Err(iceberg::Error::new(ErrorKind::FeatureUnsupported, "the feed never drops a table"))
    }

    async fn delete_stream(&self, mut paths: BoxStream<'static, String>) -> Result<()> {
        while let Some(path) = paths.next().await {
            self.delete(&path).await?;
        }
        Ok(())
    }

    fn new_input(&self, path: &str) -> Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), path.to_owned()))
    }

    fn new_output(&self, path: &str) -> Result<OutputFile> {
        Ok(OutputFile::new(Arc::new(self.clone()), path.to_owned()))
    }
}

struct Object {
    client: Client,
    bucket: String,
    key: String,
    /// Data files are small enough for one request, so a crash leaves no multipart upload behind.
    unsent: Vec<u8>,
}

impl Object {
    async fn size(&self) -> Result<Option<u64>> {
        match self.client.head_object().bucket(&self.bucket).key(&self.key).send().await {
            Ok(head) => Ok(head.content_length.map(i64::unsigned_abs)),
            Err(error) if status(&error) == Some(404) => Ok(None),
            Err(error) => Err(failure(&self.key, &error)),
        }
    }

    async fn get(&self, range: Option<String>) -> Result<Bytes> {
        let request = self.client.get_object().bucket(&self.bucket).key(&self.key).set_range(range);
        let reply = request.send().await.map_err(|error| failure(&self.key, &error))?;
        let body = tokio::time::timeout(REQUEST_TIMEOUT, reply.body.collect()).await;
        let body = body.map_err(|late| unreachable(&late))?;
        Ok(body.map_err(|error| unreachable(&error))?.into_bytes())
    }

    async fn put(&self, bytes: Bytes) -> Result<()> {
        let request = self.client.put_object().bucket(&self.bucket).key(&self.key);
        request.body(bytes.into()).send().await.map(drop).map_err(|it| failure(&self.key, &it))
    }
}

#[async_trait]
impl FileRead for Object {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        self.get(Some(format!("bytes={}-{}", range.start, range.end - 1))).await
    }
}

#[async_trait]
impl FileWrite for Object {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.unsent.extend_from_slice(&bytes);
        Ok(())
    }

    async fn close(&mut self) -> Result<FileMetadata> {
        let bytes = Bytes::from(mem::take(&mut self.unsent));
        let size = bytes.len() as u64;
        self.put(bytes).await.map(|()| FileMetadata { size })
    }
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|reply| reply.status().as_u16())
}

fn failure<E: std::error::Error + 'static>(
    name: &str,
    error: &SdkError<E, HttpResponse>,
) -> iceberg::Error {
    match status(error) {
        Some(status @ ..500) => {
            iceberg::Error::new(ErrorKind::Unexpected, format!("S3 answered {status} for {name}"))
        }
        _ => unreachable(error),
    }
}

fn unreachable(error: &(dyn std::error::Error + 'static)) -> iceberg::Error {
    let why = chain(error).last().map(ToString::to_string).unwrap_or_default();
    let cause = Error::Unreachable { service: "S3".into(), why };
    iceberg::Error::new(ErrorKind::Unexpected, "a request failed").with_source(cause)
}
