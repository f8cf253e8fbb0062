//! One resource in one cluster. There can be a million of these, so they are small.

use std::{sync::Arc, time::SystemTime};

use keyfleet_api::placement::OnRemoval;
use keyfleet_proto::v1::{Problem, State, TargetCounts};

use super::{
    cluster::Cluster,
    details::Details,
    gate::Loss,
    order::{Order, Orders},
};
use crate::hashing::Hash;

/// What the hub wants of a target.
#[derive(Clone)]
pub enum Role {
    /// Nothing has been rendered for the cluster yet, so the agent goes on with what it has.
    Undecided {
        placed: bool,
    },
    Deliver(Arc<Order>),
    /// The resource fails, or is to come with a later wave. If its spec can't be read, the cluster is not known to be placed.
    Held {
        placed: bool,
    },
    Forbidden,
    /// There is evidence for a removal. It is ordered once it has passed the gate and is checked against the API server.
    Unplaced {
        on_removal: OnRemoval,
        checked: bool,
    },
    Orphaned,
}

impl Default for Role {
    fn default() -> Self {
        Self::Undecided { placed: false }
    }
}

impl Role {
    pub fn unplaced(on_removal: OnRemoval) -> Self {
        Self::Unplaced { on_removal, checked: false }
    }

    pub fn delivers(&self, revision: Option<Hash>) -> bool {
        matches!(self, Self::Deliver(order) if Some(order.revision) == revision)
    }

    pub fn is_placed(&self) -> bool {
        matches!(
            self,
            Self::Deliver(_)
                | Self::Undecided { placed: true }
                | Self::Held { placed: true }
                | Self::Forbidden
        )
    }
}

#[derive(Default)]
pub struct Target {
    pub role: Role,
    /// The directive that the agent holds, or will once it has read the stream.
    pub sent: Option<Hash>,
    /// The directive that the agent has reported on, on this stream.
    pub confirmed: Option<Hash>,
    /// Whether the agent has reported at all, on this stream.
    pub reported: bool,
    /// Whether `sent` went over this stream, and was not brought along by the agent.
    pub is_sent_anew: bool,
    /// Whether the cluster may hold an object or a directive of the resource.
    pub holds: bool,
    /// Whether its role is that of an earlier revision, and would differ under the latest.
    pub is_behind: bool,
    pub details: Option<Box<Details>>,
    tally: Option<Tally>,
    pub since: Option<SystemTime>,
}

/// How a target is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub state: State,
    /// The state says only that the hub has not heard yet, and is no cause to change stored status.
    pub unsure: bool,
}

impl Target {
    pub fn tally(&self) -> Option<Tally> {
        self.tally
    }

    pub fn state(&self) -> State {
        self.tally.map_or(State::Unspecified, |tally| tally.state)
    }

    pub fn is_needed(&self) -> bool {
        self.role.is_placed() || self.holds || self.sent.is_some()
    }

    pub fn is_unchecked(&self) -> bool {
        matches!(self.role, Role::Unplaced { checked: false, .. })
    }

    /// Whether the resource loses the cluster by this change of role.
    pub fn loss_by(&self, role: &Role) -> Option<Loss> {
        match (&self.role, role) {
            (Role::Unplaced { .. }, _) => None,
            // A report that names no object shows that there is nothing to lose.
            (Role::Undecided { placed: false } | Role::Orphaned, Role::Unplaced { .. }) => {
                self.is_needed().then_some(Loss::Inferred)
            }
            (_, Role::Unplaced { .. }) | (Role::Deliver(_), Role::Forbidden) => Some(Loss::Witnessed),
            (Role::Held { placed: true }, Role::Forbidden) if self.holds => Some(Loss::Witnessed),
            _ => None,
        }
    }

    pub fn assume(&mut self, role: Role, name: &str, cluster: &Cluster, is_held: bool, now: SystemTime) {
        let is_same_removal = match (&self.role, &role) {
            (Role::Unplaced { on_removal: earlier, .. }, Role::Unplaced { on_removal, .. }) => {
                earlier == on_removal
            }
            _ => false,
        };
        // A check holds only for the stream on which it was made, and until a hold begins.
        if !is_same_removal || cluster.session.is_none() || is_held {
            self.role = role;
        }
        let state = match &self.role {
            Role::Orphaned => State::Orphaned,
            Role::Unplaced { .. } if is_held => State::RemovalHeld,
            Role::Unplaced { .. } => State::Removing,
            Role::Forbidden => State::Forbidden,
            Role::Held { .. } if self.is_behind => State::Staged,
            Role::Held { .. } => State::Held,
            _ if cluster.session.is_none() => State::Offline,
            Role::Deliver(order) if self.is_confirmed(order) => self
                .problem()
                .map_or(if self.is_behind { State::Staged } else { State::Synced }, Problem::state),
            Role::Deliver(_) | Role::Undecided { .. } => State::Pending,
        };
        if state != self.state() {
            let noticed =
                self.details.as_ref().and_then(|details| details.since).filter(|_| state != State::Pending);
            self.since =
                Some(noticed.filter(|_| cluster.session.is_some()).map_or(now, |since| since.min(now)));
        }
        let is_expected =
            state == State::Offline && cluster.grace_until.is_some() && cluster.has_joined(name);
        self.tally = Some(Tally { state, unsure: state == State::Pending || is_expected });
    }

    /// An earlier confirmation of the same revision is void once anything else was sent.
    fn is_confirmed(&self, order: &Order) -> bool {
        self.confirmed == Some(order.revision) && self.sent == self.confirmed
    }

    /// The gravest.
    pub fn problem(&self) -> Option<&Problem> {
        self.details.as_ref()?.problems.first()
    }

    /// What the agent should be sent now.
    pub fn due_order<'a>(&'a self, orders: &'a Orders) -> Option<&'a Order> {
        let order = match &self.role {
            Role::Deliver(order) => order,
            Role::Unplaced { checked: true, on_removal: OnRemoval::Delete } => &orders.delete,
            Role::Unplaced { checked: true, on_removal: OnRemoval::Keep } => &orders.release,
            // The resource may be placed here again, and a paused or slow agent still has the removal to do.
            Role::Undecided { .. } if self.sent.is_some_and(|sent| orders.is_removal(sent)) => &orders.keep,
            // An agent without a directive keeps and leaves by itself.
            Role::Held { .. } if self.sent.is_some() => &orders.keep,
            Role::Unplaced { .. } if self.sent.is_some() && self.state() == State::RemovalHeld => {
                &orders.keep
            }
            // Until the release is ordered, the last directive could delete what is to stay.
            Role::Unplaced { on_removal: OnRemoval::Keep, .. }
                if self
                    .sent
                    .is_some_and(|sent| sent != orders.release.revision && sent != orders.leave.revision) =>
            {
                &orders.keep
            }
            Role::Forbidden | Role::Orphaned if self.sent.is_some() => &orders.leave,
            _ => return None,
        };
        (self.sent != Some(order.revision)).then_some(order)
    }

    pub fn link_lost(&mut self) {
        self.holds |= self.sent.take().is_some();
        (self.confirmed, self.reported, self.is_sent_anew) = (None, false, false);
    }

    /// Whether what it is said to hold rests on an earlier stream alone.
    pub fn is_doubtful(&self) -> bool {
        !self.reported && (self.holds || self.details.is_some())
    }

    pub fn forget_holdings(&mut self) {
        (self.holds, self.details) = (false, None);
    }
}

/// Targets by state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    by_state: [u32; 16],
    /// Of the offline ones, those whose agent is expected back.
    pub expected: u32,
}

impl Counts {
    pub fn of(&self, state: State) -> u32 {
        self.by_state.get(state as usize).copied().unwrap_or_default()
    }

    /// Those whose agent is expected to answer soon.
    pub fn unheard(&self) -> u32 {
        self.of(State::Pending) + self.expected
    }

    /// All that a resource is placed on.
    pub fn total(&self) -> u32 {
        let left_over = [State::Removing, State::RemovalHeld, State::Orphaned].map(|state| self.of(state));
        self.by_state.iter().sum::<u32>() - left_over.iter().sum::<u32>()
    }

    pub fn replace(&mut self, before: Option<Tally>, after: Option<Tally>) {
        for (tally, step) in [(before, -1), (after, 1)] {
            let Some(Tally { state, unsure }) = tally else { continue };
            if let Some(count) = self.by_state.get_mut(state as usize) {
                *count = count.saturating_add_signed(step);
            }
            if unsure && state == State::Offline {
                self.expected = self.expected.saturating_add_signed(step);
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.by_state.iter_mut().zip(other.by_state).for_each(|(sum, count)| *sum += count);
    }

    pub fn to_message(&self) -> TargetCounts {
        TargetCounts {
            total: self.total(),
            synced: self.of(State::Synced),
            pending: self.of(State::Pending),
            offline: self.of(State::Offline),
            paused: self.of(State::Paused),
            waiting: self.of(State::Waiting),
            held: self.of(State::Held),
            drifted: self.of(State::Drifted),
            conflict: self.of(State::Conflict),
            forbidden: self.of(State::Forbidden),
            failed: self.of(State::Failed),
            removing: self.of(State::Removing),
            orphaned: self.of(State::Orphaned),
            removal_held: self.of(State::RemovalHeld),
            staged: self.of(State::Staged),
            restarting: self.of(State::Restarting),
        }
    }
}
