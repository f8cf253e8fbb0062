//! A sorted map whose lookups are hashed. A restart looks up a resource and a cluster a dozen times for each
//! target, under the fleet's lock, and comparing names is slow.

use std::{borrow::Borrow, collections::BTreeMap, hash::Hash, ops::RangeBounds};

use indexmap::IndexMap;

pub struct Register<K, V> {
    entries: IndexMap<K, V, foldhash::fast::RandomState>,
    /// Where each key is in `entries`.
    positions: BTreeMap<K, usize>,
}

impl<K: Clone + Hash + Ord, V> Register<K, V> {
    pub fn new() -> Self {
        Self { entries: IndexMap::default(), positions: BTreeMap::new() }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key)
    }

    pub fn get_key_value<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.entries.get_key_value(key)
    }

    pub fn get_or_add(&mut self, key: &K, make: impl FnOnce() -> V) -> &mut V {
        let entry = self.entries.entry(key.clone());
        let position = entry.index();
        entry.or_insert_with(|| {
            self.positions.insert(key.clone(), position);
            make()
        })
    }

    pub fn remove(&mut self, key: &K) {
        let Some(position) = self.positions.remove(key) else { return };
        self.entries.swap_remove_index(position);
        if let Some((moved, _)) = self.entries.get_index(position) {
            self.positions.insert(moved.clone(), position);
        }
        // An agent can make the hub note thousands of resources for a while.
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to(self.entries.len() * 2);
        }
    }

    pub fn range<Q: Ord + ?Sized>(&self, range: impl RangeBounds<Q>) -> impl Iterator<Item = (&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.positions.range(range).map(|(key, position)| (key, &self.entries[*position]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.range::<K>(..)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.positions.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

#[cfg(test)]
impl<K: Borrow<Q>, Q: Hash + Eq + ?Sized, V> std::ops::Index<&Q> for Register<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        &self.entries[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_map_as_it_fills_and_empties() {
        let (mut random, mut register, mut model) =
            (fastrand::Rng::with_seed(1), Register::new(), BTreeMap::new());
        for step in 0..4000 {
            let key = random.u8(..100);
            if random.u32(..3000) > step {
                assert_eq!(register.get_or_add(&key, || step), model.entry(key).or_insert(step));
            } else {
                register.remove(&key);
                model.remove(&key);
            }
            assert_eq!(register.get(&key), model.get(&key));
            assert!(register.iter().eq(&model) && register.range(key..).eq(model.range(key..)));
        }
        assert!(register.entries.capacity() < 10);
    }
}
