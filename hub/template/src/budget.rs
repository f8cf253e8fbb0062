//! Limits on a render. They are counts, not times, so a template fails everywhere or nowhere.

use crate::error::{Fault, Result};

const MIB: usize = 1 << 20;
const MAX_STEPS: usize = 2_000_000;
const MAX_MEMORY: usize = 128 * MIB;
const MAX_OUTPUT: usize = 8 * MIB;
const MAX_CRYPTO: usize = 700;

/// How deep a value may nest where it is printed, compared, copied or decoded.
pub(crate) const MAX_VALUE_DEPTH: usize = 100;

/// What a list item or map entry is taken to occupy, apart from its text.
const ITEM_BYTES: usize = 64;

/// What the templates of one resource have spent so far.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    steps: usize,
    memory: usize,
    output: usize,
    crypto: usize,
    /// Slow keys are paid for, and quick ones made in their place.
    pub(crate) rehearsing: bool,
}

impl Budget {
    /// A hundredth of the usual, for a render that can't have a thread of its own.
    pub fn small() -> Self {
        let spent = |limit: usize| limit - limit / 100;
        Self {
            steps: spent(MAX_STEPS),
            memory: spent(MAX_MEMORY),
            output: spent(MAX_OUTPUT),
            crypto: spent(MAX_CRYPTO),
            rehearsing: false,
        }
    }

    pub(crate) fn for_rehearsal(&self) -> Self {
        Self { rehearsing: true, ..self.clone() }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
            || self.memory > MAX_MEMORY
            || self.output > MAX_OUTPUT
            || self.crypto > MAX_CRYPTO
    }

    /// Pays for work. One step is about the cost of evaluating one operand.
    pub(crate) fn step(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MAX_STEPS {
            return Err(Fault::limit(format!("the templates exceed the limit of {MAX_STEPS} steps")));
        }
        Ok(())
    }

    /// Pays for a fast pass over text, such as a search, copy or comparison.
    pub(crate) fn read(&mut self, bytes: usize) -> Result<()> {
        self.step(bytes / 64)
    }

    /// Pays for a pass that handles text character by character.
    pub(crate) fn scan(&mut self, bytes: usize) -> Result<()> {
        self.step(bytes / 8)
    }

    /// Pays for new text. Nothing is given back when it is freed.
    pub(crate) fn allocate(&mut self, bytes: usize) -> Result<()> {
        self.memory = self.memory.saturating_add(bytes);
        self.afford(0)
    }

    /// Checks, without paying, that text of this size could be allocated.
    pub(crate) fn afford(&self, bytes: usize) -> Result<()> {
        if self.memory.saturating_add(bytes) > MAX_MEMORY {
            let limit = MAX_MEMORY / MIB;
            return Err(Fault::limit(format!("the templates exceed the limit of {limit} MiB of memory")));
        }
        Ok(())
    }

    /// Pays for new list items or map entries.
    pub(crate) fn items(&mut self, count: usize) -> Result<()> {
        self.allocate(count.saturating_mul(ITEM_BYTES))?;
        self.step(count / 4)
    }

    /// Pays for a new map, which takes room for a dozen entries from the start.
    pub(crate) fn map(&mut self, entries: usize) -> Result<()> {
        self.items(entries + 12)
    }

    /// Pays for sorting texts of these lengths.
    pub(crate) fn sort(&mut self, lengths: impl ExactSizeIterator<Item = usize>) -> Result<()> {
        let rounds = lengths.len().max(1).ilog2() as usize;
        self.read(
            lengths.fold(0, |sum: usize, length| sum.saturating_add(length + 24)).saturating_mul(rounds),
        )
    }

    /// Fails if steps or memory have run out.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.step(0).and(self.afford(0))
    }

    /// Pays for key generation, password hashing and the like.
    pub(crate) fn crypto(&mut self, points: usize) -> Result<()> {
        self.crypto = self.crypto.saturating_add(points);
        if self.crypto > MAX_CRYPTO {
            return Err(Fault::limit("the templates exceed the limit on cryptographic work".into()));
        }
        Ok(())
    }

    pub(crate) fn output(&mut self, bytes: usize) -> Result<()> {
        self.output = self.output.saturating_add(bytes);
        if self.output > MAX_OUTPUT {
            let limit = MAX_OUTPUT / MIB;
            return Err(Fault::limit(format!("the templates exceed the limit of {limit} MiB of output")));
        }
        Ok(())
    }

    /// Pays for visiting a value `depth` levels inside another. This is what ends a walk round a cycle.
    pub(crate) fn visit(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_VALUE_DEPTH {
            return Err(Fault::limit(format!(
                "a value contains itself or exceeds the limit of {MAX_VALUE_DEPTH} levels"
            )));
        }
        self.step(2)
    }
}
