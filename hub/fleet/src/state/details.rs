//! The parts of a report that a synced target lacks, within a budget for each cluster.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use keyfleet_proto::v1::{ObjectRef, Problem};
use prost::Message;

const BYTES_PER_CLUSTER: usize = 8 << 20;

pub struct Details {
    pub objects: Vec<ObjectRef>,
    pub problems: Vec<Problem>,
    pub since: Option<SystemTime>,
    size: usize,
    spent: Arc<AtomicUsize>,
}

impl Details {
    /// `spent` counts the details of one cluster. Past the budget, only the first problem's state and reason stay.
    pub fn new(
        mut objects: Vec<ObjectRef>,
        mut problems: Vec<Problem>,
        since: Option<SystemTime>,
        spent: Arc<AtomicUsize>,
    ) -> Self {
        let mut size = size_of(&objects) + size_of(&problems);
        if spent.load(Ordering::Relaxed) + size > BYTES_PER_CLUSTER {
            let message = "the hub keeps no more details of this cluster; see its agent's log";
            let bare = |problem: Problem| Problem {
                state: problem.state,
                reason: problem.reason,
                holder: problem.holder,
                message: message.to_owned(),
                ..Problem::default()
            };
            (objects, problems, size) = (Vec::new(), problems.drain(..).take(1).map(bare).collect(), 0);
        }
        objects.shrink_to_fit();
        problems.shrink_to_fit();
        spent.fetch_add(size, Ordering::Relaxed);
        Self { objects, problems, since, size, spent }
    }
}

fn size_of<M: Message>(messages: &[M]) -> usize {
    size_of_val(messages) + messages.iter().map(Message::encoded_len).sum::<usize>()
}

impl Drop for Details {
    fn drop(&mut self) {
        self.spent.fetch_sub(self.size, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_8_mib() {
        let problem = || vec![Problem { message: "x".repeat(100), ..Problem::default() }];
        for (excess, is_kept) in [(0, true), (1, false)] {
            let spent = Arc::new(((8 << 20) - size_of(&problem()) + excess).into());
            assert_eq!(Details::new(Vec::new(), problem(), None, spent).problems == problem(), is_kept);
        }
    }

    #[test]
    fn past_the_budget_a_problem_keeps_its_reason_until_others_are_solved() {
        let spent = Arc::<AtomicUsize>::default();
        let problem = Problem {
            reason: "Invalid".into(),
            message: "x".repeat(BYTES_PER_CLUSTER / 3),
            ..Problem::default()
        };
        let details = || Details::new(Vec::new(), vec![problem.clone(); 2], None, spent.clone());
        let (first, second) = (details(), details());
        assert_eq!((first.problems.len(), second.problems.len()), (2, 1));
        assert!(second.problems[0].reason == "Invalid" && second.problems[0].message.len() < 100);
        drop(first);
        assert_eq!(details().problems.len(), 2);
    }
}
