//! The three servers as containers.

use std::collections::HashMap;
use std::env;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use testcontainers::bollard::Docker;
use testcontainers::bollard::models::PortBinding;
use testcontainers::core::IntoContainerPort;
use testcontainers::core::client::docker_client_instance;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, ContainerRequest, GenericImage, ImageExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::TestServers;
use super::images::stand_in;
use crate::service::{Credentials, Durability, random_password};
use crate::{Endpoints, Service, StackError};

const START_TIMEOUT: Duration = Duration::from_mins(3);
/// An engine or a server that takes longer than this to answer counts as absent.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_PAUSE: Duration = Duration::from_millis(100);
/// Docker's 64 MB is too little for Postgres's parallel queries.
const SHARED_MEMORY: u64 = 1 << 30;

/// The image to run for one service.
pub(super) struct Image {
    service: Service,
    pub(super) name: String,
    /// Whether the engine has it, so that it runs without a pull.
    pub(super) is_present: bool,
}

fn official_image(service: Service) -> &'static str {
    match service {
        Service::Lake => "clickhouse/clickhouse-server:26.8.36.3",
        Service::Served => "postgres:18.6",
        Service::Bucket => "quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z",
    }
}

fn port_of(service: Service) -> u16 {
    match service {
        Service::Lake => 8123,
        Service::Served => 5432,
        Service::Bucket => 9000,
    }
}

/// For each service: the image that a variable names, else the official one or the stand-in, whichever
/// the engine has, else the official one.
pub(super) async fn choose_images() -> Result<Vec<Image>, StackError> {
    let engine = docker_client_instance().await.map_err(failure)?;
    timeout(ANSWER_TIMEOUT, engine.ping()).await.map_err(failure)?.map_err(failure)?;
    let mut images = Vec::new();
    for service in Service::ALL {
        images.push(choose_image(&engine, service).await);
    }
    Ok(images)
}

async fn choose_image(engine: &Docker, service: Service) -> Image {
    let named = env::var(format!("TEST_STACK_{}_IMAGE", service.name().to_uppercase())).ok();
    let fallback = if named.is_none() { Some(stand_in(service)) } else { None };
    let preferred = named.unwrap_or_else(|| official_image(service).to_owned());
    for name in [Some(preferred.clone()), fallback].into_iter().flatten() {
        if engine.inspect_image(&name).await.is_ok() {
            return Image { service, name, is_present: true };
        }
    }
    Image { service, name: preferred, is_present: false }
}

/// Starts a container of each image, pulling it if need be. Dropping a container removes it.
pub(super) async fn start(
    images: &[Image],
) -> Result<(Vec<ContainerAsync<GenericImage>>, TestServers), StackError> {
    let mut containers = Vec::new();
    let mut endpoints = Endpoints::default();
    for image in images {
        let password = random_password();
        let container = request(image, &password).start().await.map_err(failure)?;
        let port = container.get_host_port_ipv4(port_of(image.service)).await;
        let port = wait_until_ready(image, &container, port.ok()).await?;
        endpoints.add(image.service, Credentials { port, tcp_port: None, password });
        containers.push(container);
    }
    let servers = TestServers::from_endpoints(endpoints);
    Ok((containers, servers.ok_or_else(|| failure("a service has no image"))?))
}

fn request(Image { service, name, .. }: &Image, password: &str) -> ContainerRequest<GenericImage> {
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (repository, tag) = tagged.unwrap_or((name, "latest"));
    let port = port_of(*service).tcp();
    let arguments = match service {
        Service::Lake => Vec::new(),
        Service::Served => Durability::Temporary.postgres_arguments().collect(),
        Service::Bucket => vec!["server", "/data"],
    };
    let request = GenericImage::new(repository, tag)
        .with_exposed_port(port)
        .with_cmd(arguments)
        .with_shm_size(SHARED_MEMORY)
        // By default testcontainers publishes every port on every interface.
        .with_host_config_modifier(move |host| {
            let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
            host.publish_all_ports = Some(false);
            host.port_bindings = Some(HashMap::from([(port.to_string(), Some(vec![loopback]))]));
        });
    let variables = service.variables(password).into_iter();
    variables.fold(request, |request, (name, value)| request.with_env_var(name, value))
}

/// A container that has already ended has no port.
async fn wait_until_ready(
    image: &Image,
    container: &ContainerAsync<GenericImage>,
    port: Option<u16>,
) -> Result<u16, StackError> {
    let deadline = Instant::now() + START_TIMEOUT;
    while let Some(port) = port
        && container.is_running().await.map_err(failure)?
        && Instant::now() < deadline
    {
        if let Ok(Ok(true)) = timeout(ANSWER_TIMEOUT, is_ready(image.service, port)).await {
            return Ok(port);
        }
        sleep(PROBE_PAUSE).await;
    }
    let log = container.stderr_to_vec().await.map_err(failure)?;
    Err(failure(format!("{} did not start:\n{}", image.name, String::from_utf8_lossy(&log))))
}

/// Asks in the server's protocol, since Docker accepts connections before the server does.
async fn is_ready(service: Service, port: u16) -> io::Result<bool> {
    let (request, expected): (&[u8], &[u8]) = match service {
        Service::Lake => (b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 200"),
        // A startup message, to which a server that is ready answers by asking for a password.
        Service::Served => (b"\0\0\0\x14\0\x03\0\0user\0probe\0\0", b"R"),
        Service::Bucket => {
            (b"GET /minio/health/cluster HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 200")
        }
    };
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    stream.write_all(request).await?;
    let mut answer = vec![0; expected.len()];
    stream.read_exact(&mut answer).await?;
    Ok(answer == expected)
}

pub(super) fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> StackError {
    StackError::Docker(cause.into())
}
