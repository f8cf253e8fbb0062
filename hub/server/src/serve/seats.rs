//! A limit that makes room by ending the oldest, so that idle peers can't keep others out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::metrics::METRICS;

/// Enough for a handshake or a call.
const SHORTEST_STAY: Duration = Duration::from_secs(1);
/// A crowd is slow and must not evict itself. So this holds instead while others leave by themselves.
const STAY_IN_A_CROWD: Duration = Duration::from_secs(10);
const STANDSTILL: Duration = Duration::from_millis(500);

pub struct Seats {
    capacity: usize,
    /// Whoever is first in line holds this, and with it the next number.
    line: tokio::sync::Mutex<u64>,
    taken: Mutex<BTreeMap<u64, (Instant, CancellationToken)>>,
    freed: Notify,
    last_left: Mutex<Option<Instant>>,
}

/// Is given up when dropped.
pub struct Seat {
    seats: Arc<Seats>,
    number: u64,
}

impl Seats {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            line: Default::default(),
            taken: Mutex::default(),
            freed: Notify::new(),
            last_left: Mutex::default(),
        }
    }

    /// `evicted` is cancelled when another needs the seat.
    pub async fn take(self: &Arc<Self>, evicted: &CancellationToken) -> Seat {
        let mut number = self.line.lock().await;
        while let Some(ripe) = self.make_room() {
            timeout_at(ripe, self.freed.notified()).await.ok();
        }
        *number += 1;
        self.taken.lock().insert(*number, (Instant::now(), evicted.clone()));
        Seat { seats: self.clone(), number: *number }
    }

    /// Gives when to try again, if there is no room yet.
    fn make_room(&self) -> Option<Instant> {
        let mut taken = self.taken.lock();
        let is_full = taken.len() >= self.capacity;
        let oldest = taken.first_entry().filter(|_| is_full)?;
        let seated = oldest.get().0;
        let standstill = self.last_left.lock().map_or(seated, |left| left + STANDSTILL);
        let ripe = standstill.clamp(seated + SHORTEST_STAY, seated + STAY_IN_A_CROWD);
        if Instant::now() < ripe {
            return Some(ripe);
        }
        oldest.remove().1.cancel();
        METRICS.evicted_connections.inc();
        None
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.seats.taken.lock().remove(&self.number).is_some() {
            *self.seats.last_left.lock() = Some(Instant::now());
        }
        self.seats.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_oldest_makes_room_once_it_has_had_its_time() {
        let (seats, start) = (Arc::new(Seats::new(2)), Instant::now());
        let tokens = [(); 4].map(|()| CancellationToken::new());
        let (_first, second) = (seats.take(&tokens[0]).await, seats.take(&tokens[1]).await);
        drop(second);
        let _third = seats.take(&tokens[2]).await;
        assert_eq!(start.elapsed(), Duration::ZERO);
        let _fourth = seats.take(&tokens[3]).await;
        assert_eq!(start.elapsed(), SHORTEST_STAY);
        assert_eq!(tokens.each_ref().map(CancellationToken::is_cancelled), [true, false, false, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_has_longer_while_others_leave_by_themselves() {
        let (seats, start) = (Arc::new(Seats::new(2)), Instant::now());
        let [slow, others] = [(); 2].map(|()| CancellationToken::new());
        let _slow = seats.take(&slow).await;
        while !slow.is_cancelled() {
            let seat = seats.take(&others).await;
            tokio::spawn(async move {
                tokio::time::sleep(STANDSTILL * 3 / 5).await;
                drop(seat);
            });
        }
        assert_eq!(start.elapsed().as_secs(), STAY_IN_A_CROWD.as_secs());
    }
}
