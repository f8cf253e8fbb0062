//! A sorted map whose lookups are hashed. A restart looks up a resource and a cluster a dozen times for each
//! target, under the fleet's lock, and comparing names is slow.

use std::{borrow::Borrow, collections::BTreeMap, hash::Hash, ops::RangeBounds};

use indexmap::IndexMap;

use crate::copy_on_write::CopyOnWrite;

/// A clone shares the map and each value with the original, until one of the two changes them.
#[derive(Clone)]
pub struct SortedMap<K: Clone, V: Clone>(CopyOnWrite<Index<K, V>>);

#[derive(Clone)]
struct Index<K, V> {
    entries: IndexMap<K, CopyOnWrite<V>, foldhash::fast::RandomState>,
    /// Where each key is in `entries`.
    positions: BTreeMap<K, usize>,
}

impl<K: Clone + Hash + Ord, V: Clone> SortedMap<K, V> {
    pub fn new() -> Self {
        Self(Index { entries: IndexMap::default(), positions: BTreeMap::new() }.into())
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.entries.get(key).map(|value| &**value)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.0.entries.get_mut(key).map(|value| &mut **value)
    }

    pub fn get_key_value<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.0.entries.get_key_value(key).map(|(key, value)| (key, &**value))
    }

    pub fn get_or_add(&mut self, key: &K, make: impl FnOnce() -> V) -> &mut V {
        let Index { entries, positions } = &mut *self.0;
        let entry = entries.entry(key.clone());
        let position = entry.index();
        entry.or_insert_with(|| {
            positions.insert(key.clone(), position);
            make().into()
        })
    }

    pub fn remove(&mut self, key: &K) {
        let Index { entries, positions } = &mut *self.0;
        let Some(position) = positions.remove(key) else { return };
        entries.swap_remove_index(position);
        if let Some((moved, _)) = entries.get_index(position) {
            positions.insert(moved.clone(), position);
        }
        // An agent can make the hub note thousands of resources for a while.
        if entries.len() < entries.capacity() / 4 {
            entries.shrink_to(entries.len() * 2);
        }
    }

    pub fn range<Q: Ord + ?Sized>(&self, range: impl RangeBounds<Q>) -> impl Iterator<Item = (&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.0.positions.range(range).map(|(key, position)| (key, &*self.0.entries[*position]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.range::<K>(..)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.positions.keys()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

#[cfg(test)]
impl<K: Borrow<Q> + Clone, Q: Hash + Eq + ?Sized, V: Clone> std::ops::Index<&Q> for SortedMap<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        &self.0.entries[key]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_map_as_it_fills_and_empties() {
        let (mut random, mut map, mut model) =
            (fastrand::Rng::with_seed(1), SortedMap::new(), BTreeMap::new());
        for step in 0..4000 {
            let key = random.u8(..100);
            if random.u32(..3000) > step {
                assert_eq!(map.get_or_add(&key, || step), model.entry(key).or_insert(step));
            } else {
                map.remove(&key);
                model.remove(&key);
            }
            assert_eq!(map.get(&key), model.get(&key));
            assert!(map.iter().eq(&model) && map.range(key..).eq(model.range(key..)));
        }
        assert!(map.0.entries.capacity() < 10);
    }
}
