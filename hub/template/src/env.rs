//! What functions can reach while a template runs.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use chacha20::ChaCha20Rng;
use chacha20::rand_core::SeedableRng;

use crate::error::Result;
use crate::value::{Map, Value};
use crate::{Budget, Cluster, ClusterReads, Context, Usage};

/// The state of one render.
pub(crate) struct Env<'a> {
    pub(crate) budget: &'a mut Budget,
    usage: &'a mut Usage,
    now: jiff::Timestamp,
    seed: [u8; 32],
    random: Option<ChaCha20Rng>,
    cluster: &'a Cluster,
    cluster_value: Option<Value>,
    /// Holds `usage.cluster` until the render ends.
    cluster_reads: Rc<RefCell<ClusterReads>>,
    /// Every cycle passes through one of these, so emptying them frees it.
    possibly_cyclic: Vec<Map>,
}

impl<'a> Env<'a> {
    pub(crate) fn new(context: &'a mut Context<'_>) -> Self {
        Self {
            cluster_reads: Rc::new(RefCell::new(std::mem::take(&mut context.usage.cluster))),
            budget: context.budget,
            usage: context.usage,
            now: context.now,
            seed: context.seed,
            random: None,
            cluster: context.cluster,
            cluster_value: None,
            possibly_cyclic: Vec::new(),
        }
    }

    /// Reads the clock, and records that the result depends on it.
    pub(crate) fn now(&mut self) -> jiff::Timestamp {
        self.usage.clock = true;
        self.now
    }

    /// The time from which a generated certificate is valid.
    pub(crate) fn issue_date(&mut self) -> jiff::Timestamp {
        self.usage.issue_date = true;
        self.now
    }

    /// The only source of randomness. Its stream is fixed by the seed.
    pub(crate) fn random(&mut self) -> &mut ChaCha20Rng {
        self.usage.random = true;
        self.random.get_or_insert_with(|| ChaCha20Rng::from_seed(self.seed))
    }

    pub(crate) fn cluster(&mut self) -> Value {
        self.cluster_value.get_or_insert_with(|| self.cluster.to_value(&self.cluster_reads)).clone()
    }

    /// Changes a map in place, for all who hold it.
    pub(crate) fn set(&mut self, map: &Map, key: Bytes, value: Value) -> Result<()> {
        if map.is_nil() {
            return Err("the map is nil".into());
        }
        self.budget.items(1)?;
        self.budget.read(key.len())?;
        if matches!(value, Value::List(_) | Value::Map(_)) {
            self.possibly_cyclic.push(map.clone());
        }
        map.insert(key, value);
        Ok(())
    }
}

impl Drop for Env<'_> {
    fn drop(&mut self) {
        self.usage.cluster = self.cluster_reads.take();
        self.possibly_cyclic.iter().for_each(Map::clear);
    }
}
