//! The one connection loop: subscribe, keep alive, back off, reconnect.

use std::{collections::BTreeMap, time::Duration};

use futures::{SinkExt, StreamExt};
use jiff::Timestamp;
use ledgerproof_services::{Transient, describe};
use tokio::{
    sync::mpsc::Sender,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_tungstenite::tungstenite::Message;

use super::{Result, client::Socket, follow::VenueFollower, locked};
use crate::{
    Error, Pair, Trade, Unreadable,
    model::{Frame, SpanTracker, TradeSpan},
};

/// For the answer to a ping or to a subscription, and for a message to leave.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// A refused pair is offered again after this many of the longest back-off: an hour by default.
const EXCLUDED_BACKOFFS: u32 = 60;

/// What one connection has seen.
struct SocketSession<'a> {
    follower: &'a VenueFollower<'a>,
    queue: &'a Sender<(Trade, TradeSpan)>,
    pairs: &'a [Pair],
    spans: SpanTracker,
    /// How many confirmations are still due.
    unconfirmed: usize,
    /// When the venue must have shown that it took the subscription.
    confirm_by: Option<Instant>,
    newest: BTreeMap<Pair, i64>,
}

impl VenueFollower<'_> {
    /// Queues trades in the order of their arrival. It never waits for the queue, since a slow
    /// reader is dropped by the venue: what does not fit is left to the refiller.
    pub(super) async fn listen(&self, queue: Sender<(Trade, TradeSpan)>) -> Result<()> {
        let mut waits = self.feed.client.waits();
        let mut was_accepted = false;
        loop {
            let started = Instant::now();
            let pairs = locked(&self.feed.problems).subscribable(&self.feed.pairs);
            let mut ended = self.connection(&pairs, &queue, &mut was_accepted).await;
            if let Err(refusal @ Error::Refused { .. }) = &ended
                && self.exclude_refused(&pairs, refusal).await
            {
                ended = Ok(());
            }
            let ended = ended.map_err(|error| error.into_outage_if(was_accepted));
            if ended.is_ok() || started.elapsed() > self.feed.client.longest_wait() {
                waits = self.feed.client.waits();
            }
            let mut wait = waits.next().unwrap_or_default();
            if let Err(error) = ended {
                if !error.is_transient() {
                    return Err(error);
                }
                if let Error::Limited { wait: asked, .. } = error {
                    wait = wait.max(asked);
                }
                tracing::warn!("{}; reconnecting", describe(&error));
                self.note(|health| health.problem = Some(describe(&error)));
            }
            // Whether the socket comes back or not, REST may still answer.
            self.request_refill_of_all();
            sleep(wait).await;
        }
    }

    /// One bad pair can fail a whole subscription. Leaves out those that the refusal names, or else
    /// those that REST refuses too. Returns false if that is none of them, or all.
    async fn exclude_refused(&self, pairs: &[Pair], refusal: &Error) -> bool {
        let feed = self.feed;
        let why = describe(refusal);
        let is_some_of_them = |blamed: &[&Pair]| (1..pairs.len()).contains(&blamed.len());
        let mut blamed: Vec<_> = pairs.iter().filter(|pair| pair.is_named_in(&why)).collect();
        if !is_some_of_them(&blamed) && pairs.len() > 1 {
            blamed.clear();
            for pair in pairs {
                if let Some(error) = feed.refusal_of(self.dialect, pair).await {
                    self.request_refill([pair.clone()]);
                    locked(&feed.problems).failed(pair, &error, feed.client.waits());
                    blamed.push(pair);
                }
            }
        }
        if !is_some_of_them(&blamed) {
            return false;
        }
        let wait = feed.client.longest_wait().saturating_mul(EXCLUDED_BACKOFFS);
        for pair in blamed {
            tracing::error!("{pair}: {why}; the other pairs go on");
            locked(&feed.problems).exclude(pair.clone(), why.clone(), wait);
        }
        true
    }

    /// `Ok` if the venue asked for a new connection, or another pair is due to join.
    async fn connection(
        &self,
        pairs: &[Pair],
        queue: &Sender<(Trade, TradeSpan)>,
        was_accepted: &mut bool,
    ) -> Result<()> {
        let client = &self.feed.client;
        let profile = self.dialect.profile();
        let subscription = self.dialect.subscription(pairs);
        let mut socket = client.connect(subscription.query.as_deref()).await?;
        for message in subscription.messages {
            self.send(&mut socket, message.into()).await?;
        }
        let mut session = SocketSession {
            follower: self,
            queue,
            pairs,
            spans: SpanTracker::new(profile.numbering, Timestamp::now()),
            unconfirmed: subscription.confirmations,
            confirm_by: Some(Instant::now() + ANSWER_TIMEOUT),
            newest: BTreeMap::new(),
        };
        if session.unconfirmed == 0 {
            session.confirmed();
        }
        let every = client.settings.ping_every;
        let mut ping_at = Instant::now() + every;
        let mut answer_by = None::<Instant>;
        loop {
            *was_accepted |= session.confirm_by.is_none();
            let deadline = answer_by.into_iter().chain(session.confirm_by).min();
            tokio::select! {
                biased;
                () = sleep_until(ping_at), if answer_by.is_none() => {
                    if locked(&self.feed.problems).subscribable(&self.feed.pairs) != pairs {
                        return Ok(());
                    }
                    self.send(&mut socket, Message::Ping(Vec::new().into())).await?;
                    if let Some(text) = profile.keep_alive {
                        self.send(&mut socket, text.into()).await?;
                    }
                    ping_at = Instant::now() + every;
                    answer_by = Some(Instant::now() + every.min(ANSWER_TIMEOUT));
                }
                message = socket.next() => {
                    answer_by = None;
                    let message = message.transpose().map_err(|it| client.unavailable(&it.to_string()));
                    if !session.take(&message?.unwrap_or(Message::Close(None)))? {
                        return Ok(());
                    }
                }
                () = sleep_until(deadline.unwrap_or(ping_at)), if deadline.is_some() => {
                    let what = if deadline == answer_by { "a ping" } else { "the subscription" };
                    return Err(client.unavailable(&format!("its socket does not answer {what}")));
                }
            }
        }
    }

    async fn send(&self, socket: &mut Socket, message: Message) -> Result<()> {
        let sent = timeout(ANSWER_TIMEOUT, socket.send(message)).await;
        let sent = sent.map_err(|_| "its socket takes nothing".to_owned());
        let sent = sent.and_then(|sent| sent.map_err(|error| error.to_string()));
        sent.map_err(|why| self.feed.client.unavailable(&why))
    }
}

impl SocketSession<'_> {
    /// Returns whether the connection goes on.
    fn take(&mut self, message: &Message) -> Result<bool> {
        let VenueFollower { feed, dialect, .. } = self.follower;
        let frame = match message {
            Message::Close(_) => return Err(feed.client.unavailable("it closed the socket")),
            Message::Text(_) | Message::Binary(_) => {
                let text = message.to_text().map_err(Unreadable::new);
                text.and_then(|text| dialect.frame(text, &feed.pairs))
            }
            Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => Ok(Frame::Noise),
        };
        match frame {
            Ok(Frame::Trades(trades)) => trades.into_iter().for_each(|trade| self.keep(trade)),
            Ok(Frame::Newest(pair, id)) => {
                if feed.pairs.contains(&pair) && self.advance(&pair, id) {
                    self.follower.request_refill([pair]);
                }
            }
            Ok(Frame::Subscribed) => self.confirmed(),
            Ok(Frame::Error(why)) if self.unconfirmed > 0 => {
                return Err(feed.client.refused(&format!("the subscription failed: {why}")));
            }
            Ok(Frame::Error(why)) => return Err(feed.client.unavailable(&why)),
            Ok(Frame::Reconnect) => return Ok(false),
            Ok(Frame::Noise) => {}
            Err(why) => {
                tracing::warn!("{} sent a broken frame: {why}", feed.client.venue);
                self.follower.note(|health| health.broken_frames += 1);
                self.note_missed_frame();
            }
        }
        if self.confirm_by.is_none() {
            self.follower.note(|health| health.heard_at = Some(Timestamp::now()));
        }
        Ok(true)
    }

    /// After the last one the socket has every trade, so a refill that starts then leaves no gap.
    fn confirmed(&mut self) {
        self.unconfirmed = self.unconfirmed.saturating_sub(1);
        if self.unconfirmed == 0 {
            self.confirm_by = None;
            locked(&self.follower.feed.problems).subscribed(self.pairs);
            self.follower.note(|health| health.problem = None);
            self.follower.request_refill_of_all();
        }
    }

    fn keep(&mut self, trade: Trade) {
        if self.follower.feed.pairs.contains(&trade.pair) {
            self.advance(&trade.pair, trade.trade_id);
            let span = self.spans.record(&trade);
            if self.queue.try_send((trade, span)).is_err() {
                self.note_missed_frame();
            }
        }
    }

    /// Returns whether the id is newer than any before.
    fn advance(&mut self, pair: &Pair, id: i64) -> bool {
        let is_newer = self.newest.get(pair).is_none_or(|newest| id > *newest);
        if is_newer {
            self.newest.insert(pair.clone(), id);
        }
        is_newer
    }

    fn note_missed_frame(&mut self) {
        self.spans.note_missed_frame(Timestamp::now());
        self.follower.request_refill_of_all();
    }
}
