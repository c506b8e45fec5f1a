//! Servers on loopback: a venue that misbehaves on request, and a switch before Postgres.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, MutexGuard,
        mpsc::{Receiver, Sender, TryRecvError, channel},
    },
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use sha1::{Digest, Sha1};
use tokio_tungstenite::tungstenite::{Error, Message, WebSocket, protocol::Role};
use url::Url;

use super::wire::{Trade, Wire};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Gives each connection a thread, until it is dropped.
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    alive: Option<Arc<()>>,
}

impl Listener {
    pub(super) fn new(serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let serve = Arc::new(serve);
        let address = listener.local_addr().unwrap();
        let alive = Arc::new(());
        let owner = Arc::downgrade(&alive);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| owner.strong_count() > 0) {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self { address, alive: Some(alive) }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.alive.take();
        _ = TcpStream::connect(self.address);
    }
}

/// A request's address, and its WebSocket key if it has one.
pub(super) fn read_request(stream: &TcpStream) -> Option<(Url, Option<String>)> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let url = format!("http://mock{}", head.first()?.split(' ').nth(1)?).parse().ok()?;
    let key = head.iter().find_map(|line| line.strip_prefix("sec-websocket-key: "));
    Some((url, key.map(str::to_owned)))
}

pub(super) fn respond(mut stream: &TcpStream, status: u16, headers: &str, body: &str) {
    let framing = format!("Connection: close\r\nContent-Length: {}", body.len());
    _ = write!(stream, "HTTP/1.1 {status} X\r\n{headers}{framing}\r\n\r\n{body}");
}

pub(super) enum Order {
    Send(String),
    /// Neither reads nor writes again, and stays open.
    Freeze,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) trades: Vec<Trade>,
    /// How many of the oldest trades REST no longer has.
    pub(super) forgotten: usize,
    /// Whether OLD/USD, which never trades, is refused.
    pub(super) has_delisted: bool,
    /// The subscribed socket, which is cut off when this is dropped.
    pub(super) socket: Option<Sender<Order>>,
    /// How many of the next REST requests get a 429.
    pub(super) limits_due: u32,
    /// Whether every request, for a socket too, gets a 404.
    pub(super) is_in_maintenance: bool,
    paused_until: Option<Instant>,
    pub(super) requests_in_a_pause: u32,
}

pub(super) struct MockVenue {
    pub(super) wire: Wire,
    pub(super) listener: Listener,
    state: Arc<Mutex<State>>,
}

impl MockVenue {
    pub(super) fn new(wire: Wire) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let listener = Listener::new(move |stream| match read_request(&stream) {
            Some(_) if shared.lock().unwrap().is_in_maintenance => {
                respond(&stream, 404, "", "later");
            }
            Some((url, Some(key))) => _ = socket(wire, &shared, stream, &url, &key),
            Some((url, None)) => rest(wire, &mut shared.lock().unwrap(), &stream, &url),
            None => {}
        });
        Self { wire, listener, state }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn names_old_pair(text: &str) -> bool {
    text.to_lowercase().replace(['/', '-'], "").contains("oldusd")
}

fn rest(wire: Wire, state: &mut State, stream: &TcpStream, url: &Url) {
    state.requests_in_a_pause += u32::from(state.paused_until > Some(Instant::now()));
    if state.limits_due > 0 {
        state.limits_due -= 1;
        state.paused_until = Some(Instant::now() + RETRY_AFTER);
        return respond(stream, 429, &format!("Retry-After: {}\r\n", RETRY_AFTER.as_secs()), "");
    }
    let mut kept = state.trades[state.forgotten..].to_vec();
    if state.forgotten == 0 {
        kept.insert(0, Trade::ancient());
    }
    if names_old_pair(url.as_str()) {
        if state.has_delisted {
            return respond(stream, 404, "", "not found");
        }
        let path = url.as_str().replace("OLD", "XLM").replace("old", "xlm");
        let (headers, body) = wire.page(&path.parse().unwrap(), &[]).unwrap();
        return respond(stream, 200, &headers, &body.to_string());
    }
    match wire.page(url, &kept) {
        Some((headers, body)) => respond(stream, 200, &headers, &body.to_string()),
        None => respond(stream, 400, "", "no such pair"),
    }
}

fn socket(
    wire: Wire,
    state: &Mutex<State>,
    mut stream: TcpStream,
    url: &Url,
    key: &str,
) -> Option<()> {
    let proof = STANDARD.encode(Sha1::digest(format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11")));
    let upgrade = "HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket";
    let mut orders = None::<Receiver<Order>>;
    let subscribe = || {
        let (sender, receiver) = channel();
        state.lock().unwrap().socket = Some(sender);
        Some(receiver)
    };
    if url.path() == "/stream" && url.query().is_some_and(|it| it.ends_with("xlmusd@aggTrade")) {
        orders = subscribe();
    }
    write!(stream, "{upgrade}\r\nSec-WebSocket-Accept: {proof}\r\n\r\n").ok()?;
    stream.set_read_timeout(Some(Duration::from_millis(5))).ok()?;
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    loop {
        match orders.as_ref().map(Receiver::try_recv) {
            Some(Ok(Order::Send(text))) => socket.send(text.into()).ok()?,
            Some(Ok(Order::Freeze)) => {
                socket.get_ref().set_read_timeout(None).ok()?;
                return io::copy(socket.get_mut(), &mut io::sink()).ok().map(drop);
            }
            Some(Err(TryRecvError::Disconnected)) => return None,
            _ => match socket.read() {
                Ok(Message::Text(text)) => {
                    let mut answers = vec![wire.answer(&text)];
                    if names_old_pair(&text) {
                        let has_delisted = state.lock().unwrap().has_delisted;
                        answers = wire.answers_with_old_pair(&text, has_delisted);
                    }
                    for (answer, is_subscription) in answers {
                        orders = if is_subscription { subscribe() } else { orders };
                        socket.send(answer.to_string().into()).ok()?;
                    }
                }
                Err(Error::Io(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                other => other.ok().map(drop)?,
            },
        }
    }
}

/// Passes connections on to a server while it is on.
pub(super) struct Switch {
    pub(super) listener: Listener,
    /// `None` while it is off.
    open: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Switch {
    pub(super) fn before(server: SocketAddr) -> Self {
        let open = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = open.clone();
        let listener = Listener::new(move |client| {
            let mut open = shared.lock().unwrap();
            let Some(open) = open.as_mut() else { return };
            let server = TcpStream::connect(server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || {
                    _ = io::copy(&mut from, &mut to);
                    _ = to.shutdown(Shutdown::Both);
                });
            }
            open.push(client);
        });
        Self { listener, open }
    }

    pub(super) fn turn(&self, on: bool) {
        let before = std::mem::replace(&mut *self.open.lock().unwrap(), on.then(Vec::new));
        for stream in before.into_iter().flatten() {
            _ = stream.shutdown(Shutdown::Both);
        }
    }
}
