//! Which pushes go to which secrets, through which stores.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    external_secret::StoreRef,
    push_secret::{Audience, Push, PushStoreRef},
};
use keyfleet_fleet::Failure;
use keyfleet_proto::Reason;
use keyfleet_stores::Store;

use super::remote_secret::{RemoteSecret, title};
use crate::{catalog::Dependency, resolve::sources::Sources};

#[derive(Default)]
pub struct PushPlan<'a> {
    all: &'a [Push],
    /// The listed stores that can take their pushes.
    pub stores: BTreeMap<StoreRef, Store>,
    /// The other listed ones.
    pub broken: BTreeSet<StoreRef>,
    pub secrets: BTreeMap<RemoteSecret, Wanted<'a>>,
    pub failures: Vec<Failure>,
}

/// What one remote secret is to hold. Stores with one address share it.
#[derive(Default)]
pub struct Wanted<'a> {
    pub stores: BTreeSet<StoreRef>,
    pub pushes: Vec<&'a Push>,
}

impl<'a> PushPlan<'a> {
    pub async fn of(sources: &Sources<'_>, references: &[PushStoreRef], all: &'a [Push]) -> PushPlan<'a> {
        let mut plan = Self { all, ..Self::default() };
        let listed = plan.select(sources, references);
        for push in all.iter().filter(|push| matches!(push.audience, Audience::Stores(_))) {
            if !listed.iter().any(|store| is_for(sources, push, store)) {
                let message = format!("{}.storeRef matches none of spec.secretStoreRefs", push.field);
                plan.failures.push(Failure::new(Reason::StoreNotFound, message));
            }
        }
        for reference in listed {
            if let Err(failure) = plan.add(sources, &reference).await {
                plan.failures.push(failure);
                plan.broken.insert(reference);
            }
        }
        plan.secrets.retain(|remote, wanted| {
            let rivalry = rivalry(remote, &wanted.pushes);
            plan.failures.extend(rivalry.clone());
            rivalry.is_none()
        });
        plan
    }

    fn select(&mut self, sources: &Sources<'_>, references: &[PushStoreRef]) -> BTreeSet<StoreRef> {
        let mut listed = BTreeSet::new();
        for (index, PushStoreRef { name, label_selector, kind }) in references.iter().enumerate() {
            let names = label_selector.as_ref().map_or(vec![name.clone()], |selector| {
                let key = sources.store_key(*kind, name);
                sources.depend_on(Dependency::every_like(&key));
                sources.hub.catalog.select_stores(&key.kind, &key.namespace, selector)
            });
            if names.is_empty() {
                let message = format!("spec.secretStoreRefs[{index}].labelSelector matches no {kind:?}");
                self.failures.push(Failure::new(Reason::StoreNotFound, message));
            }
            listed.extend(names.into_iter().map(|name| StoreRef { name, kind: *kind }));
        }
        listed
    }

    /// All of a store's pushes or none, so that a faulty one is not taken for one that left.
    async fn add(&mut self, sources: &Sources<'_>, reference: &StoreRef) -> Result<(), Failure> {
        let store = sources.open(reference).await?;
        if sources.hub.catalog.store_labels(&sources.store_key(reference.kind, &reference.name)).is_none() {
            return Err(Failure::new(
                Reason::StoreNotFound,
                format!("{}: it is being deleted", title(reference)),
            ));
        }
        let pushes = self.all.iter().filter(|push| is_for(sources, push, reference));
        let placed: Result<Vec<_>, _> =
            pushes.map(|push| Ok((store.place(push, reference.kind)?, push))).collect();
        for (place, push) in placed.map_err(|error| sources.failure(&title(reference), &error))? {
            let wanted =
                self.secrets.entry(RemoteSecret { address: store.address().to_owned(), place }).or_default();
            wanted.stores.insert(reference.clone());
            if !wanted.pushes.iter().any(|known| std::ptr::eq(*known, push)) {
                wanted.pushes.push(push);
            }
        }
        self.stores.insert(reference.clone(), store);
        Ok(())
    }

    pub fn store_at(&self, address: &str) -> Option<(&StoreRef, &Store)> {
        self.stores.iter().find(|(_, store)| store.address() == address)
    }

    /// Whether a push that is meant for another store, which may have failed, could be meant for this secret.
    pub fn may_be_meant(&self, remote: &RemoteSecret) -> bool {
        let Some((reference, store)) = self.store_at(&remote.address) else { return true };
        let planned = self.secrets.get(remote).map_or(&[][..], |wanted| &wanted.pushes);
        let mut others = self.all.iter().filter(|push| {
            push.audience != Audience::Fleet && !planned.iter().any(|known| std::ptr::eq(*known, *push))
        });
        others.any(|push| store.place(push, reference.kind).ok().is_none_or(|place| place == remote.place))
    }
}

fn is_for(sources: &Sources<'_>, push: &Push, store: &StoreRef) -> bool {
    match &push.audience {
        Audience::All => true,
        Audience::Fleet => false,
        Audience::Stores(PushStoreRef { kind, .. }) if *kind != store.kind => false,
        Audience::Stores(PushStoreRef { name, label_selector: None, .. }) => *name == store.name,
        Audience::Stores(PushStoreRef { label_selector: Some(selector), .. }) => {
            let key = sources.store_key(store.kind, &store.name);
            sources.depend_on(Dependency::every_like(&key));
            sources.hub.catalog.store_labels(&key).is_some_and(|labels| selector.matches(&labels))
        }
    }
}

fn rivalry(remote: &RemoteSecret, pushes: &[&Push]) -> Option<Failure> {
    let mut fields = BTreeMap::new();
    pushes.iter().find_map(|push| {
        let rival = fields.insert(&push.remote.property, &push.field)?;
        let message = format!("{}: {rival} goes to the same place, secret {:?}", push.field, remote.place);
        Some(Failure::new(Reason::InvalidReference, message))
    })
}
