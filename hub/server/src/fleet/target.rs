//! One resource in one cluster. There can be a million of these, so they are small.

use std::{sync::Arc, time::SystemTime};

use keyfleet_api::placement::OnRemoval;
use keyfleet_proto::{
    NO_NAMESPACE, UNPROVEN_ABSENCE,
    v1::{Problem, State, TargetCounts},
};

use super::{
    cluster::Cluster,
    details::Details,
    loss::Cause,
    order::{Order, Orders, Tailoring},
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
        matches!(self, Self::Deliver(order) if revision.is_some_and(|it| Tailoring::of(it, order).is_some()))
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
    /// Why something is to be removed here, if it is. The fleet's losses have the rest.
    pub loss: Option<Cause>,
    /// Applies while its role is to deliver.
    pub tailoring: Tailoring,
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

    /// Whether the cluster has objects of the resource, or has not said yet that it has none.
    pub fn may_hold(&self, cluster: &Cluster) -> bool {
        let is_on_its_way =
            matches!(&self.role, Role::Deliver(order) if self.sent.is_some() && !self.is_confirmed(order));
        self.holds || is_on_its_way || (self.role.is_placed() && !cluster.surveyed)
    }

    /// Whether its agent has yet to say if an absent source would remove something.
    pub fn may_ask_to_follow_absence(&self) -> bool {
        matches!(&self.role, Role::Deliver(order) if self.tailoring.refuses_absence && !self.is_confirmed(order))
    }

    /// Whether the removal that it waits for is ordered.
    pub fn is_ordered(&self) -> bool {
        match (&self.role, self.loss) {
            (Role::Unplaced { checked, .. }, _) => *checked,
            (_, Some(Cause::Absence)) => !self.tailoring.refuses_absence,
            _ => self.tailoring.may_empty,
        }
    }

    /// Orders that removal, or takes the order back.
    pub fn set_ordered(&mut self, is_ordered: bool) {
        match (&mut self.role, self.loss) {
            (Role::Unplaced { checked, .. }, _) => *checked = is_ordered,
            (_, Some(Cause::Absence)) => self.tailoring.refuses_absence = !is_ordered,
            _ => self.tailoring.may_empty = is_ordered,
        }
    }

    /// An order to remove holds only for the stream on which it was made, and for the content that it was made for.
    /// Gives whether the content is the same as before.
    pub fn take_role(&mut self, role: Role, name: &str, cluster: &Cluster, inherits: bool) -> bool {
        let is_same = match (&self.role, &role) {
            (Role::Unplaced { on_removal: earlier, .. }, Role::Unplaced { on_removal, .. }) => {
                earlier == on_removal
            }
            (Role::Deliver(earlier), Role::Deliver(order)) => {
                (earlier.content, earlier.has_absence) == (order.content, order.has_absence)
            }
            _ => false,
        };
        let goes_on = is_same && cluster.session.is_some();
        match &role {
            Role::Unplaced { .. } if goes_on => return true,
            Role::Unplaced { .. } => self.holds |= cluster.has_joined(name) && self.may_hold(cluster),
            Role::Deliver(order) => {
                // What the agent brought along was allowed by this hub or an earlier one.
                let held =
                    self.sent.filter(|_| !self.is_sent_anew).and_then(|sent| Tailoring::of(sent, order));
                let fresh = Tailoring { refuses_absence: order.has_absence, ..Tailoring::default() };
                let earlier =
                    held.filter(|_| !self.reported || !goes_on).or(goes_on.then_some(self.tailoring));
                let Tailoring { refuses_absence, may_empty, .. } = earlier.unwrap_or(fresh);
                let has_merged = (self.reported && self.holds) || held.is_some_and(|it| !it.withholds_merges);
                self.tailoring = Tailoring {
                    refuses_absence: refuses_absence && order.has_absence,
                    may_empty,
                    inherits: inherits && cluster.capabilities.predecessor,
                    withholds_merges: order.guards_merge && !cluster.capabilities.guard && !has_merged,
                };
            }
            _ => {}
        }
        self.role = role;
        is_same
    }

    /// The removal that its agent has asked about, and that the order therefore waits to make.
    pub fn asked_removal(&self, is_same_content: bool, cluster: &Cluster) -> Option<Cause> {
        let Role::Deliver(order) = &self.role else { return None };
        if !self.is_confirmed(order) {
            let may_stand = |cause: &Cause| {
                *cause == Cause::NoNamespace || (*cause == Cause::Absence && order.has_absence)
            };
            return self.loss.filter(may_stand).filter(|_| is_same_content || cluster.session.is_some());
        }
        let has = |reason| self.details.iter().flat_map(|it| &it.problems).any(|it| it.reason == reason);
        let absence = (self.tailoring.refuses_absence && has(UNPROVEN_ABSENCE)).then_some(Cause::Absence);
        absence.or((!self.tailoring.may_empty && has(NO_NAMESPACE)).then_some(Cause::NoNamespace))
    }

    /// Works out the state from all the rest.
    pub fn restate(&mut self, name: &str, cluster: &Cluster, is_held: bool, now: SystemTime) {
        let state = match &self.role {
            Role::Orphaned => State::Orphaned,
            _ if is_held => State::RemovalHeld,
            Role::Unplaced { .. } => State::Removing,
            Role::Forbidden => State::Forbidden,
            Role::Held { .. } if self.is_behind => State::Staged,
            Role::Held { .. } => State::Held,
            _ if cluster.session.is_none() => State::Offline,
            Role::Deliver(order) if self.is_confirmed(order) && self.loss.is_none() => self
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
        self.confirmed == Some(self.tailoring.revision(order)) && self.sent == self.confirmed
    }

    /// The gravest.
    pub fn problem(&self) -> Option<&Problem> {
        self.details.as_ref()?.problems.first()
    }

    /// What the agent should be sent now.
    pub fn due_order<'a>(&'a self, orders: &'a Orders) -> Option<(&'a Order, Tailoring)> {
        let order = match &self.role {
            Role::Deliver(order) => {
                return (self.sent != Some(self.tailoring.revision(order)))
                    .then_some((order, self.tailoring));
            }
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
        (self.sent != Some(order.revision)).then_some((order, Tailoring::default()))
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
