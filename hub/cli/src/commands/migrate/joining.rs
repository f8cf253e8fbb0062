//! Joins the objects that are equal in several clusters, and keeps the rest apart.
//!
//! Stores and generators are named first. Two resources are then equal only if they refer to the same ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use keyfleet_api::{Spec, push_secret::PushStoreRef};
use serde_json::{Value, json};

use super::{
    dependencies,
    hub::Hub,
    inventory::Identity,
    item::Item,
    live, logins,
    naming::{MIGRATED_FROM, Names, list, short_hash},
    pushed,
    source::Source,
};

/// Followed by a hash of a cluster's name, on the stores that a `PushSecret` of that cluster selects by label.
const CLUSTER_LABEL: &str = "keyfleet.io/migrated-from-";

struct Joining<'a> {
    sources: &'a [Source],
    items: Vec<Item>,
    names: Names<'a>,
    /// For each item, the position of the one that it was joined into.
    joined: BTreeMap<usize, usize>,
    notes: Vec<String>,
}

/// Gives the output in the order of the input, and notes.
pub async fn join(
    sources: &[Source],
    mut items: Vec<Item>,
    hub: Option<&Hub>,
) -> Result<(Vec<Item>, Vec<String>)> {
    let (notes, unverified) = dependencies::settle(sources, &mut items, hub).await;
    let names = Names { hub, taken: items.iter().map(Item::identity).collect() };
    let mut joining = Joining { sources, items, names, joined: BTreeMap::new(), notes };
    let before = joining.items.clone();
    let bound = joining.inspect_stores();
    joining.merge(|item| item.spec().is_none(), &bound).await?;

    for (position, item) in joining.items.iter_mut().enumerate() {
        let source = &sources[item.source];
        let is_apart = source.is_own || item.name() != before[position].name();
        item.is_doubtful =
            !source.is_local() && (bound.contains(&position) || is_apart && unverified.contains(&position));
    }
    let alone = joining.repoint(&before);
    joining.merge(|item| item.spec().is_some(), &alone).await?;

    let Joining { items, joined, notes, .. } = joining;
    let kept = items.into_iter().enumerate().filter(|(position, _)| joined.get(position) == Some(position));
    Ok((kept.map(|(_, item)| item).collect(), notes))
}

impl Joining<'_> {
    /// Gives the positions of the stores that can't be joined, however equal they look.
    fn inspect_stores(&mut self) -> BTreeSet<usize> {
        let documents = self.sources.iter().flat_map(|source| &source.documents);
        let namespaces = documents.filter_map(|document| document.namespace().map(str::to_owned)).collect();
        let mut bound = BTreeSet::new();
        for (position, store) in self.items.iter().enumerate().filter(|(_, item)| item.is_store()) {
            let notes = logins::notes(store, !self.sources[store.source].is_local(), &namespaces);
            self.notes.extend(notes.into_iter().map(|note| format!("{}: {note}", store.title)));
            bound.extend(logins::is_bound_to_cluster(store, &namespaces).then_some(position));
        }
        bound
    }

    /// Points resources at the new names of their stores and generators. Gives those that can't be joined.
    fn repoint(&mut self, before: &[Item]) -> BTreeSet<usize> {
        let positions =
            BTreeMap::from_iter(before.iter().enumerate().map(|(at, it)| ((it.source, it.identity()), at)));
        let mut alone = BTreeSet::new();
        for (position, original) in before.iter().enumerate() {
            let Some(spec) = original.spec() else { continue };
            let mut item = self.items[position].clone();
            for reference in original.references() {
                let Some(used) = positions.get(&(item.source, reference.identity())) else { continue };
                item.repoint(&reference, self.items[*used].name());
                item.is_doubtful |= self.items[*used].is_doubtful;
            }
            item.is_doubtful |= self.sources[item.source].stands_for_others();
            live::follow(original, &mut item);
            if let Spec::PushSecret(push) = spec {
                let has_selector = self.narrow_selectors(&mut item, &push.secret_store_refs, before);
                let has_own_source = push.selector.secret.is_none_or(|secret| secret.name.is_empty());
                alone.extend((has_selector || has_own_source).then_some(position));
            }
            self.items[position] = item;
        }
        alone
    }

    /// A selector would now also match the stores of other clusters, and push this cluster's values there.
    fn narrow_selectors(&mut self, push: &mut Item, references: &[PushStoreRef], before: &[Item]) -> bool {
        let source = &self.sources[push.source];
        if !source.is_own || source.is_local() || references.iter().all(|to| to.label_selector.is_none()) {
            return false;
        }
        let label = format!("{CLUSTER_LABEL}{}", short_hash(&list(&source.destinations())));
        for (position, store) in before.iter().enumerate().filter(|(_, store)| store.source == push.source) {
            if let Some(kept) = self.joined.get(&position)
                && references.iter().any(|to| pushed::selects(to, push, store))
            {
                self.items[*kept].object["metadata"]["labels"][&label] = json!("true");
            }
        }
        let written = push.object["spec"]["secretStoreRefs"].as_array_mut().into_iter().flatten();
        for reference in written.filter(|reference| !reference["labelSelector"].is_null()) {
            reference["labelSelector"]["matchLabels"][&label] = json!("true");
        }
        true
    }

    /// Joins and names the chosen items.
    async fn merge(&mut self, chosen: fn(&Item) -> bool, alone: &BTreeSet<usize>) -> Result<()> {
        let mut namesakes = BTreeMap::<Identity, Vec<Vec<usize>>>::new();
        for (position, item) in self.items.iter().enumerate().filter(|(_, item)| chosen(item)) {
            let groups = namesakes.entry(item.identity()).or_default();
            let is_equal = |group: &&mut Vec<usize>| {
                let fits = |other: &usize| {
                    self.items[*other].source != item.source && are_equal(&self.items[*other], item)
                };
                !alone.contains(&position) && group.iter().all(fits)
            };
            match groups.iter_mut().find(is_equal) {
                Some(group) => group.push(position),
                None => groups.push(vec![position]),
            }
        }
        for groups in namesakes.into_values() {
            let sources =
                BTreeSet::from_iter(groups.iter().flatten().map(|position| self.items[*position].source));
            // Files may repeat a name, as overlays do. Those are for their author to tell apart.
            let is_contested = groups.len() > 1 && sources.len() > 1;
            for group in groups {
                self.merge_group(&group, is_contested).await?;
            }
        }
        Ok(())
    }

    async fn merge_group(&mut self, group: &[usize], is_contested: bool) -> Result<()> {
        let Some((first, others)) = group.split_first() else { return Ok(()) };
        let (mut item, source) = (self.items[*first].clone(), &self.sources[self.items[*first].source]);
        let mut clusters = source.destinations();
        for other in others.iter().map(|position| &self.items[*position]) {
            clusters.extend(self.sources[other.source].destinations());
            item.live.data.extend(other.live.data.clone());
            item.live.owners.extend(other.live.owners.clone());
            item.is_doubtful |= other.is_doubtful;
        }
        if !others.is_empty() && !item.object["spec"]["placement"].is_null() {
            item.object["spec"]["placement"]["clusters"] = json!(clusters);
            // Equal resources with different targets may have stores that only look equal.
            item.is_doubtful |= item.live.data.windows(2).any(|pair| pair.first() != pair.last());
        }
        let may_stay = !is_contested && (!others.is_empty() || !source.is_own || source.is_local());
        let name = self.names.choose(&item, &clusters, may_stay).await?;
        // A patch or a script may name what is in files.
        if name != item.name() && (is_contested || may_stay || source.cluster.is_none()) {
            let note =
                format!("becomes {name}, so that {} and other clusters each keep their own", list(&clusters));
            self.notes.push(format!("{}: {note}", item.title));
        }
        if !others.is_empty() || !source.is_local() {
            item.annotate((MIGRATED_FROM, &list(&clusters)));
        }
        self.items[*first] = item;
        for position in group {
            self.items[*position].rename(&name);
            self.joined.insert(*position, *first);
        }
        Ok(())
    }
}

fn are_equal(one: &Item, other: &Item) -> bool {
    let unplaced = |item: &Item| {
        let mut object = item.object.clone();
        object
            .pointer_mut("/spec/placement")
            .and_then(Value::as_object_mut)
            .and_then(|it| it.remove("clusters"));
        object
    };
    one.live.carried.is_some() && one.live.carried == other.live.carried && unplaced(one) == unplaced(other)
}
